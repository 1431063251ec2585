"""`validate`: a score on cells that the user holds out."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from corrkernel._api.learning import fill
from corrkernel._api.reconstruction import fill_of
from corrkernel._api.types import Bounds, Columns, Data, DataOrFiles, Noise, TimeSpan
from corrkernel._api.validation import Validation
from corrkernel._archive.stack import Stack
from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.warning import warn
from corrkernel._learn.user_split import split_scores
from corrkernel._run.bundle import Bundle, archive_bundle
from corrkernel._run.loading import in_memory
from corrkernel._run.results import SolvedFill
from corrkernel._solve.fitted import GapScore


def validate(
    data: DataOrFiles,
    *,
    hide: Data | xr.Dataset | Mapping[str, Data],
    targets: str | Sequence[Hashable] | None = None,
    method: str = "ridge",
    noise: Noise | None = None,
    causal: bool = False,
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
) -> Validation:
    """Score `fill` on a split of your own: hide some cells, fill them, and compare.

    The hidden cells take no part in learning, tuning or calibration.

    Parameters
    ----------
    data : array, DataArray, Dataset, DataFrame or Series
        As in `fill`. It is read into memory.
    hide : array of bool, or a mapping by variable
        True at the cells to hide: one flag for each cell, or one for each site. The targets share
        it, unless a mapping, Dataset or DataFrame gives one for each variable. Cells that are
        missing anyway are not scored. A site that is hidden whole stays in the domain.
    targets, method, noise, causal, kernel, d, rank, gamma, dim, times, coords, mask
        As in `fill`.
    transform, bounds, window, cycles, correction, robust
        As in `fill`.

    Returns
    -------
    Validation
        Its figures are those of ``fill(...).mean`` and ``.interval(0.95)`` on every hidden cell.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> validation = ck.validate(archive, hide=np.eye(30, 8, dtype=bool))
    >>> validation.table["cells"].tolist()
    [8]
    """
    archive = archive_bundle(data, targets, dim, times, coords)
    if archive.lazy:
        data = in_memory(data, archive)
        archive = archive_bundle(data, targets, dim, times, coords)
    truth = archive.read(np.arange(archive.layout.n_signals))
    given = _hidden(data, archive, hide)
    left = archive_bundle(given, targets, dim, times, coords).read(np.arange(len(truth)))
    hidden = np.isfinite(truth) & np.isnan(left)
    if not any(hidden[:, target.columns].any() for target in archive.targets):
        raise ValueError("hide is true at no observed cell of a target, so nothing can be scored.")
    if mask is None and len(truth) > 1:
        mask = _domain(archive, truth, left)
    result = fill(
        given, targets=targets, method=method, noise=noise, causal=causal, kernel=kernel, d=d,
        rank=rank, gamma=gamma, dim=dim, times=times, coords=coords, mask=mask, transform=transform,
        bounds=bounds, window=window, cycles=cycles, correction=correction, robust=robust,
    )  # fmt: skip
    solved = fill_of(result)
    assert isinstance(solved, SolvedFill)
    names = [target.name for target in solved.targets] if len(archive.parts) > 1 else []
    return Validation(_scores(solved, truth[solved.block.rows]), names)


def _hidden(data: Any, archive: Bundle, hide: Any) -> Any:
    """A copy of the data, with NaN where `hide` is true."""
    each, kind = [hide], archive.container.kind
    if kind == "DataFrame" and isinstance(hide, np.ndarray) and hide.shape == data.shape:
        hide = pd.DataFrame(hide, data.index, data.columns)[archive.catalogue.names]
    if kind:
        by_name = dict(hide.items()) if isinstance(hide, pd.DataFrame) else hide
        each = archive.catalogue.each(by_name, "hide", None)
    out = data.copy() if kind else None
    for name, part, cells in zip(archive.catalogue.names, archive.parts, each, strict=True):
        if part is None or cells is None:
            continue
        values = part.read(np.arange(part.layout.n_signals))
        flags = np.nan_to_num(Stack(values, part.layout).align(cells, "array of cells to hide"))
        if not np.isin(flags, (0, 1)).all():
            raise ValueError("hide must hold true or 1 at the cells to hide, and false or 0 else.")
        field = part.layout.restore(np.where(flags == 1, np.nan, values))
        if out is None:
            return field
        out[name] = field
    if out is None:
        raise ValueError("hide must be an array that is true at the cells to hide, not None.")
    return out


def _domain(archive: Bundle, truth: Floats, left: Floats) -> Bools | None:
    """The sites ever seen, if hiding would otherwise take some of them out of the domain."""
    shape = len(truth), len(archive.parts), -1
    before, after = (
        np.isfinite(values).reshape(shape)[:, : archive.catalogue.targets].any(axis=0)
        for values in (truth, left)
    )
    return None if (before == after).all() else np.asarray(before.any(axis=0))


def _scores(solved: SolvedFill, truth: Floats) -> list[GapScore]:
    """A score for each target that has hidden cells. `truth` is in time order, as the block is."""
    block, (fitted, _, inside, _) = solved.block, solved.model
    hidden = np.isfinite(truth) & np.isnan(block.given)
    scored = (hidden & block.filled())[:, inside]
    if not scored.any():
        raise ValueError("No hidden cell lies inside the mask, so nothing can be scored.")
    if lost := sum((hidden & ~inside)[:, target.columns].sum() for target in solved.targets):
        warn(f"{lost:,} hidden cells are outside the mask, and not scored.")
    limits = (block.limit(0.95, side) for side in (-1, 1))
    truth, mean, lower, upper = (v[:, inside][scored] for v in (truth, block.mean(), *limits))
    times = None if solved.layout.times is None else solved.layout.times[block.rows]
    task = replace(fitted.task(block.trusted(), times), wanted=scored)
    return split_scores(fitted, task, truth, mean, (lower, upper))
