"""Infers each key's form from a sample: what its bytes are, and which key holds its shape."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from shardwright.inspection.foreign import contents
from shardwright.inspection.foreign.fitting import ITEM_SIZES, Dimensions, Fitting
from shardwright.inspection.foreign.forms import TENSOR_SHAPE, Form, stated_shapes, usual_channels
from shardwright.inspection.foreign.scalars import ScalarSearch
from shardwright.inspection.wire.fields import products_of
from shardwright.inspection.wire.table import BYTES, FLOATS, UNSET, Lists, Table
from shardwright.inspection.wire.tensors import read_tensors
from shardwright.records.dtypes import DTYPES, DTYPES_BY_CODE, Array

PER_BOX = "image/object/"
_SNIFFED = 64  # strings of each key
_VALUE_SUFFIXES = ("/value", "_raw", "/raw")
_VAGUE_SUFFIXES = ("/values", "_values", "_bytes", "/bytes", "_data", "/data", "/encoded", "_flat")  # as if sparse
_SHAPE_NAMES = ("{}_shape", "{}/shape", "{}.shape", "{}-shape", "{}:shape", "{}Shape", "shape_{}", "shape/{}")


def infer_forms(table: Table, keys: Collection[str]) -> dict[str, Form]:
    forms = {key: _plain_form(key, table.features[key]) for key in sorted(keys)}
    shape_keys = {"shape", *(name for key in forms for name, _ in _shape_keys(key, table))}
    search, lone = ScalarSearch(table), dict[str, Form]()
    for key, form in forms.items():
        if key in shape_keys or form.kind == UNSET:
            continue
        lists = table.features[key].of_kind(form.kind)
        for shape_key, is_certain in [*_shape_keys(key, table), ("shape", False)]:
            shaped, share = _with_shape_key(form, lists, table, shape_key)
            is_array = shaped is not None and (not form.is_single or shaped.encoding != "list")
            is_meant = is_array and not lists.steps and form.encoding != "tensor"
            if shaped and ((is_array or is_certain) if share >= 0.5 else (is_certain and is_meant)):
                forms[key] = shaped
                break
            if shaped and is_meant and shape_key == "shape" and _is_near(shaped, lists, table):
                lone[key] = shaped
        else:
            forms[key] = form if key.startswith(PER_BOX) else _with_scalars(form, lists, search)
    # A `shape` of several sizes is meant for something, even if it fits nothing.
    unexplained = [form for key, form in lone.items() if forms[key].shape is None]
    is_used = any(one.shape_key == "shape" or one.content in contents.IMAGES for one in forms.values())
    if len(unexplained) == 1 and not is_used:
        forms[unexplained[0].key] = unexplained[0]
    return {key: _with_empties(form, table) for key, form in forms.items()}


def _is_near(form: Form, lists: Lists, table: Table) -> bool:
    """Whether the shape has several sizes, and a wrong dtype or a forgotten axis could explain the amounts."""
    _, shapes, ranks = (one[lists.rows] for one in stated_shapes(table, str(form.shape_key), form.shape_dtype))
    ratios = (lists.sizes if form.encoding == "raw" else lists.counts) / np.maximum(1, products_of(shapes))
    return bool(ranks.max() > 1 and 1 / 4 <= np.median(ratios) <= 32)


def _with_empties(form: Form, table: Table) -> Form:
    """Some writers store an empty value for one that is missing. One or two are more likely a fault."""
    if not form.has_shape:
        return form
    fitting = Fitting(form, table.features[form.key], table, Dimensions(table))
    empties = int((fitting.is_empty & ~fitting.fits).sum())
    return replace(form, may_be_empty=empties > 2 and 20 * empties >= len(fitting.lists))


def _with_scalars(form: Form, lists: Lists, search: ScalarSearch) -> Form:
    if form.content != contents.BASE64:
        return search.with_shape(form, lists)
    padding = sum(lists.wire.byte(lists.ends - back) == ord("=") for back in (1, 2))
    decoded = replace(lists, ends=lists.starts + np.maximum(0, lists.sizes * 3 // 4 - padding))
    return replace(form, inner_shape=search.with_shape(replace(form, content=contents.RAW), decoded).shape)


def _plain_form(key: str, lists: Lists) -> Form:
    kinds = Counter(lists.kinds[lists.kinds != UNSET].tolist())
    if not kinds:
        return Form(key, is_sequence=bool(lists.steps))
    lists = lists.of_kind(kind := kinds.most_common(1)[0][0])
    is_single = bool((lists.counts == 1).all()) and not key.startswith(PER_BOX)
    form = Form(key, kind, is_single=is_single, is_sequence=bool(lists.steps))
    if kind != BYTES:
        return form
    lists = lists.take(lists.sizes > 0)
    is_mostly_single = bool(len(lists) and np.mean(lists.counts == 1) >= 0.75) and not key.startswith(PER_BOX)
    lists = lists.take(np.arange(0, len(lists), len(lists) // _SNIFFED + 1))
    found = Counter(contents.sniff(lists.first_string(at)) for at in range(len(lists)))
    content = found.most_common(1)[0][0] if found else contents.NOTHING
    if content in (contents.TEXT, contents.BASE64) and 4 * found[contents.RAW] > len(lists):
        content = contents.RAW  # a few bytes can be printable by chance
    form = replace(form, content=content)
    if content == contents.TENSOR and is_mostly_single:
        code = Counter(read_tensors(lists).codes.tolist()).most_common(1)[0][0]
        if facts := DTYPES_BY_CODE.get(code):
            return replace(form, encoding="tensor", dtype="bytes" if facts.is_text else facts.name, is_single=True)
    if content != contents.RAW:
        return form
    size, count = Counter(lists.sizes.tolist()).most_common(1)[0]
    usual_size = size if 2 * count > len(lists) else 0
    # The odd record must not spoil the guess.
    is_usual = lists.sizes == size if usual_size else lists.sizes % 4 == 0
    usual = lists.take(is_usual | (np.mean(is_usual) < (0.5 if usual_size else 0.85)))
    usual = usual.take(~read_tensors(usual).is_plain)
    guess = contents.recognise_dtype(usual.packed(), math.gcd(*usual.sizes.tolist()))
    return replace(form, is_single=is_mostly_single, usual_size=usual_size, guess=guess)


def _shape_keys(key: str, table: Table) -> Iterator[tuple[str, bool]]:
    """Those that its name suggests, each with whether the name leaves no doubt."""
    stems = [(key, True)] + [
        (key.removesuffix(suffix), suffix in _VALUE_SUFFIXES)
        for suffix in (*_VALUE_SUFFIXES, *_VAGUE_SUFFIXES)
        if key.endswith(suffix) and key.removesuffix(suffix) not in table.features
    ]
    for stem, is_certain in stems:
        names = [(pattern.format(stem), is_certain) for pattern in _SHAPE_NAMES] + [(f"{stem}_dims", False)]
        yield from (one for one in names if one[0] in table.features)


def _with_shape_key(form: Form, lists: Lists, table: Table, key: str) -> tuple[Form | None, float]:
    """The form, if that key can hold a shape of these values, and the share of records that fit it."""
    if key not in table.features or (dtype := _shape_dtype(table.features[key])) == "":
        return None, 0
    has_shape, shapes, _ = (one[lists.rows] for one in stated_shapes(table, key, dtype))
    if not has_shape.any():
        return None, 0
    form, lists, shapes = replace(form, shape_key=key, shape_dtype=dtype), lists.take(has_shape), shapes[has_shape]
    needed, is_open = products_of(np.abs(shapes)), (shapes < 0).any(axis=1)

    def share(amounts: Array, unit: int = 1) -> float:
        with np.errstate(all="ignore"):
            return float(np.mean(np.where(is_open, amounts % (needed * unit) == 0, amounts == needed * unit)))

    if form.encoding == "tensor":
        return form, share(read_tensors(lists).counts)
    as_list = share(lists.counts)
    is_list = form.kind != BYTES or np.mean(lists.counts <= 1) <= 0.5
    amounts = lists.counts if is_list else lists.sizes
    if shapes.shape[1] == 2 and not is_open.any():  # a height and a width, of an image in colour
        for size in (1,) if is_list else ITEM_SIZES[:4]:
            if (fitting := share(np.where(needed > 0, amounts, -1), 3 * size)) > 0.5:
                form = replace(form, channels=usual_channels(3))
                return form if is_list else _as_raw(form, lists.take(amounts == needed * 3 * size), size), fitting
    if len(set(amounts.tolist())) == 1 and len(set(needed.tolist())) > 2 and len(lists) - as_list * len(lists) > 2:
        return None, 0  # the key tells of something else, such as a class or the size before padding
    if is_list:
        return form, as_list
    as_raw = {size: share(lists.sizes, size) for size in ITEM_SIZES}
    itemsize = max(as_raw, key=as_raw.__getitem__)
    if is_open.all() and form.guess and as_raw[DTYPES[form.guess].itemsize] == as_raw[itemsize]:
        itemsize = DTYPES[form.guess].itemsize
    fitting = min(1, sum(as_raw.values()))
    if as_list >= 0.5 and (form.content != contents.RAW or as_raw[itemsize] < as_list):
        return form, as_list
    if form.content not in (contents.RAW, contents.NOTHING) and fitting < 0.5:
        return None, 0  # the shape is that of an image, or of something else that has to be unpacked first
    return _as_raw(form, lists.take(is_open | (lists.sizes == needed * itemsize)), itemsize), fitting


def _as_raw(form: Form, fitting: Lists, itemsize: int) -> Form:
    guess = contents.guess_dtype(fitting.packed(), itemsize)
    return replace(form, encoding="raw", itemsize=itemsize, content=contents.RAW, guess=guess)


def _shape_dtype(lists: Lists) -> str | None:
    """As `Form.shape_dtype`, or "" if these are no shapes."""
    if lists.steps:
        return ""
    if 2 * (lists.kinds == BYTES).sum() <= len(lists):
        floats = lists.of_kind(FLOATS).numbers()
        return None if (floats == np.trunc(floats)).all() else ""
    lists = lists.take((lists.kinds == BYTES) & (lists.counts == 1))
    if len(lists) and contents.sniff(lists.first_string(0)) == contents.TENSOR:
        return TENSOR_SHAPE
    for dtype, bound in (("int64", 1 << 31), ("int32", 1 << 24), ("uint16", 1 << 13)):
        whole = lists.take(lists.sizes % DTYPES[dtype].itemsize == 0)
        sizes = whole.packed().view(dtype)
        if 2 * len(whole) > len(lists) and len(sizes) and sizes.min().item() >= -1 and sizes.max() < bound:
            return dtype
    return ""
