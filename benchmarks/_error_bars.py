"""Scores of a result's error bars and samples, which two scripts report."""

import numpy as np
import xarray as xr
from scipy.ndimage import distance_transform_edt

HEADER = ["Task", "50%", "80%", "95%", "95%: near, middle, far", "CRPS", "Roughness"]
_LEVELS = np.arange(0.1, 1, 0.2)  # their ends are the quantiles 0.05, 0.15, ..., 0.95


def error_bar_row(name, result, given, truth):
    """`given` and `truth` are Datasets or DataArrays, and the truth is NaN where not scored."""
    given, truth = _named(given), _named(truth)

    def scored(fields):
        fields = _named(fields)
        each = (
            fields[n].transpose(*truth[n].dims).to_numpy()[np.isfinite(truth[n])] for n in truth
        )
        return np.concatenate(list(each))

    answers = scored(truth)
    covered = {}
    for level in 0.5, 0.8, 0.95:
        lower, upper = map(scored, result.interval(level))
        covered[level] = (lower <= answers) & (answers <= upper)
    # Several variables are pooled in units of their own spreads.
    units = scored({n: xr.full_like(given[n], float(given[n].std()), float) for n in truth})
    losses = []
    for level in _LEVELS:
        for side, ends in zip((-1, 1), result.interval(level), strict=True):
            errors = (answers - scored(ends)) / (units if len(truth) > 1 else 1)
            losses.append(2 * np.mean(errors * ((1 + side * level) / 2 - (errors < 0))))
    apart = scored({n: _distances(given[n]) for n in truth})
    order = np.lexsort([np.random.default_rng(0).random(len(apart)), apart])
    thirds = ", ".join(f"{part.mean():.1%}" for part in np.array_split(covered[0.95][order], 3))
    shares = (f"{inside.mean():.1%}" for inside in covered.values())
    return [name, *shares, thirds, f"{np.mean(losses):.4g}", _roughness(result, truth)]


def _named(fields):
    return {"": fields} if isinstance(fields, xr.DataArray) else fields


def _grid_axes(field):
    return [axis for axis, dim in enumerate(field.dims) if dim not in ("time", "signal", "station")]


def _distances(field):
    """To the nearest observation: in cells within a signal on a grid, and else in steps."""
    axes = _grid_axes(field) or [0]
    spacing = [1 if axis in axes else 1e4 for axis in range(field.ndim)]
    return field.copy(data=distance_transform_edt(np.isnan(field.to_numpy()), spacing))


def _roughness(result, truth):
    """The RMS difference between scored neighbours in a sample, over that in the truth."""
    name, field = next(iter(truth.items()))
    if not (axes := _grid_axes(field)):
        return ""
    drawn = _named(result.sample(1))[name].squeeze("sample").transpose(*field.dims)
    squares = (
        sum(np.nansum(np.diff(each.to_numpy(), axis=axis) ** 2) for axis in axes)
        for each in (drawn.where(np.isfinite(field)), field)
    )
    return f"{np.sqrt(np.divide(*squares)):.2f}"
