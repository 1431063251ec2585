"""`fit` and `fill`: from a user's archive to a model."""

import numpy as np
from numpy.typing import ArrayLike

from corrkernel._api.model import Model
from corrkernel._api.reconstruction import Reconstruction
from corrkernel._api.types import Bounds, Columns, Data, DataOrFiles, PerSite
from corrkernel._base.checks import choice, number, whole
from corrkernel._learn.learning import Options, learn
from corrkernel._prior import transforms
from corrkernel._run.fill import METHODS
from corrkernel._run.sample import take_sample
from corrkernel._run.signals import archive_signals


def fit(
    archive: DataOrFiles,
    *,
    kernel: str = "localised",
    d: float | None = None,
    rank: int | None = None,
    gamma: float | None = None,
    dim: str | int | None = None,
    times: ArrayLike | None = None,
    coords: Columns | None = None,
    mask: Data | None = None,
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
    times : array of shape (signals,), optional
        The signals' times, if the archive does not carry them.
    coords : mapping or DataFrame, optional
        Positions of the sites, by name. ``lat`` and ``lon`` are in degrees.
    mask : array of bool, of shape (*grid), optional
        True inside the domain, which by default is every cell ever seen.
    transform : {"auto", "none", "log", "sqrt"}
        "auto" tries the others on skewed, non-negative data and keeps the best.
    bounds : (lower, upper), optional
        Physical limits that results respect. Either may be None.
    window : int, optional
        Steps on either side that inform each step. 0 ignores time; by default validation decides.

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
    options = _options(kernel, d, rank, gamma, transform, window)
    limits = _limits(bounds)
    values, times, grid, inside = take_sample(
        archive_signals(archive, dim, times, coords), mask, options
    )
    positions, groups = grid.positions()
    fitted = learn(values, times, np.ascontiguousarray(positions[inside]), groups, options)
    return Model(fitted, grid, inside, limits)


def fill(
    archive: DataOrFiles,
    *,
    method: str = "ridge",
    noise: PerSite | None = None,
    denoise: bool = False,
    causal: bool = False,
    kernel: str = "localised",
    d: float | None = None,
    rank: int | None = None,
    gamma: float | None = None,
    dim: str | int | None = None,
    times: ArrayLike | None = None,
    coords: Columns | None = None,
    mask: Data | None = None,
    transform: str | None = "auto",
    bounds: Bounds | None = None,
    window: int | None = None,
) -> Reconstruction[Model]:
    """Fill an archive's own gaps: `fit`, then `Model.reconstruct`.

    Parameters
    ----------
    archive : array, DataArray or DataFrame
        Shape (signals, *grid). NaN means missing.
    method, noise, denoise, causal
        As in `Model.reconstruct`.
    kernel, d, rank, gamma, dim, times, coords, mask, transform, bounds, window
        As in `fit`.

    Returns
    -------
    Reconstruction
        Its fields are like `archive`, and its ``model`` is the fitted model.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> archive[0, 3] = np.nan
    >>> ck.fill(archive)
    <Reconstruction of 30 signals: 1 cells filled (0% of the domain)>
    """
    choice(method, "method", METHODS)  # before the long wait
    model = fit(
        archive, kernel=kernel, d=d, rank=rank, gamma=gamma, dim=dim, times=times, coords=coords,
        mask=mask, transform=transform, bounds=bounds, window=window,
    )  # fmt: skip
    return model.reconstruct(
        archive, method=method, noise=noise, denoise=denoise, causal=causal, dim=dim, times=times
    )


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
