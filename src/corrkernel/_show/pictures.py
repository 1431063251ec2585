"""What the picture of each model and result shows. Importing this loads Matplotlib."""

from functools import partial

import numpy as np

from corrkernel._archive.layout import Layout
from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._prior import transforms
from corrkernel._run.fill import FilledBlock
from corrkernel._run.parts import ModelParts
from corrkernel._run.results import Fill, Getter
from corrkernel._show import charts
from corrkernel._show.canvas import Scale
from corrkernel._show.canvases import canvas_of, quantity
from corrkernel._show.panels import Panel
from corrkernel._store.code_file import Encoded

_COMPONENTS = 3
_SERIES_STEPS = 12, 300  # the fewest that make a series, and the most that are drawn


def of_model(model: ModelParts) -> list[Panel]:
    """The mean, the leading components, one local kernel and the spectrum, of the first target."""
    fitted, grid = model.fitted, model.grid
    inside, spectrum = model.inside[: grid.size], fitted.spectrum
    if not grid.dims or not inside.any():  # one place has no map
        return [charts.spectrum(spectrum.eigenvalues)]

    def shown(values: Floats) -> Floats:
        return model.on_grid(values)[: grid.size]

    canvas, mean = canvas_of(grid, inside), shown(fitted.variables.inverse(fitted.mean.level))
    panels = [charts.field("Mean", canvas, mean, Scale.of(mean, quantity(grid)))]
    shares = spectrum.eigenvalues / spectrum.eigenvalues.sum()
    for number, share in enumerate(shares[:_COMPONENTS]):
        values = shown(spectrum.basis[:, number])
        title = f"Component {number + 1}: {share:.1%} of the variance"
        panels.append(charts.field(title, canvas, values, Scale.of(values, "loading", "signed")))

    # The site that varies most, of the half nearest the middle: its kernel has room to show.
    places = np.nan_to_num(np.column_stack([canvas.x, canvas.y])[inside])
    apart = np.linalg.norm((places - places.mean(axis=0)) / (places.std(axis=0) + 1e-300), axis=1)
    variance = fitted.kernel.diagonal()
    site = np.argmax(variance[: len(places)] * (apart <= np.median(apart)), keepdims=True)
    column = fitted.kernel.matvec(np.ones(1), site) / (np.sqrt(variance * variance[site]) + 1e-300)
    title, own = "The kernel at the marked site", column[: len(places)]
    scale = Scale.of(own, "correlation", "signed" if own.min() < -0.2 else "value")
    panels.append(charts.field(title, canvas, shown(column), scale, np.flatnonzero(inside)[site]))
    return [*panels, charts.spectrum(spectrum.eigenvalues)]


def of_fill(fill: Fill, signal: int | None = None) -> list[Panel]:
    """One signal as given, as filled and its error bars; and of a series, one site through time.

    Of several variables it is the first target.
    """
    fill, signal = fill.excerpt(signal)
    _, layout, columns = fill.targets[0]
    grid, inside, whole = layout.grid, fill.model.inside[columns], fill.matrix

    def matrix(get: Getter) -> Array:
        return whole(get)[:, columns]

    values, gaps = matrix(lambda block: block.given), matrix(FilledBlock.filled)
    if signal is None:
        # Of the signals with something to show on both sides, one with more gaps than most.
        counts = gaps.sum(axis=1)
        mixed = np.flatnonzero((counts > 0) & (counts < max(2, inside.sum())))
        ranked = mixed[np.argsort(counts[mixed], kind="stable")]
        signal = int(ranked[len(ranked) * 3 // 4]) if len(ranked) else 0

    filled, panels = matrix(FilledBlock.mean), []
    if grid.dims:
        canvas, std = canvas_of(grid, inside), matrix(FilledBlock.std)[signal]
        scale = Scale.of(filled[signal], quantity(grid))
        spread = Scale.of(std, quantity(grid, "standard deviation"), "spread")
        panels = [
            charts.field(f"Given{_signal_title(layout, signal)}", canvas, values[signal], scale),
            charts.field("Filled", canvas, filled[signal], scale),
            charts.field("Error bars", canvas, std, spread),
        ]
    series = layout.times is not None and len(gaps) >= _SERIES_STEPS[0] and gaps[signal].any()
    if series or not panels:
        order = (
            np.arange(len(gaps)) if layout.times is None else layout.times.argsort(kind="stable")
        )
        most = _SERIES_STEPS[1]
        first = np.clip(np.flatnonzero(order == signal)[0] - most // 2, 0, max(0, len(gaps) - most))
        steps = order[first : first + most]
        balance = np.abs(gaps[steps].mean(axis=0) - 0.4)
        site = int(np.argmin(np.where(gaps[signal], balance, np.inf)))
        clock = layout.labels.time_coord(layout.signal_dim)
        times = clock.to_numpy()[steps] if clock is not None and clock.dtype.kind == "M" else steps
        limits = (partial(FilledBlock.limit, level=0.95, side=side) for side in (-1, 1))
        interval = np.array([matrix(limit)[steps, site] for limit in limits])
        title = "The series"
        if grid.dims:
            place = list(grid.describe(site).to_dict("records")[0].items())[:3]
            title = "One site: " + ", ".join(f"{name} {_short(label)}" for name, label in place)
        given = values[steps, site]
        times = times if times.dtype.kind == "M" else first + np.arange(len(steps))
        panels.append(
            charts.series(title, times, given, filled[steps, site], interval, quantity(grid))
        )
    return panels


def of_code(code: Encoded, signal: int, values: Floats, marks: Ints, counts: Ints) -> list[Panel]:
    """One signal's decoded `values` with its support points, and every signal's count of them."""
    grid = code.layout.grid
    title = f"{len(marks):,} support points{_signal_title(code.layout, signal)}"
    canvas, scale = canvas_of(grid, code.inside), Scale.of(values, quantity(grid))
    chart = charts.by_count("Each signal's code", counts, "signal", "support points", 0)
    return [charts.field(title, canvas, values, scale, marks), *[chart] * (len(counts) > 1)]


def of_placement(model: ModelParts, sensors: Ints, expected_rmse: Floats) -> list[Panel]:
    """The sensors on the map of variability, and the expected error against their number."""
    canvas = canvas_of(model.grid, model.inside)
    centre, reach = model.fitted.mean.level, np.sqrt(model.fitted.spectrum.variance)
    upper, lower = (
        transforms.inverse(model.fitted.transform, centre + sign * reach) for sign in (1, -1)
    )
    std = model.on_grid((upper - lower) / 2)
    scale = Scale.of(std, quantity(model.grid, "standard deviation"))
    error = quantity(model.grid, "RMSE")
    return [
        charts.field("Sensors, on the archive's variability", canvas, std, scale, sensors),
        charts.by_count("Expected error", expected_rmse, "sensors", error),
    ]


def _signal_title(layout: Layout, signal: int) -> str:
    """How a title names one of several signals."""
    if layout.signal_dim is None:
        return ""
    labels = layout.labels.coords.get(layout.signal_dim)
    return f": signal {signal}" if labels is None else f": {_short(labels.to_numpy()[signal])}"


def _short(label: object) -> str:
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, "m")).replace("T", " ").removesuffix(" 00:00")
    return f"{label:.5g}" if isinstance(label, float | np.floating) else str(label)[:40]
