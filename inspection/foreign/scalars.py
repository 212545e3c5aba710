"""Finds the integer scalars whose product is the amount of an array's values, such as height, width and depth."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shardwright.inspection.foreign import contents
from shardwright.inspection.foreign.forms import Form, usual_channels
from shardwright.inspection.wire.table import BYTES, Lists, Table
from shardwright.records.dtypes import DTYPES, Array

# In the order that axes usually have. A name's role is the first whose pattern its words match.
_ROLES = {
    "time": r"\b(steps?|timesteps|frames|time|slices)$",
    "count": r"^(num|n|nb)\b(?! (channels|bands|rows|cols|columns))|\b(len|length|count|dim ?\d*|dims)$",
    "height": r"\b(height|n?rows|h)$",
    "side": r"\b((image|img|patch|crop|grid|frame|tile) size|side|resolution)$|^size$",
    "width": r"\b(width|n?cols|columns|w)$",
    "depth": r"\b(depth|d)$",
    "letter": r"^[abe-gi-vz]$|\bsize$",
    "channels": r"\b(n?channels?|chans|bands|c)$",
}
_UNRELATED = re.compile(r"\b(labels?|ids?|index|idx|class|classes|target|category|seed|rate|version|file|batch)\b|^y$")
_PIXELS = re.compile(r"\b(image|img|mask|pixels|frame|raw|data)")
_NO_PIXELS = re.compile(r"\b(b?box|label(?! (map|image|mask))|class|ids?\b|token|point|keypoint)")
_OTHER, _ONCE_EACH = "other", ("height", "width", "depth", "channels")
_MOST_SCALARS, _MOST_RECORDS = 7, 256


class _Scalar(NamedTuple):
    key: str
    role: str
    words: frozenset[str]
    values: Array


def role_of(key: str) -> str:
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, _spaced(key))), _OTHER)


def is_picture(shape: tuple[int | str | None, ...]) -> bool:
    """Whether it is a height, a width and perhaps channels, which seldom come in another order."""
    roles = [role_of(size) if isinstance(size, str) else "channels" for size in shape]
    return roles[:2] in (["height", "width"], ["side", "side"]) and roles[2:] in ([], ["depth"], ["channels"])


class ScalarSearch:
    def __init__(self, table: Table) -> None:
        self._table = table

    def with_shape(self, form: Form, lists: Lists) -> Form:
        """The form as it is, unless the names and the numbers together are good evidence."""
        is_raw = form.kind == BYTES and form.is_single
        if form.encoding == "tensor" or (form.is_single and form.content not in (contents.RAW, contents.TEXT)):
            return form
        lists = lists.take(np.arange(0, len(lists), len(lists) // _MOST_RECORDS + 1))
        amounts, own = lists.sizes if is_raw else lists.counts, set(_spaced(form.key).split())
        nearest = sorted(self._scalars, key=lambda one: (one.role == _OTHER, not one.words & own, len(one.words)))
        scalars = [one._replace(values=one.values[lists.rows]) for one in nearest[:_MOST_SCALARS]]
        best = max(self._candidates(form, scalars, amounts, own), default=None, key=lambda candidate: candidate[0])
        if best is None:
            return form
        _, axes, ratio, fits = best
        has_channels, order = any(one.role == "channels" for one in axes), [*_ROLES, _OTHER]
        axes.sort(key=lambda one: (1.5 if one.role == "depth" and has_channels else order.index(one.role), one.key))
        roles = Counter(one.role for one in axes)
        itemsize = _itemsize(ratio, form, roles) if is_raw else 1
        shape: tuple[Any, ...] = tuple(one.key for one in axes)
        if _lacks_channels(roles) and ratio // itemsize <= 4:
            form = replace(form, shape=shape, channels=usual_channels(ratio // itemsize))
        else:
            form = replace(form, shape=(*shape, ratio // itemsize) if ratio > itemsize else shape)
        if not is_raw:
            return replace(form, is_doubtful=len(roles) == 1 and not _has_area(roles))
        guess = contents.guess_dtype(lists.take(fits).packed(), itemsize)
        return replace(form, encoding="raw", itemsize=itemsize, content=contents.RAW, guess=guess)

    @functools.cached_property
    def _scalars(self) -> list[_Scalar]:
        keys = [key for key in sorted(self._table.features) if not _UNRELATED.search(_spaced(key))]
        found = (_Scalar(key, role_of(key), frozenset(_spaced(key).split()), self._table.scalars(key)) for key in keys)
        return [one for one in found if one.values.max(initial=0) > 0]

    def _candidates(
        self, form: Form, scalars: list[_Scalar], amounts: Array, own_words: set[str]
    ) -> Iterator[tuple[tuple[float, ...], list[_Scalar], int, Array]]:
        """Each with its merit, the scalars, the amount for each unit of their product, and the records that fit."""
        dividing = [one for one in scalars if _divides(one.values, amounts)]
        powers = [
            (0, 1, 2, 3) if one.role == "side" else (0, 1) if one.role in _ONCE_EACH else (0, 1, 2) for one in dividing
        ]
        is_raw = form.kind == BYTES and form.is_single
        for choice in itertools.product(*powers):
            axes = [one for one, power in zip(dividing, choice, strict=True) for _ in range(power)]
            roles = Counter(one.role for one in axes)
            if not axes or len(axes) > 6 or any(roles[role] > 1 for role in _ONCE_EACH):
                continue
            sizes = np.array([one.values for one in axes], np.float64)
            products, is_told = sizes.prod(axis=0), (sizes >= 0).all(axis=0)
            is_told &= amounts > 0
            ratios = amounts[is_told & (products > 0)] / products[is_told & (products > 0)]
            if not (whole := Counter(ratios[(ratios >= 1) & (ratios % 1 == 0)].astype(np.int64).tolist())):
                continue
            ratio = whole.most_common(1)[0][0]
            fits, told = is_told & (amounts == products * ratio), int(is_told.sum())
            rest = ratio // _itemsize(ratio, form, roles) if is_raw else ratio
            # Sizes that often differ beside values that never do are those of an original.
            is_resized = len(set(amounts[is_told].tolist())) == 1 and told - fits.sum() > max(2, told // 10)
            if not is_resized and _is_convincing(form, roles, rest, products[fits], told):
                named = {one.key for one in axes if one.role not in ("count", _OTHER)}
                kinship = sum(1 if one.words & own_words else 0.5 / len(one.words) for one in axes if one.key in named)
                # Fewer scalars often fit every record, by hiding the faulty one in a constant.
                fits_most = told - fits.sum() <= max(1, told // 10)
                merit = _has_area(roles), fits_most, rest == 1, len(named), roles["side"] == 2, fits.sum()
                yield (*merit, -len(axes), kinship), axes, ratio, fits


def _has_area(roles: Counter[str]) -> bool:
    return bool(roles["height"] and roles["width"]) or roles["side"] > 1


def _is_convincing(form: Form, roles: Counter[str], rest: int, fitting: Array, records: int) -> bool:
    """`rest` is a last axis that no scalar gives. `fitting` has the product in each record that fits."""
    is_named = not (roles["count"] or roles[_OTHER])
    is_text, words = form.content == contents.TEXT and form.is_single, _spaced(form.key)
    if _has_area(roles):
        is_misnamed = not _PIXELS.search(words) if is_text else form.kind != BYTES and _NO_PIXELS.search(words)
        if is_misnamed and len(set(fitting.tolist())) < 3:
            return False
        if rest <= (4 if _lacks_channels(roles) else 1) and 2 * len(fitting) >= records and not roles[_OTHER]:
            return True
    if is_text:
        return False
    if is_named and rest == 1 and len(roles) > 1 and 2 * len(fitting) > records:
        return True
    # A length beside values that are padded to one size fits some records too, but those never differ.
    sizes, misfits = len(set(fitting.tolist())), records - len(fitting)
    if sizes >= (2 if rest == 1 and not roles[_OTHER] else 4):
        return misfits <= max(1, records // 20)
    is_length = roles.keys() <= {"time", "count", "letter"}
    return form.is_single and is_length and rest == 1 and not misfits and fitting[0] > 1


def _lacks_channels(roles: Counter[str]) -> bool:
    return _has_area(roles) and not (roles["depth"] or roles["channels"] or roles["letter"] or roles["side"] > 2)


def _itemsize(ratio: int, form: Form, roles: Counter[str]) -> int:
    if _lacks_channels(roles) and ratio in (4, 8, 16):  # pixels of two or four channels, if the values say so
        likely = DTYPES[form.guess].itemsize if form.guess else {4: 1, 8: 2}.get(ratio, 4)
        return likely if ratio / likely in (1, 2, 4) else min(ratio, 8)
    if ratio in (1, 2, 4, 8):
        return ratio
    guessed = DTYPES[form.guess].itemsize if form.guess else {6: 2, 12: 4, 24: 8}.get(ratio, 1)
    return guessed if ratio % guessed == 0 else 1


def _divides(sizes: Array, amounts: Array) -> bool:
    is_told = sizes > 0
    return bool(is_told.any() and np.mean(amounts[is_told] % sizes[is_told] == 0) >= 0.5)


@functools.lru_cache(maxsize=4096)
def _spaced(key: str) -> str:
    return " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key[:200]).lower()))
