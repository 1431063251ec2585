"""The kinds of panel: a field, the spectrum, a series with its interval, and errors by count."""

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
        axes.plot(times, given, ".-", color=INK, linewidth=1, markersize=3, label="given")
        if times.dtype.kind == "M":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))  # type: ignore[no-untyped-call]
        axes.set(xlabel="" if times.dtype.kind == "M" else "step", ylabel=plain(label))
        axes.legend(fontsize="small", ncols=3)

    return Panel(title, draw, 5.0)


def _by_count(axes: Axes, counted: str, label: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel=counted, ylabel=plain(label))
    axes.grid(alpha=0.3)
