"""`fit` and `fill`: from a user's archive to a model."""

import warnings
from typing import Any

import numpy as np

from corrkernel._api.lazy_archive import scan
from corrkernel._api.model import Model
from corrkernel._api.reconstruction import METHODS, Reconstruction
from corrkernel._archive.grid import Grid
from corrkernel._archive.stack import stack_archive
from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.checks import choice, number, whole
from corrkernel._learn.learning import Options, learn, sample_rows
from corrkernel._prior import transforms
from corrkernel._run.signals import is_lazy

Bounds = tuple[float | None, float | None]


def fit(
    archive: Any,
    *,
    kernel: str = "localised",
    d: float | None = None,
    rank: int | None = None,
    gamma: float | None = None,
    dim: str | int | None = None,
    times: Any = None,
    coords: Any = None,
    mask: Any = None,
    transform: str | None = "auto",
    bounds: Bounds | None = None,
    window: int | None = None,
) -> Model:
    """Learn the correlation kernel of an archive of aligned signals.

    Parameters
    ----------
    archive : array, DataArray or DataFrame
        Shape (signals, *grid). NaN means missing. Dask-backed data, and the names or globs of
        NetCDF files and Zarr stores, are read in blocks.
    kernel : {"localised", "correlation"}
        The default is tuned on the archive and has full rank. "correlation" is the paper's
        R_d = Φ Λ^d Φᵀ, exactly.
    d, gamma : float, optional
        For the paper's kernel: the exponent, 1 by default, and the γ of eq. 10, by default
        chosen on held-out signals. Eigenvalues are those of the covariance with divisor Q.
    rank : int, optional
        The most components to keep. By default the paper's kernel keeps all, the other 512.
    dim : str or int, optional
        The axis of the signals: by default time, or else the first.
    times : array, optional
        The signals' times, if the archive does not carry them.
    coords : mapping or DataFrame, optional
        Positions of the sites, by name. ``lat`` and ``lon`` are in degrees.
    mask : array of bool, optional
        True inside the domain, which by default is every cell ever seen.
    transform : {"auto", "none", "log", "sqrt"}
        "auto" tries the others on skewed, non-negative data and keeps the best.
    bounds : (lower, upper), optional
        Physical limits that results respect. Either may be None.
    window : int, optional
        Steps on either side that inform each step. 0 ignores time; by default validation decides.
    """
    options = _options(kernel, d, rank, gamma, transform, window)
    limits = _limits(bounds)
    if is_lazy(archive):
        found = scan(archive, dim, times, coords, mask)
        layout = found.archive.layout
        _check_window(window, layout.times)
        inside = domain(layout.grid, mask, found.ever_seen)
        return _learn(*found.sample(inside, options), layout.grid, inside, options, limits)
    stack = stack_archive(archive, dim, times, coords)
    _check_window(window, stack.times)
    seen = np.isfinite(stack.values)
    inside = domain(stack.grid, mask, np.count_nonzero(seen, axis=0) > 0)
    rows = (
        np.arange(len(stack.values)) if stack.times is None else stack.times.argsort(kind="stable")
    )
    rows = rows[(seen & inside).sum(axis=1)[rows] > 0]
    if options.d is None:
        rows = rows[sample_rows(len(rows), int(inside.sum()))]
    values = stack.values[np.ix_(rows, inside)]
    sample_times = None if stack.times is None else stack.times[rows]
    grid = stack.grid
    del stack, seen  # as large as the archive
    return _learn(values, sample_times, grid, inside, options, limits)


def fill(
    archive: Any,
    *,
    method: str = "ridge",
    noise: Any = None,
    denoise: bool = False,
    causal: bool = False,
    **options: Any,
) -> Reconstruction:
    """Fill an archive's own gaps: `fit`, then `Model.reconstruct`.

    Takes the arguments of both. The fitted model is the result's ``model``.
    """
    choice(method, "method", METHODS)  # before the long wait
    model = fit(archive, **options)
    dim, times = options.get("dim"), options.get("times")
    return model.reconstruct(
        archive, method=method, noise=noise, denoise=denoise, causal=causal, dim=dim, times=times
    )


def domain(grid: Grid, mask: Any, ever_seen: Bools) -> Bools:
    """The sites that a model covers."""
    if not ever_seen.any():
        raise ValueError("The archive has no observed cell: every value is missing.")
    if mask is None:
        return ever_seen
    flags = grid.flatten(mask, "mask")
    if flags.dtype.kind not in "biuf" or not np.isin(np.nan_to_num(flags), (0, 1)).all():
        raise ValueError("The mask must hold true or 1 inside the domain, and false or 0 outside.")
    inside: Bools = flags == 1
    if not (inside & ever_seen).any():
        raise ValueError("No observed cell is inside the mask. It must be true inside the domain.")
    if (inside & ever_seen).sum() < 0.1 * min(inside.sum(), ever_seen.sum()):
        message = "The mask leaves out most observed cells. Is it true inside the domain?"
        warnings.warn(message, stacklevel=3)
    return inside


def _check_window(window: int | None, times: Floats | None) -> None:
    if window and times is None:
        raise ValueError("A window needs the signals' times. Pass times=, or leave the window out.")


def _learn(
    values: Floats,
    times: Floats | None,
    grid: Grid,
    inside: Bools,
    options: Options,
    limits: tuple[float, float],
) -> Model:
    if len(values) < 2:
        raise ValueError(
            "The archive has only one signal with data, and a correlation needs at least two. "
            "Its shape must be (signals, *grid); pass dim= if the signals lie on another axis."
        )
    if not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
        raise ValueError(
            "No site varies from one signal to another, so there is no correlation to learn. "
            "The archive needs different signals, seen at the same sites."
        )
    positions, groups = grid.positions()
    fitted = learn(values, times, np.ascontiguousarray(positions[inside]), groups, options)
    return Model(fitted, grid, inside, limits)


def _options(
    kernel: str,
    d: float | None,
    rank: int | None,
    gamma: float | None,
    transform: str | None,
    window: int | None,
) -> Options:
    paper = choice(kernel, "kernel", ("localised", "correlation")) == "correlation"
    if not paper and (d is not None or gamma is not None):
        raise ValueError("d and gamma belong to the paper's kernel. Pass kernel='correlation' too.")
    if paper and window:
        raise ValueError("The paper's kernel treats each signal alone. Leave the window out.")
    name = choice(transform or "none", "transform", ("auto", *transforms.NAMES))
    return Options(
        d=number(1.0 if d is None else d, "d") if paper else None,
        gamma=None if gamma is None else number(gamma, "gamma", least=0),
        rank=None if rank is None else whole(rank, "rank", least=1),
        transform=None if name == "auto" else name,
        window=None if window is None else whole(window, "window", least=0),
    )


def _limits(bounds: Bounds | None) -> tuple[float, float]:
    try:
        lower, upper = (None, None) if bounds is None else bounds
        limits = (
            -np.inf if lower is None else float(lower),
            np.inf if upper is None else float(upper),
        )
    except (TypeError, ValueError):
        limits = np.nan, np.nan
    if not limits[0] < limits[1]:
        raise ValueError(f"bounds must be (lower, upper) with lower < upper, not {bounds!r}.")
    return limits
