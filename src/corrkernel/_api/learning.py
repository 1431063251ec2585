"""`fit` and `fill`: from a user's archive to a model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._api.model import Model, parts_of
from corrkernel._api.new_places import check_stations, checked_places, fill_at
from corrkernel._api.provenance import provenance
from corrkernel._api.reconstruction import Reconstruction, fill_of
from corrkernel._api.types import Bounds, Columns, Data, DataOrFiles, NewPlaces, Noise, TimeSpan
from corrkernel._api.validation import beaten
from corrkernel._archive.catalogue import Catalogue
from corrkernel._archive.directions import full_turn, is_direction, seems_direction
from corrkernel._archive.durations import duration
from corrkernel._archive.layout import Layout
from corrkernel._archive.units import whole_of_share
from corrkernel._base.checks import choice, number, whole
from corrkernel._base.warning import warn
from corrkernel._learn.learning import Options, Period, learn
from corrkernel._learn.transform import AUTO
from corrkernel._prior import transforms
from corrkernel._prior.variables import Variable, Variables
from corrkernel._run.bundle import Bundle, archive_bundle
from corrkernel._run.fill import METHODS
from corrkernel._run.loading import in_memory
from corrkernel._run.long_gaps import GapLimit
from corrkernel._run.natural_limits import natural_range
from corrkernel._run.parts import ModelParts
from corrkernel._run.regional_learning import learn_regions, regions_of
from corrkernel._run.results import SolvedFill
from corrkernel._run.sample import Census, take_census, take_sample
from corrkernel._solve.fitted import Fitted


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
    noise: Noise | None = None,
    robust: bool = False,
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
        The most components to keep. By default the paper's kernel keeps all, the other 512,
        or 48 in each region of a large archive.
    dim : str or int, optional
        The axis of the signals: by default time, or else the first.
    times : array of shape (signals,), optional
        The signals' times, if the archive does not carry them.
    coords : mapping or DataFrame, optional
        Positions of the sites, by name. ``lat`` and ``lon`` are in degrees.
    mask : array of bool, of shape (*grid), optional
        True inside the domain, which by default is every cell ever seen, or all of one image.
    transform : {"auto", "none", "log", "sqrt", "intermittent", "circular"}, or one by variable
        "auto" tries a transform on non-negative data that are skewed or often zero, and keeps it
        if held-out cells show a gain. "intermittent" is for data such as rain, which keep their
        zeros. "circular" is for directions, which "auto" knows by their attributes or names. They
        are in degrees, unless their units are radians.
    bounds : (lower, upper), or a mapping by variable, optional
        Physical limits that results respect. Either may be None. Each replaces the natural one:
        zero for data that were never negative, 100 for percentages, or a value at which the
        readings pile up.
    window : int, optional
        Steps on either side that inform each step. 0 ignores time; by default validation decides,
        but the regions of a large archive take 1.
    cycles : "auto", "none" or list
        The cycles of the mean, which "auto" finds. A list holds "year", "week", "day", durations
        such as "12h25min", or numbers of steps. Each is kept as far as the data bear it out.
        Signals without times take numbers alone, and get the times 0, 1, 2, ...
    correction : {"auto", "none"}
        "auto" adds a learned correction to the Gaussian estimate, if held-out cells show a gain.
    noise : float, array or mapping, optional
        The standard deviation of the readings, as in `Model.reconstruct`. Poor readings then
        weigh less in learning, and the model describes the signals without that noise.
    robust : bool
        Set aside the readings that those around them contradict. It about doubles the time.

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
    options = _options(kernel, d, rank, gamma, window, correction, robust)
    given, _ = _opened(archive, targets, dim, times, coords, cycles)
    return _learned(given, options, mask, transform, bounds, cycles, noise)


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
    robust: bool = False,
    at: NewPlaces | None = None,
) -> Reconstruction[Model]:
    """Fill an archive's own gaps: `fit`, then `Model.reconstruct`.

    Parameters
    ----------
    archive : array, DataArray, Dataset, DataFrame or Series
        Shape (signals, *grid). NaN means missing.
    method, denoise, causal, max_gap
        As in `Model.reconstruct`.
    noise, robust
        As in both.
    targets, kernel, d, rank, gamma, dim, times, coords, mask
        As in `fit`.
    transform, bounds, window, cycles, correction
        As in `fit`.
    at : DataFrame, DataArray or Dataset, optional
        Estimate at these places instead: a table with a row for each and the sites' coordinates as
        columns, or an object on the grid that is wanted. The archive is read into memory. The
        validation and the error bars come from leaving whole stations out.

    Returns
    -------
    Reconstruction
        Its fields are like `archive`; of several variables, they hold the targets. With `at`, the
        places stand where the sites did. Its ``model`` is the fitted model.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> archive[0, 3] = np.nan
    >>> ck.fill(archive)
    <Reconstruction of 30 signals: 1 cells filled (0% of the domain)>
    """
    settings = {name: value for name, value in locals().items() if name != "archive"}
    options = _options(kernel, d, rank, gamma, window, correction, robust)
    given, times = _opened(archive, targets, dim, times, coords, cycles)
    # These are checked before the long wait.
    choice(method, "method", METHODS)
    GapLimit.of(max_gap, given.layout)
    places = None if at is None else checked_places(at, given, max_gap)
    model = _learned(given, options, mask, transform, bounds, cycles, noise, places is not None)
    signals = archive if places is None else in_memory(archive, given)
    del given  # a copy of the archive
    # New places are kriged from the stations' estimates, so poor readings must be denoised first.
    denoise = denoise or (places is not None and (robust or noise is not None))
    filled = fill_of(
        model.reconstruct(
            signals, method=method, noise=noise, denoise=denoise, causal=causal, max_gap=max_gap,
            dim=dim, times=times, robust=robust,
        )
    )  # fmt: skip
    stations = None
    if places is not None:
        assert isinstance(filled, SolvedFill)
        stations, (parts, filled) = filled, fill_at(filled, places)
        model = Model(parts)
    made = provenance(parts_of(model), model.validation, "fill", archive, **settings)
    return Reconstruction(model, filled, made, stations)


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
    archive: Bundle,
    options: Options,
    mask: Any,
    transform: Any,
    bounds: Any,
    cycles: Any,
    noise: Any,
    for_places: bool = False,
) -> Model:
    catalogue, layout = archive.catalogue, archive.layout
    limits = tuple(map(_limits, catalogue.each(bounds, "bounds", None)))
    names = [
        choice(name or "none", "transform", (AUTO, *transforms.BASES))
        for name in catalogue.each(transform, "transform", AUTO)
    ]
    periods = _periods(cycles, layout)
    timeless = layout.n_signals == 1 or (layout.times is not None and not np.ptp(layout.times))
    if periods and (options.d is not None or options.window == 0 or timeless):
        raise ValueError(
            "Cycles need time, which the paper's kernel, window=0 and signals of one moment do not "
            "use. Leave the cycles out."
        )
    options = replace(options, cycles=periods, year=layout.calendar.year)
    read_noise, census = archive.noise_reader(noise), take_census(archive, mask, options)
    (positions, groups), inside = layout.grid.positions(), census.inside
    positions = positions[np.flatnonzero(inside) % layout.grid.size]
    variables = _variables(catalogue, names, census, paper=options.d is not None)
    if for_places:
        check_stations(archive, variables)
    setting = positions, groups, options, variables
    fitted: Fitted
    if regions := regions_of(census, positions, groups, options):
        fitted = learn_regions(archive, census, regions, *setting, read_noise)
    else:
        values, times, deviations = take_sample(archive, census, options, read_noise)
        fitted = learn(values, times, *setting, deviations)
    model = Model(ModelParts(fitted, catalogue, inside, limits))
    if options.d is None:  # the paper's kernel is a choice, and often loses
        _warn_if_beaten(model, options.robust)
    return model


def _warn_if_beaten(model: Model, robust: bool) -> None:
    for name, figures in beaten(model.validation).items():
        (method, error), of = figures.best_baseline, f" of {name!r}" * bool(name)
        warn(
            f"On held-out gaps{of} the simple method '{method}' has an RMSE of {error:.3g}, and "
            f"this model {figures.rmse:.3g}. Look for a reset, a jump or a fault in the archive: "
            f"cut it there{'' if robust else ', or use robust=True (--robust)'}."
        )


def _variables(catalogue: Catalogue, names: list[str], census: Census, paper: bool) -> Variables:
    """The variables with the transforms of these `names`. One without sites needs none.

    The `paper`'s kernel is that of the data as they are, unless the user asks otherwise.
    """
    of_site, each = np.flatnonzero(census.inside) // catalogue.grids[0].size, []
    for place, (grid, transform) in enumerate(zip(catalogue.grids, names, strict=True)):
        lows, highs = census.lows[census.order, place], census.highs[census.order, place]
        if place not in of_site or (transform == AUTO and paper):
            transform = "none"
        elif transform == AUTO and (
            is_direction(grid.attrs) or seems_direction(grid.name, grid.attrs, lows, highs)
        ):
            transform = transforms.CIRCULAR
        turn = full_turn(grid.attrs) if transform == transforms.CIRCULAR else 0.0
        variable = Variable(str(grid.name) * (len(names) > 1), place < catalogue.targets, transform)
        if not paper:
            least, most = natural_range(lows, highs, whole_of_share(grid.name, grid.attrs))
            variable = variable._replace(least=least, most=most)
        each.append(variable._replace(turn=turn))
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
    robust: bool,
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
        robust=bool(robust),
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
