"""What the picture of a model, a validation, a code and a plan shows."""

from collections.abc import Mapping, Sequence

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._learn.distances import IN_SPACE, IN_TIME
from corrkernel._learn.pooling import pooled_bands
from corrkernel._run.parts import ModelParts
from corrkernel._show import charts
from corrkernel._show.canvas import Scale
from corrkernel._show.canvases import canvas_of, quantity, signal_title
from corrkernel._show.cycles import of_cycles
from corrkernel._show.panels import Panel
from corrkernel._solve.fitted import Band
from corrkernel._store.code_file import Encoded

_COMPONENTS = 3
_DISTANCES = {IN_SPACE: "in space, in site spacings", IN_TIME: "in time, in steps"}


def of_model(model: ModelParts) -> list[Panel]:
    """The first target's mean, leading components, one local kernel, spectrum and cycles."""
    fitted, grid = model.fitted, model.grid
    inside, spectrum = model.inside[: grid.size], fitted.spectrum
    if not grid.dims or not inside.any():  # one place has no map
        return of_cycles(model) or [charts.spectrum(spectrum.eigenvalues)]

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
    return [*panels, charts.spectrum(spectrum.eigenvalues), *of_cycles(model)]


def of_validation(
    rmse: float, baselines: Mapping[str, float], by_distance: Sequence[Band]
) -> list[Panel]:
    """The error beside the baselines, and the error and the coverage by the distance to data."""
    panels = [charts.beside_baselines("Held-out error", rmse, baselines, "RMSE")]
    tables = {
        label: _pooled(bands)
        for direction, label in _DISTANCES.items()
        if (bands := [band for band in by_distance if band.direction == direction])
    }
    if not tables:
        return panels
    errors = {label: (table[0], table[1]) for label, table in tables.items()}
    shares = {label: (table[0], 100 * table[2]) for label, table in tables.items()}
    return [
        *panels,
        charts.by_distance("Error by distance", errors, "RMSE"),
        charts.by_distance("Coverage by distance", shares, "inside the 95% interval (%)", 95),
    ]


def _pooled(bands: Sequence[Band]) -> Floats:
    """The distance, RMSE and coverage of each octave of distance, over all kinds of gap."""
    return np.array([(band.distance, band.rmse, band.coverage) for band in pooled_bands(bands)]).T


def of_code(code: Encoded, signal: int, values: Floats, marks: Ints, counts: Ints) -> list[Panel]:
    """One signal's decoded `values` with its support points, and every signal's count of them."""
    grid = code.layout.grid
    title = f"{len(marks):,} support points{signal_title(code.layout, signal)}"
    canvas, scale = canvas_of(grid, code.inside), Scale.of(values, quantity(grid))
    chart = charts.by_count("Each signal's code", counts, "signal", "support points", 0)
    return [charts.field(title, canvas, values, scale, marks), *[chart] * (len(counts) > 1)]


def of_placement(model: ModelParts, sensors: Ints, expected_rmse: Floats) -> list[Panel]:
    """The sensors on the map of variability, and the expected error against their number."""
    canvas = canvas_of(model.grid, model.inside)
    centre, reach = model.fitted.mean.level, np.sqrt(model.fitted.spectrum.variance)
    std = model.on_grid(model.fitted.variables.spread(centre, reach))
    scale = Scale.of(std, quantity(model.grid, "standard deviation"))
    error = quantity(model.grid, "RMSE")
    return [
        charts.field("Sensors, on the archive's variability", canvas, std, scale, sensors),
        charts.by_count("Expected error", expected_rmse, "sensors", error),
    ]
