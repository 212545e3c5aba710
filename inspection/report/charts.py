"""Histograms as inline SVG, which needs no script."""

import functools
import math
import re
import xml.etree.ElementTree as ElementTree

import leather
import numpy as np
from markupsafe import Markup

from shardwright.records.dtypes import Array
from shardwright.records.statistics import Distribution

_WIDTH, _HEIGHT = 340, 130
_BINS, _TICKS = 16, 5
_LARGEST = 1e300  # differences must stay finite


def histogram(distribution: Distribution, *, is_logarithmic: bool = False) -> Markup:
    """Empty if nearly all values are equal. The tails beyond the outer quantiles are left out."""
    points = np.clip(distribution.quantiles, -_LARGEST, _LARGEST)
    points = np.log2(points) if is_logarithmic else points
    if not len(points) or points[-1] - points[0] <= max(1 / _LARGEST, np.abs(points).max() * 1e-12):
        return Markup()
    step = _round_step((points[-1] - points[0]) / _BINS, is_logarithmic)
    step = max(step, 1) if not is_logarithmic and (points % 1 == 0).all() else step
    multiples = np.arange(math.floor(points[0] / step + 0.5), math.floor(points[-1] / step + 0.5) + 1)
    shares = 100 * _shares(points / step, multiples)
    centres = 2 ** (multiples * step) if is_logarithmic else multiples * step
    labels = {str(multiple): format_number(centre) for multiple, centre in zip(multiples, centres, strict=True)}

    chart, top = leather.Chart(), next(top for top in (10, 20, 40, 60, 100, 101) if top >= shares.max())
    ticks = 2 if max(map(len, labels.values())) > 7 else _TICKS
    every = int(_round_step(max(1, len(labels) / ticks), is_logarithmic))
    chart.add_x_axis([one for one in labels if int(one) % every == 0], lambda tick, *_: labels[tick])
    chart.add_y_axis([0, min(top, 100) // 2, min(top, 100)], lambda tick, *_: f"{tick}%")
    chart.set_y_scale(_scale(min(top, 100)))
    chart.add_columns(list(zip(labels, shares.round(2).tolist(), strict=True)), fill_color="#2f6fb3")
    drawing = ElementTree.tostring(chart.to_svg_group(_WIDTH, _HEIGHT), encoding="unicode")
    drawing = re.sub(r'(?<=\.\d\d)\d+(?=[" )])| font-family="[^"]*"', "", drawing)  # which are half of its size
    return Markup(
        f'<svg class="chart" role="img" aria-label="Histogram" viewBox="0 0 {_WIDTH} {_HEIGHT}">{drawing}</svg>'
    )


def format_number(number: float) -> str:
    if 1000 <= abs(number) < 1e5:
        return f"{number:,.6g}"
    if 1000 <= abs(number) < 1e13:
        return f"{number:,.0f}"
    return f"{number + 0.0:.4g}"


def _round_step(least: float, in_powers_of_two: bool) -> float:
    if in_powers_of_two:
        return 2.0 ** math.ceil(math.log2(least))
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least * (1 - 1e-9))


def _shares(points: Array, centres: Array) -> Array:
    """Of the values within half a unit of each centre. Quantiles that mostly differ stand for a smooth curve."""
    edges = centres[1:] - 0.5
    if len(set(points.tolist())) > 0.75 * len(points):
        below = np.interp(edges, points, (np.arange(len(points)) + 0.5) / len(points))
    else:
        below = np.searchsorted(points, edges) / len(points)
    return np.diff(below, prepend=0, append=1)


@functools.cache
def _scale(top: int) -> leather.Linear:
    """Making one takes longer than all the rest of a chart."""
    return leather.Linear(0, top)
