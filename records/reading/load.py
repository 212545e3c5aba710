"""`load`: a published dataset as a `tf.data.Dataset`."""

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from shardwright.records.errors import ConfigError
from shardwright.records.extras import import_extra
from shardwright.records.manifest import read_manifest
from shardwright.records.reading import options, pairs
from shardwright.records.reading.replaced import check_samples
from shardwright.records.reading.stretches import find_stretches
from shardwright.records.reading.typed import plan_reading
from shardwright.records.versions import find_version

if TYPE_CHECKING:
    import tensorflow as tf

_PARSE_RECORDS, _BLOCK_RECORDS, _BLOCK_BYTES = 256, 512, 4 << 20  # larger blocks leave the processor's cache
_SHUFFLE_RECORDS, _SHUFFLE_BYTES = 10_000, 256 << 20


def load(
    path: str | os.PathLike[str],
    split: str = "train",
    batch_size: int | None = None,
    *,
    as_supervised: bool | Sequence[pairs.Side] = False,
    features: Sequence[str] | None = None,
    padding: Literal["mask", "lengths"] = "mask",
    ragged: bool = False,
    pad_to: options.PadTo | None = None,
    truncate: bool = False,
    drop_remainder: bool = False,
    bucket_boundaries: Sequence[int] | None = None,
    bucket_by: str | None = None,
    shuffle: bool | int = False,
    seed: int | None = None,
    part: tuple[int, int] | None = None,
    decode_images: bool = False,
    image_size: tuple[int, int] | None = None,
    keep_aspect: bool = False,
    box_format: Literal["xyxy", "yxyx", "xywh", "cxcywh"] = "xyxy",
    box_units: Literal["pixels", "fractions"] = "pixels",
) -> "tf.data.Dataset":
    """Reads one split as a `tf.data.Dataset` of dicts. With no options, it gives single records in their stored order.

    An optional feature `x` comes with `x_present`. In a padded batch, a feature `x` whose shape varies comes with
    `x_mask` or `x_lengths`.

    Args:
        path: A dataset's folder, which means the version that is published now, or the folder of one version.
        split: The split's name.
        batch_size: The number of records in a batch. The options from `padding` to `bucket_by` need it.
        as_supervised: Gives `(input, target)` pairs for Keras' `fit`, with media decoded. `True` takes the image or
            sound with its label or mask. `("x", "y")` names the two, and a list of names gives a dict.
        features: The features to parse. By default, all are.
        padding: Whether a `"mask"` or `"lengths"` tell the values from the padding.
        ragged: Gives ragged tensors in place of padded ones.
        pad_to: A fixed size for the axes that vary: one number for all, or a dict by dimension or feature name.
        truncate: Cuts what exceeds `pad_to`, which is otherwise an error.
        drop_remainder: Drops a short last batch, which makes the batch size static.
        bucket_boundaries: Batches records of similar length together. Each boundary starts a bucket.
        bucket_by: The feature or dimension that gives the length, if several vary.
        shuffle: Shuffles anew each epoch, with a buffer of 10,000 records or 256 MiB. A number sets the buffer.
        seed: Makes the shuffle repeatable.
        part: `(index, count)` reads one of `count` disjoint parts, for training on several workers.
        decode_images: Gives images as uint8 RGB, masks as ids and sounds as floats, in place of their encoded bytes.
        image_size: Decodes the images and resizes them to `(height, width)`, with their boxes, masks and points.
        keep_aspect: Fits each image into `image_size`, and pads it below or to the right.
        box_format: The order of each box's numbers: `xyxy`, `yxyx`, `xywh` or `cxcywh`.
        box_units: Gives boxes and points in `pixels`, or in `fractions` of the image that is returned.
    """
    folder = find_version(path)
    published = read_manifest(folder)
    if pair := pairs.choose_pair(published, as_supervised) if as_supervised else None:
        features, decode_images = pairs.names_in(pair), decode_images or pairs.needs_decoding(published, pair)
    conversion, manifest, schema = plan_reading(
        published, features, decode_images, image_size, keep_aspect, box_format, box_units
    )
    stored = manifest.split(split)
    to_parse = published.select(conversion.sources(schema.features)) if conversion else schema
    if pair:
        pairs.require_present(published, split, list(to_parse.features))
    batching = options.plan_batching(manifest, schema, padding, ragged, pad_to, truncate)
    if batch_size is not None:
        options.check_count("batch_size", batch_size)
    elif ragged or drop_remainder or pad_to is not None or bucket_boundaries is not None or padding != "mask":
        raise ConfigError("padding, ragged, pad_to, drop_remainder and bucket_boundaries need a batch_size.")
    if bucket_by is not None and bucket_boundaries is None:
        raise ConfigError("bucket_by needs bucket_boundaries, such as [16, 32, 64].")
    for boundary in () if bucket_boundaries is None else options.as_sequence("bucket_boundaries", bucket_boundaries):
        options.check_count("each of bucket_boundaries", boundary)
    index, parts = options.check_part(part)
    record_bytes = max(1, sum(shard.bytes for shard in stored.shards) // max(1, stored.records))
    if isinstance(shuffle, bool):
        shuffle = min(_SHUFFLE_RECORDS, 2 + _SHUFFLE_BYTES // record_bytes) if shuffle else 0
    options.check_count("shuffle", shuffle, least=0)

    import_extra("tensorflow", "tensorflow", "Unlike `Records`, `load`")
    import tensorflow as tf

    from shardwright.records.reading import shaping, stream
    from shardwright.records.reading.operations import run_operation
    from shardwright.records.reading.parse import Flat, parse_batch
    from shardwright.records.reading.tensors import convert_batch

    # AutoGraph has nothing to convert here, and takes a second to find that out.
    plain = tf.autograph.experimental.do_not_convert

    def parse(batch: tf.Tensor) -> dict[str, Flat]:
        parsed = parse_batch(run_operation, batch, to_parse)
        return convert_batch(parsed, conversion) if conversion else parsed

    stretches = find_stretches(folder, stored, index, parts)
    count = sum(stretch.take for stretch in stretches)
    check_samples(folder, published, stretches)
    block = min(_BLOCK_RECORDS, 1 + _BLOCK_BYTES // record_bytes)
    batched = functools.partial(stream.stream_batches, folder, stretches, manifest.compression, block, shuffle, seed)
    if batch_size is None:
        batches = batched(1 if conversion and conversion.imaging.decode else min(_PARSE_RECORDS, block), False)
        parsed = batches.map(plain(parse), tf.data.AUTOTUNE, deterministic=True)
        dataset = parsed.flat_map(plain(lambda batch: shaping.split_into_records(batch, schema, batching.shapes)))
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    else:
        if bucket_boundaries is None:
            steps = count // batch_size if drop_remainder else -(-count // batch_size)
            batches = batched(batch_size, drop_remainder).apply(tf.data.experimental.assert_cardinality(steps))
        else:
            name, axis = options.find_length(published, bucket_by, schema.features)
            feature = published.record_schema.features[name]
            boundaries = sorted(map(int, bucket_boundaries))
            batches = stream.batch_by_length(
                batched(block, False), feature, axis, boundaries, batch_size, drop_remainder
            )
        size = batch_size if drop_remainder else None
        shape = plain(lambda batch: shaping.shape_batch(parse(batch), schema, batching, size))
        dataset = batches.map(shape, tf.data.AUTOTUNE, deterministic=True).prefetch(tf.data.AUTOTUNE)

    if pair:
        dataset = dataset.map(plain(lambda values: pairs.as_pair(shaping.ignore_padding(values, conversion), pair)))
    if part is None:
        return dataset
    undivided = tf.data.Options()  # a distribution strategy would otherwise divide the part again
    undivided.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(undivided)
