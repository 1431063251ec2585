"""What the picture of each model and result shows. Importing this loads Matplotlib."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from corrkernel._api.encoding import codec_of, decode_range
from corrkernel._archive.layout import Layout
from corrkernel._archive.values import numbers
from corrkernel._base.arrays import Floats
from corrkernel._base.checks import position
from corrkernel._prior import transforms
from corrkernel._show import charts
from corrkernel._show.canvas import Scale
from corrkernel._show.canvases import canvas_of, quantity
from corrkernel._show.panels import Panel, compose

if TYPE_CHECKING:
    from corrkernel._api.code import Code
    from corrkernel._api.model import Model
    from corrkernel._api.placement import Placement
    from corrkernel._api.reconstruction import Reconstruction

__all__ = ["compose", "of_code", "of_model", "of_placement", "of_reconstruction"]

_COMPONENTS = 3
_SERIES_STEPS = 12, 300  # the fewest that make a series, and the most that are drawn


def of_model(model: "Model") -> list[Panel]:
    """The mean, the leading components, one local kernel and the spectrum."""
    canvas, spectrum = canvas_of(model._grid, model._inside), model._fitted.spectrum
    mean = _mean(model)
    panels = [charts.field("Mean", canvas, mean, Scale.of(mean, quantity(model._grid)))]
    shares = spectrum.eigenvalues / spectrum.eigenvalues.sum()
    for number, share in enumerate(shares[:_COMPONENTS]):
        values = model._on_grid(spectrum.basis[:, number])
        title = f"Component {number + 1}: {share:.1%} of the variance"
        panels.append(charts.field(title, canvas, values, Scale.of(values, "loading", "signed")))

    # The site that varies most, of the half nearest the middle: its kernel has room to show.
    places = np.nan_to_num(np.column_stack([canvas.x, canvas.y])[model._inside])
    apart = np.linalg.norm((places - places.mean(axis=0)) / (places.std(axis=0) + 1e-300), axis=1)
    variance = model.kernel.diagonal()
    site = np.argmax(variance * (apart <= np.median(apart)), keepdims=True)
    column = model.kernel.matvec(np.ones(1), site) / (np.sqrt(variance * variance[site]) + 1e-300)
    title = "The kernel at the marked site"
    scale = Scale.of(column, "correlation", "signed" if column.min() < -0.2 else "value")
    mark = np.flatnonzero(model._inside)[site]
    panels.append(charts.field(title, canvas, model._on_grid(column), scale, mark))
    return [*panels, charts.spectrum(spectrum.eigenvalues)]


def of_reconstruction(result: "Reconstruction", signal: int | None = None) -> list[Panel]:
    """One signal as given, as filled and its error bars; and of a series, one site through time."""
    result, signal = result._excerpt(signal)
    model, stack = result.model, result._stack
    canvas, layout = canvas_of(model._grid, model._inside), stack.layout
    gaps = np.isnan(stack.values) & model._inside
    if signal is None:
        # Of the signals with something to show on both sides, one with more gaps than most.
        counts = gaps.sum(axis=1)
        partial = np.flatnonzero((counts > 0) & (counts < model._inside.sum()))
        ranked = partial[np.argsort(counts[partial], kind="stable")]
        signal = int(ranked[len(ranked) * 3 // 4]) if len(ranked) else 0

    def matrix(field: object) -> Floats:
        return layout.to_matrix(numbers(field, "result"))

    filled, std = matrix(result.mean), matrix(result.std)[signal]
    scale = Scale.of(filled[signal], quantity(model._grid))
    spread = Scale.of(std, quantity(model._grid, "standard deviation"), "spread")
    panels = [
        charts.field(f"Given{_signal_title(layout, signal)}", canvas, stack.values[signal], scale),
        charts.field("Filled", canvas, filled[signal], scale),
        charts.field("Error bars", canvas, std, spread),
    ]
    if layout.times is not None and len(gaps) >= _SERIES_STEPS[0] and gaps[signal].any():
        order, most = layout.times.argsort(kind="stable"), _SERIES_STEPS[1]
        first = np.clip(np.flatnonzero(order == signal)[0] - most // 2, 0, max(0, len(gaps) - most))
        steps = order[first : first + most]
        balance = np.abs(gaps[steps].mean(axis=0) - 0.4)
        site = int(np.argmin(np.where(gaps[signal], balance, np.inf)))
        clock = layout.labels.time_coord(layout.signal_dim)
        times = clock.to_numpy()[steps] if clock is not None and clock.dtype.kind == "M" else steps
        interval = np.array([matrix(limit)[steps, site] for limit in result.interval(0.95)])
        place = model._grid.describe(site).to_dict("records")[0]
        title = "One site: " + ", ".join(f"{k} {_short(v)}" for k, v in list(place.items())[:3])
        given = stack.values[steps, site]
        times = times if times.dtype.kind == "M" else first + np.arange(len(steps))
        panels.append(
            charts.series(title, times, given, filled[steps, site], interval, scale.label)
        )
    return panels


def of_code(code: "Code", signal: int = 0, model: "Model | None" = None) -> list[Panel]:
    """One decoded signal with its support points and, of several, the number that each has."""
    signal, model = position(signal, "signal", len(code)), model or code._maker
    if model is None:
        raise ValueError("A code read from a file needs its model to be drawn. Pass model=.")
    values = decode_range(codec_of(model, code), code, signal, signal + 1)[0]
    marks = replace(code, _signals=code._signals[signal : signal + 1]).support["index"].to_numpy()
    title = f"{len(marks):,} support points{_signal_title(code._layout, signal)}"
    canvas, scale = canvas_of(model._grid, model._inside), Scale.of(values, quantity(model._grid))
    counts = charts.by_count("Each signal's code", code.n_support, "signal", "support points", 0)
    return [charts.field(title, canvas, values, scale, marks), *[counts] * (len(code) > 1)]


def of_placement(plan: "Placement") -> list[Panel]:
    """The sensors on the map of variability, and the expected error against their number."""
    model = plan.model
    canvas = canvas_of(model._grid, model._inside)
    centre, reach = model._fitted.spectrum.mean, np.sqrt(model._fitted.spectrum.variance)
    upper, lower = (transforms.inverse(model.transform, centre + sign * reach) for sign in (1, -1))
    std = model._on_grid((upper - lower) / 2)
    scale = Scale.of(std, quantity(model._grid, "standard deviation"))
    error = quantity(model._grid, "RMSE")
    return [
        charts.field("Sensors, on the archive's variability", canvas, std, scale, plan.indices),
        charts.by_count("Expected error", plan.expected_rmse, "sensors", error),
    ]


def _signal_title(layout: Layout, signal: int) -> str:
    """How a title names one of several signals."""
    if layout.signal_dim is None:
        return ""
    labels = layout.labels.coords.get(layout.signal_dim)
    return f": signal {signal}" if labels is None else f": {_short(labels.to_numpy()[signal])}"


def _mean(model: "Model") -> Floats:
    return model._on_grid(transforms.inverse(model.transform, model._fitted.spectrum.mean))


def _short(label: object) -> str:
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, "m")).replace("T", " ").removesuffix(" 00:00")
    return f"{label:.5g}" if isinstance(label, float | np.floating) else str(label)[:40]
