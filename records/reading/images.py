"""Decodes and resizes a parsed batch's images with their boxes, masks and keypoints."""

from collections.abc import Callable

import tensorflow as tf

from shardwright.records.reading.options import MASKS, Imaging
from shardwright.records.reading.parse import Flat

_TOO_DARK = (
    "image/encoded has a 16-bit PNG that would be nearly black as uint8. Leave out `decode_images` and `image_size`, "
    "and decode it with `tf.io.decode_png(..., dtype=tf.uint16)`. Its highest sample is:"
)


def transform_images(parsed: dict[str, Flat], imaging: Imaging) -> dict[str, Flat]:
    stored = tf.stack([parsed["image/height"].values, parsed["image/width"].values], axis=1)
    scaled = canvas = stored  # each record's height and width after resizing, and with any padding
    if imaging.size:
        scaled = canvas = tf.zeros_like(stored) + imaging.size
        if imaging.keep_aspect:
            scale = tf.reduce_min(canvas / stored, axis=1, keepdims=True)
            scaled = tf.clip_by_value(tf.cast(tf.round(tf.cast(stored, tf.float64) * scale), tf.int64), 1, canvas)
    factors = scaled / stored / (tf.cast(canvas, tf.float64) if imaging.in_fractions else 1)

    changed = {}
    if imaging.decode and ("image/encoded" in parsed or "image" in parsed):
        changed["image"] = _images(parsed, scaled, canvas, imaging)
    if imaging.decode and "image/object/mask" in parsed:
        changed[MASKS] = _masks(parsed["image/object/mask"], scaled, canvas)
    if boxes := parsed.get("bbox"):
        xmin, ymin, xmax, ymax = tf.unstack(tf.reshape(_scale(boxes, factors, 2), [-1, 4]), axis=1)
        layouts = {
            "xyxy": [xmin, ymin, xmax, ymax],
            "yxyx": [ymin, xmin, ymax, xmax],
            "xywh": [xmin, ymin, xmax - xmin, ymax - ymin],
            "cxcywh": [(xmin + xmax) / 2, (ymin + ymax) / 2, xmax - xmin, ymax - ymin],
        }
        changed["bbox"] = boxes._replace(values=tf.reshape(tf.stack(layouts[imaging.box_format], axis=1), [-1]))
    if points := parsed.get("keypoints"):
        changed["keypoints"] = points._replace(values=tf.reshape(_scale(points, factors, 3), [-1]))
    return parsed | changed


def _scale(points: Flat, factors: tf.Tensor, width: int) -> tf.Tensor:
    """Rows of `width` values, in which x and y come first."""
    by_record = tf.pad(factors[:, ::-1], [[0, 0], [0, width - 2]], constant_values=1)
    rows = tf.cast(tf.reshape(points.values, [-1, width]), tf.float64)
    return tf.cast(rows * tf.repeat(by_record, points.counts // width, axis=0), tf.float32)


def _images(parsed: dict[str, Flat], scaled: tf.Tensor, canvas: tf.Tensor, imaging: Imaging) -> Flat:
    source = parsed.get("image/encoded") or parsed["image"]
    starts = tf.cumsum(source.counts, exclusive=True)

    def one(record: tf.Tensor) -> tf.Tensor:
        if "image/encoded" in parsed:
            image = _decode(source.values[record])
        else:
            values = tf.slice(source.values, [starts[record]], [source.counts[record]])
            image = tf.reshape(values, [source.shapes[record, 0], source.shapes[record, 1], -1])
            colours = tf.where(tf.shape(image)[2] < 3, [0, 0, 0], [0, 1, 2])  # without alpha, as TensorFlow decodes
            image = tf.ensure_shape(tf.gather(image, colours, axis=2), [None, None, 3])
        if imaging.size:
            resized = tf.image.resize(image, tf.cast(scaled[record], tf.int32), antialias=True)
            image = _on_canvas(tf.saturate_cast(tf.round(resized), tf.uint8), canvas[record])
        return image

    return _joined(one, tf.size(source.counts), tf.pad(canvas, [[0, 0], [0, 1]], constant_values=3))


def _decode(content: tf.Tensor) -> tf.Tensor:
    """As uint8, which of 16 bits has the upper 8. A sensor's 10 or 12 bits are in the lower, and would be black."""

    def of_16_bits() -> tf.Tensor:
        image = tf.io.decode_png(content, channels=3, dtype=tf.uint16)
        highest = tf.cast(tf.reduce_max(image), tf.int32)
        with tf.control_dependencies([tf.Assert((highest == 0) | (highest >= 1 << 12), [_TOO_DARK, highest])]):
            return tf.cast(tf.bitwise.right_shift(image, 8), tf.uint8)

    def of_8_bits() -> tf.Tensor:
        return tf.io.decode_image(content, channels=3, expand_animations=False)

    kind, depth = tf.strings.substr(content, 1, 3), tf.strings.substr(content, 24, 1)
    return tf.cond((kind == b"PNG") & (depth == b"\x10"), of_16_bits, of_8_bits)


def _masks(encoded: Flat, scaled: tf.Tensor, canvas: tf.Tensor) -> Flat:
    owners = tf.repeat(tf.range(tf.size(encoded.counts)), encoded.counts)

    def one(number: tf.Tensor) -> tf.Tensor:
        mask = tf.io.decode_png(encoded.values[number], channels=1)
        owner = owners[number]
        return _on_canvas(tf.image.resize(mask, tf.cast(scaled[owner], tf.int32), "nearest"), canvas[owner])

    return _joined(one, tf.size(owners), tf.concat([encoded.counts[:, None], canvas], axis=1))


def _on_canvas(image: tf.Tensor, canvas: tf.Tensor) -> tf.Tensor:
    """Padded below and to the right, so that positions stay as they are."""
    missing = canvas - tf.shape(image, tf.int64)[:2]
    return tf.pad(image, [[0, missing[0]], [0, missing[1]], [0, 0]])


def _joined(make: Callable[[tf.Tensor], tf.Tensor], count: tf.Tensor, shapes: tf.Tensor) -> Flat:
    """The feature whose values are those of `count` images of any sizes, end to end."""
    parts = tf.TensorArray(tf.uint8, count + 1, infer_shape=False, element_shape=[None])
    parts = parts.write(count, tf.zeros([0], tf.uint8))
    _, parts = tf.while_loop(
        lambda number, _: number < count,
        lambda number, parts: (number + 1, parts.write(number, tf.reshape(make(number), [-1]))),
        (0, parts),
    )
    counts = tf.reduce_prod(shapes, axis=1)
    return Flat(parts.concat(), counts, shapes, tf.ones_like(counts) * 3, tf.ones_like(counts, tf.bool))
