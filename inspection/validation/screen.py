"""Checks many records at once, by stepping through all of them together with NumPy.

The screen only ever passes a record. One that it does not pass, because it is faulty or just laid out in another way,
goes to `record.check_record`, which has the last word. Protobuf alone would make checking slower than writing.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shardwright.inspection.validation.images import ImageRules, screen_images
from shardwright.inspection.validation.lockstep import Lockstep, Span
from shardwright.records.dtypes import Array
from shardwright.records.schema import Feature, Schema


class Screening(NamedTuple):
    """What is known of the messages that passed."""

    passed: Array
    scan: Lockstep
    lists: dict[str, Span]  # by feature
    shapes: dict[str, tuple[Array, Array]]  # sizes and ranks


def screen_records(
    content: bytes | memoryview, starts: Array, ends: Array, schema: Schema, images: ImageRules | None = None
) -> Screening:
    """Marks the messages that are certainly sound."""
    scan = Lockstep(content, starts, ends)
    shapes, lists = {}, {}
    for name, feature in schema.features.items():
        kind = (feature.encoding == "list" and feature.type.list_kind) or "bytes_list"
        values = scan.entry(feature.keys.values, kind)
        if not feature.optional:
            scan.sound &= values.present
        sizes, ranks = _check_shape(scan, feature, values.present)
        _check_values(scan, feature, values, sizes, ranks)
        shapes[name] = sizes, ranks
        lists[name] = values
    for dimension in schema.dimensions:
        entry = lists.get(dimension) or scan.entry(dimension, "int64_list")
        stored, count = scan.integers(scan.packed(entry), 1)
        for name, (sizes, _) in shapes.items():
            for axis, axis_name in schema.features[name].named_axes:
                if axis_name == dimension:
                    scan.require((count == 1) & (stored[:, 0] == sizes[:, axis]), lists[name].present)
    for name, feature in schema.features.items():
        for outer, inner in pairwise([*feature.row_lengths, name]):
            lengths, counts = scan.all_integers(scan.packed(lists[outer]))
            totals = np.bincount(np.repeat(np.arange(len(counts)), counts), lengths, len(counts))
            scan.require(lists[outer].present & (totals == shapes[inner][0][:, 0]), lists[name].present)
    scan.sound &= scan.position == ends
    is_screened = images is None or screen_images(scan, lists, images)
    return Screening(scan.sound & is_screened, scan, lists, shapes)


def _check_shape(scan: Lockstep, feature: Feature, present: Array) -> tuple[Array, Array]:
    if feature.keys.shape is None:
        return np.ones((len(present), 0), np.int64), np.zeros(len(present), np.int64)
    entry = scan.entry(feature.keys.shape, "int64_list")
    scan.sound &= entry.present == present
    if feature.shape == "any":
        return scan.integers(scan.packed(entry), None)
    sizes, ranks = scan.integers(scan.packed(entry), len(feature.shape))
    scan.require(ranks == len(feature.shape), present)
    for axis, size in enumerate(feature.shape):
        if isinstance(size, int):
            scan.require(sizes[:, axis] == size, present)
    return sizes, ranks


def _check_values(scan: Lockstep, feature: Feature, values: Span, sizes: Array, ranks: Array) -> None:
    needed = np.ones(len(ranks))  # as floats, which cannot wrap around to a small count
    with np.errstate(over="ignore", invalid="ignore"):
        for axis in sizes.T:
            needed *= axis
        needed_bytes = needed * feature.type.itemsize
    if feature.encoding == "tensor":
        body = _check_tensor_header(scan, feature, scan.only_field(values, 1), sizes, ranks)
        if feature.type.is_text:
            scan.require(scan.count_strings(body, 8) == needed, values.present)
        else:
            content = scan.packed(body, 4)
            scan.require(content.end - content.start == needed_bytes, values.present)
    elif feature.type.is_text:
        scan.require(scan.count_strings(values, 1) == needed, values.present)
    elif feature.encoding == "raw":
        content = scan.only_field(values, 1)
        scan.require(content.end - content.start == needed_bytes, values.present)
    elif feature.type.list_kind == "float_list":
        content = scan.packed(values)
        scan.require((content.end - content.start) / 4 == needed, values.present)
    else:
        scan.require(scan.count_integers(scan.packed(values)) == needed, values.present)


def _check_tensor_header(scan: Lockstep, feature: Feature, tensor: Span, sizes: Array, ranks: Array) -> Span:
    """Checks a TensorProto's dtype and shape, and returns what follows them."""
    present = tensor.present
    scan.require((scan.byte(tensor.start) == 8) & (scan.byte(tensor.start + 1) == feature.type.tensor_code), present)
    is_shape, position, shape_end = scan.field(tensor.start + 2, 2)
    scan.require(is_shape & (shape_end <= tensor.end), present)
    for axis in range(sizes.shape[1]):
        has_axis = present & (axis < ranks)
        is_dimension, start, end = scan.field(position, 2)
        is_number, size, after = scan.varint(start + 1)
        is_stated = is_number & (scan.byte(start) == 8) & (after == end) & (size == sizes[:, axis])
        scan.require(is_dimension & np.where(start == end, sizes[:, axis] == 0, is_stated), has_axis)
        position = np.where(has_axis, end, position)
    scan.require(position == shape_end, present)
    return scan.span(present, shape_end, tensor.end)
