"""`fit` and `fill`: from a user's archive to a model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._api.model import Model
from corrkernel._api.reconstruction import Reconstruction
from corrkernel._api.types import Bounds, Columns, Data, DataOrFiles, Noise, TimeSpan
from corrkernel._archive.catalogue import Catalogue
from corrkernel._archive.durations import duration
from corrkernel._archive.layout import Layout
from corrkernel._base.arrays import Bools
from corrkernel._base.checks import choice, number, whole
from corrkernel._learn.learning import Options, Period, learn
from corrkernel._learn.transform import AUTO
from corrkernel._prior import transforms
from corrkernel._prior.variables import Variable, Variables
from corrkernel._run.bundle import Bundle, archive_bundle
from corrkernel._run.fill import METHODS
from corrkernel._run.long_gaps import GapLimit
from corrkernel._run.parts import ModelParts
from corrkernel._run.sample import take_sample


def fit(
    archive: DataOrFiles,
    *,
    targets: str | Sequence[Hashable] | None = None,
    kernel: str = "localised",
    d: float | None = None,
    rank: int | None = None,
    gamma: float | None = None,
    dim: str | int | None = None,
    times: ArrayLike | None = None,
    coords: Columns | None = None,
    mask: Data | None = None,
    transform: str | Mapping[str, str] | None = "auto",
    bounds: Bounds | Mapping[str, Bounds] | None = None,
    window: int | None = None,
    cycles: TimeSpan | Sequence[TimeSpan] = "auto",
    correction: str = "auto",
) -> Model:
    """Learn the correlation kernel of an archive of aligned signals.

    Parameters
    ----------
    archive : array, DataArray, Dataset, DataFrame or Series
        Shape (signals, *grid). NaN means missing. Dask-backed data, and the names or globs of
        NetCDF files and Zarr stores, are read in blocks. One series alone is a Series or a
        DataArray with a time axis only. One image alone is a DataArray with only (y, x) or
        (lat, lon), or an array (1, ny, nx).
    targets : name or list of names, optional
        The variables of a Dataset to fill; by default every numeric one on the signals' axis.
        The others only help, and may have gaps or lack an axis. With `targets`, the columns of a
        DataFrame are variables of one place too; without, they are sites.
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
    times : array of shape (signals,), optional
        The signals' times, if the archive does not carry them.
    coords : mapping or DataFrame, optional
        Positions of the sites, by name. ``lat`` and ``lon`` are in degrees.
    mask : array of bool, of shape (*grid), optional
        True inside the domain, which by default is every cell ever seen, or all of one image.
    transform : {"auto", "none", "log", "sqrt"}, or a mapping by variable
        "auto" tries the others on skewed, non-negative data and keeps the best.
    bounds : (lower, upper), or a mapping by variable, optional
        Physical limits that results respect. Either may be None.
    window : int, optional
        Steps on either side that inform each step. 0 ignores time; by default validation decides.
    cycles : "auto", "none" or list
        The cycles of the mean, which "auto" finds. A list holds "year", "week", "day", durations
        such as "12h25min", or numbers of steps. Each is kept as far as the data bear it out.
        Signals without times take numbers alone, and get the times 0, 1, 2, ...
    correction : {"auto", "none"}
        "auto" adds a learned correction to the Gaussian estimate, if held-out cells show a gain.

    Returns
    -------
    Model

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> model = ck.fit(archive)
    >>> model.validation.rmse < model.validation.baselines["mean"]
    True
    """
    options = _options(kernel, d, rank, gamma, window, correction)
    given, _ = _opened(archive, targets, dim, times, coords, cycles)
    return _learned(given, options, mask, transform, bounds, cycles)


def fill(
    archive: DataOrFiles,
    *,
    targets: str | Sequence[Hashable] | None = None,
    method: str = "ridge",
    noise: Noise | None = None,
    denoise: bool = False,
    causal: bool = False,
    max_gap: TimeSpan | None = None,
    kernel: str = "localised",
    d: float | None = None,
    rank: int | None = None,
    gamma: float | None = None,
    dim: str | int | None = None,
    times: ArrayLike | None = None,
    coords: Columns | None = None,
    mask: Data | None = None,
    transform: str | Mapping[str, str] | None = "auto",
    bounds: Bounds | Mapping[str, Bounds] | None = None,
    window: int | None = None,
    cycles: TimeSpan | Sequence[TimeSpan] = "auto",
    correction: str = "auto",
) -> Reconstruction[Model]:
    """Fill an archive's own gaps: `fit`, then `Model.reconstruct`.

    Parameters
    ----------
    archive : array, DataArray, Dataset, DataFrame or Series
        Shape (signals, *grid). NaN means missing.
    method, noise, denoise, causal, max_gap
        As in `Model.reconstruct`.
    targets, kernel, d, rank, gamma, dim, times, coords, mask
        As in `fit`.
    transform, bounds, window, cycles, correction
        As in `fit`.

    Returns
    -------
    Reconstruction
        Its fields are like `archive`; of several variables, they hold the targets. Its ``model``
        is the fitted model.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> archive[0, 3] = np.nan
    >>> ck.fill(archive)
    <Reconstruction of 30 signals: 1 cells filled (0% of the domain)>
    """
    options = _options(kernel, d, rank, gamma, window, correction)
    given, times = _opened(archive, targets, dim, times, coords, cycles)
    # These are checked before the long wait.
    choice(method, "method", METHODS)
    GapLimit.of(max_gap, given.layout)
    given.noise_reader(noise)
    model = _learned(given, options, mask, transform, bounds, cycles)
    del given  # a copy of the archive
    return model.reconstruct(
        archive, method=method, noise=noise, denoise=denoise, causal=causal, max_gap=max_gap,
        dim=dim, times=times,
    )  # fmt: skip


def _opened(
    archive: Any, targets: Any, dim: str | int | None, times: Any, coords: Any, cycles: Any
) -> tuple[Bundle, Any]:
    """The archive, and the argument `times` for it: stated cycles need the steps counted."""
    given = archive_bundle(archive, targets, dim, times, coords)
    if given.layout.times is None and given.layout.n_signals > 1 and _periods(cycles, given.layout):
        times = np.arange(given.layout.n_signals)
        given = archive_bundle(archive, targets, dim, times, coords)
    return given, times


def _learned(
    archive: Bundle, options: Options, mask: Any, transform: Any, bounds: Any, cycles: Any
) -> Model:
    catalogue, layout = archive.catalogue, archive.layout
    limits = tuple(map(_limits, catalogue.each(bounds, "bounds", None)))
    names = [
        choice(name or "none", "transform", (AUTO, *transforms.NAMES))
        for name in catalogue.each(transform, "transform", AUTO)
    ]
    periods = _periods(cycles, layout)
    if periods and (options.d is not None or options.window == 0 or layout.n_signals == 1):
        raise ValueError(
            "Cycles need time, which the paper's kernel, window=0 and one image alone do not use. "
            "Leave the cycles out."
        )
    plain = "none" if set(names) == {"none"} else None
    options = replace(options, transform=plain, cycles=periods, year=layout.calendar.year)
    values, times, inside = take_sample(archive, mask, options)
    positions, groups = layout.grid.positions()
    positions = positions[np.flatnonzero(inside) % layout.grid.size]
    fitted = learn(values, times, positions, groups, options, _variables(catalogue, names, inside))
    return Model(ModelParts(fitted, catalogue, inside, limits))


def _variables(catalogue: Catalogue, names: list[str], inside: Bools) -> Variables:
    """The variables with the transforms of these `names`. One without sites needs none."""
    of_site = np.flatnonzero(inside) // catalogue.grids[0].size
    each = (
        Variable(
            str(name) if len(names) > 1 else "",
            place < catalogue.targets,
            names[place] if place in of_site else "none",
        )
        for place, name in enumerate(catalogue.names)
    )
    return Variables(tuple(each), of_site)


def _periods(cycles: Any, layout: Layout) -> tuple[Period, ...] | None:
    """The cycles that the user stated, or None if they are to be found."""
    several = isinstance(cycles, Iterable) and not isinstance(cycles, str)
    stated = list(cycles) if several else ["none" if cycles is None else cycles]
    if len(stated) == 1 and (word := str(stated[0]).lower()) in ("auto", "none"):
        return None if word == "auto" else ()
    found = (Period(*duration(cycle, "A cycle", layout.calendar)) for cycle in stated)
    return tuple(dict.fromkeys(found))


def _options(
    kernel: str,
    d: float | None,
    rank: int | None,
    gamma: float | None,
    window: int | None,
    correction: str,
) -> Options:
    paper = choice(kernel, "kernel", ("localised", "correlation")) == "correlation"
    if not paper and (d is not None or gamma is not None):
        raise ValueError("d and gamma belong to the paper's kernel. Pass kernel='correlation' too.")
    if paper and window:
        raise ValueError("The paper's kernel treats each signal alone. Leave the window out.")
    return Options(
        d=number(1.0 if d is None else d, "d") if paper else None,
        gamma=None if gamma is None else number(gamma, "gamma", least=0),
        rank=None if rank is None else whole(rank, "rank", least=1),
        window=None if window is None else whole(window, "window", least=0),
        correction=choice(correction or "none", "correction", ("auto", "none")) == "auto",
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
