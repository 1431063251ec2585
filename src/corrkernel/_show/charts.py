"""The kinds of panel: a field, the spectrum, a series, a cycle, and errors."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._show.canvas import ACCENT, INK, Canvas, Scale
from corrkernel._show.panels import Panel, plain


def field(
    title: str, canvas: Canvas, values: Floats, scale: Scale, marks: Ints | None = None
) -> Panel:
    """One value per site, with the sites in `marks` pointed out."""

    def draw(axes: Axes) -> None:
        canvas.draw(axes, values, scale)
        if marks is not None:
            canvas.mark(axes, marks, values)

    return Panel(title, draw, canvas.aspect)


def spectrum(eigenvalues: Floats) -> Panel:
    """Each component's share of the variance."""

    def draw(axes: Axes) -> None:
        numbers = np.arange(1, len(eigenvalues) + 1)
        axes.semilogy(numbers, eigenvalues / eigenvalues.sum(), ".-", color=INK, markersize=4)
        _by_count(axes, "component", "share of the variance")

    return Panel("Spectrum", draw)


def by_count(title: str, values: Array, counted: str, label: str, first: int = 1) -> Panel:
    """A figure after `first`, `first` + 1, ... of something."""

    def draw(axes: Axes) -> None:
        axes.plot(first + np.arange(len(values)), values, ".-", color=INK)
        axes.set_ylim(bottom=0)
        _by_count(axes, counted, label)

    return Panel(title, draw)


def series(
    title: str, times: Array, given: Floats, filled: Floats, interval: Floats, label: str
) -> Panel:
    """One site through time. `interval` has the shape (2, steps)."""

    def draw(axes: Axes) -> None:
        axes.fill_between(times, *interval, color=ACCENT, alpha=0.2, lw=0, label="95% interval")
        axes.plot(times, filled, color=ACCENT, linewidth=1, label="filled")
        if np.isfinite(given).any():
            axes.plot(times, given, ".-", color=INK, linewidth=1, markersize=2.5, label="given")
        if times.dtype.kind == "M":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
        axes.set(xlabel="" if times.dtype.kind == "M" else "step", ylabel=plain(label))
        axes.margins(x=0)
        low, high = axes.get_ylim()
        axes.set_ylim(low, high + 0.15 * (high - low))  # room for the legend
        axes.legend(fontsize="small", ncols=3, loc="upper right", frameon=False)

    return Panel(title, draw, 5.0)


def cycle(title: str, along: Floats, values: Floats, axis: str, label: str) -> Panel:
    """One turn of a cycle. `values` has the shape (points, sites)."""

    def draw(axes: Axes) -> None:
        axes.plot(along, values.mean(axis=1), color=INK, label="mean of the sites")
        if values.shape[1] > 1:
            spread = np.quantile(values, [0.1, 0.9], axis=1)
            axes.fill_between(along, *spread, color=INK, alpha=0.15, lw=0, label="80% of them")
            axes.legend(fontsize="small")
        axes.set(xlabel=axis, ylabel=plain(label), xlim=(0, along[-1]))
        axes.grid(alpha=0.3)

    return Panel(title, draw)


def cycles(title: str, along: Floats, curves: Mapping[str, Floats], axis: str, label: str) -> Panel:
    """One turn of a cycle, in up to four of the shapes that it takes."""

    def draw(axes: Axes) -> None:
        styles = product(("-", "--"), (INK, ACCENT))
        for (name, values), (line, colour) in zip(curves.items(), styles, strict=False):
            axes.plot(along, values, line, color=colour, label=name)
        axes.legend(fontsize="small")
        axes.set(xlabel=axis, ylabel=plain(label), xlim=(0, along[-1]))
        axes.grid(alpha=0.3)

    return Panel(title, draw)


def by_distance(
    title: str, curves: Mapping[str, tuple[Floats, Floats]], label: str, aim: float | None = None
) -> Panel:
    """A held-out figure against the distance to data, with the value that it should have."""

    def draw(axes: Axes) -> None:
        for (name, (distance, values)), colour in zip(curves.items(), (INK, ACCENT), strict=False):
            axes.plot(distance, values, "o-", color=colour, markersize=4, label=plain(name))
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        if aim is None:
            axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        else:
            axes.axhline(aim, color="0.4", linestyle="--", linewidth=1)
            axes.set_ylim(min(aim - 15, axes.get_ylim()[0]), 100.5)
        axes.set(xlabel="distance to the nearest data", ylabel=plain(label))
        axes.legend(fontsize="small")
        axes.grid(alpha=0.3)

    return Panel(title, draw)


def beside_baselines(title: str, own: float, others: Mapping[str, float], label: str) -> Panel:
    """The model's error, and that of the simple methods."""

    def draw(axes: Axes) -> None:
        ranked = sorted({"corrkernel": own, **others}.items(), key=lambda pair: -pair[1])
        names, errors = zip(*ranked, strict=True)
        bars = axes.barh(
            names, errors, color=[ACCENT if n == "corrkernel" else "0.7" for n in names]
        )
        axes.bar_label(bars, fmt="{:.3g}", padding=2, fontsize="small")
        axes.set(xlabel=plain(label))
        axes.margins(x=0.18)

    return Panel(title, draw)


def _by_count(axes: Axes, counted: str, label: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel=counted, ylabel=plain(label))
    axes.grid(alpha=0.3)
