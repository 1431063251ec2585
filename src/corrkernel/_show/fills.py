"""What the picture of a fill shows: maps of one signal, and one site through time."""

from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from corrkernel._archive.layout import Layout
from corrkernel._base.arrays import Array, Bools, Floats, Ints
from corrkernel._run.fill import FilledBlock
from corrkernel._run.results import Fill, Getter, SolvedFill
from corrkernel._show import charts
from corrkernel._show.canvas import Curve, Scale
from corrkernel._show.canvases import canvas_of, quantity, short, signal_title
from corrkernel._show.panels import Panel

_MOST_TARGETS = 6
_FEWEST_STEPS = 12  # that make a series
_DRAWN_STEPS = 200, 700  # a stretch is three times as long as its gap, within these limits
_TELLING_GAPS = 0.4  # the share of gaps at which a site shows both the data and the estimates


class _Drawn(NamedTuple):
    """The matrices (signals, grid.size) of one target."""

    layout: Layout
    inside: Bools
    given: Floats
    gaps: Bools
    mean: Floats
    std: Floats
    lower: Floats
    upper: Floats


def of_fill(fill: Fill, signal: int | None, stations: SolvedFill | None = None) -> list[Panel]:
    """One signal as given, as filled and its error bars; and of a series, one site through time.

    Each of several targets gets its maps or, if it has none, its series. A fill at new places
    shows its `stations` as what was given.
    """
    fill, signal = fill.excerpt(signal)
    targets, panels = _targets(fill), list[Panel]()
    for own, source in zip(targets, _targets(stations) if stations else targets, strict=True):
        shown, grid = _telling_signal(source) if signal is None else signal, own.layout.grid
        timed = own.layout.times is not None and len(own.gaps) >= _FEWEST_STEPS
        series = not grid.dims or (timed and own.gaps[shown].any())
        maps = bool(grid.dims)
        if maps and series and len(targets) > 1:
            maps = not isinstance(canvas_of(grid, own.inside), Curve)
            series = not maps
        name = f" {grid.name}" * (len(targets) > 1)
        panels += _maps(own, source, shown, name) if maps else []
        panels += [_series(own, shown, name)] if series else []
    return panels


def _targets(fill: SolvedFill) -> list[_Drawn]:
    limits = (partial(FilledBlock.limit, level=0.95, side=side) for side in (-1, 1))
    getters: list[Getter] = [attrgetter("given"), FilledBlock.filled, FilledBlock.mean]
    getters += [FilledBlock.std, *limits]
    matrices = [fill.matrix(get) for get in getters]
    return [
        _Drawn(layout, fill.model.inside[columns], *(matrix[:, columns] for matrix in matrices))
        for _, layout, columns in fill.targets[:_MOST_TARGETS]
    ]


def _telling_signal(own: _Drawn) -> int:
    """Of the signals with something to show on both sides, one with more gaps than most."""
    counts = own.gaps.sum(axis=1)
    mixed = np.flatnonzero((counts > 0) & (counts < max(2, own.inside.sum())))
    ranked = mixed[np.argsort(counts[mixed], kind="stable")]
    return int(ranked[len(ranked) * (3 if own.layout.grid.dims else 2) // 4]) if len(ranked) else 0


def _maps(own: _Drawn, source: _Drawn, signal: int, name: str) -> list[Panel]:
    grid = own.layout.grid
    canvas, scale = canvas_of(grid, own.inside), Scale.of(own.mean[signal], quantity(grid))
    spread = Scale.of(own.std[signal], quantity(grid, "standard deviation"), "spread")
    title = f"Given{name}{signal_title(own.layout, signal)}"
    sites = canvas if source is own else canvas_of(source.layout.grid, source.inside)
    return [
        charts.field(title, sites, source.given[signal], scale),
        charts.field("Filled" if source is own else "Estimated", canvas, own.mean[signal], scale),
        charts.field("Error bars", canvas, own.std[signal], spread),
    ]


def _series(own: _Drawn, signal: int, name: str) -> Panel:
    layout, count = own.layout, len(own.gaps)
    order = layout.order
    at = int(np.flatnonzero(order == signal)[0])
    near = own.gaps[order[_stretch(at, _DRAWN_STEPS[0], count)]].mean(axis=0)
    balance = np.where(own.gaps[signal], np.abs(near - _TELLING_GAPS), np.inf)
    best = np.flatnonzero(balance == balance.min())
    site = int(best[own.std[signal, best].argsort()[len(best) // 2]])  # one with usual error bars
    known = np.flatnonzero(~own.gaps[order, site])
    first, last = known[known <= at].max(initial=at), known[known >= at].min(initial=count)
    first, last = (first, last) if len(known) and last < count else (at, at)
    stretch = _stretch((first + last) // 2, int(np.clip(3 * (last - first), *_DRAWN_STEPS)), count)
    steps, clock = order[stretch], layout.labels.time_coord(layout.signal_dim)
    times = stretch if clock is None else _drawn_times(clock.to_numpy()[steps], stretch)
    title = name.strip() or ("One site" if layout.grid.dims else "The series")
    if layout.grid.dims:
        place = list(layout.grid.describe(site).to_dict("records")[0].items())[:3]
        title += ": " + ", ".join(f"{axis} {short(label)}" for axis, label in place)
    given, mean, *ends = (part[steps, site] for part in (own.given, own.mean, own.lower, own.upper))
    return charts.series(title, times, given, mean, np.array(ends), quantity(layout.grid))


def _drawn_times(times: Array, numbers: Ints) -> Array:
    """Dates, or else the steps' `numbers`. A 30 February of another calendar runs on into March."""
    if not hasattr(times[0], "calendar"):
        return times if times.dtype.kind == "M" else numbers
    months = np.array([12 * (time.year - 1970) + time.month - 1 for time in times], "M8[M]")
    minutes = [1440 * (time.day - 1) + 60 * time.hour + time.minute for time in times]
    return np.asarray(months + np.array(minutes, "m8[m]"))


def _stretch(middle: int, length: int, count: int) -> Ints:
    """About `length` of `count` steps around one."""
    first = int(np.clip(middle - length // 2, 0, max(0, count - length)))
    return np.arange(first, min(first + length, count))
