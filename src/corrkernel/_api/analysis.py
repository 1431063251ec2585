"""From a result to a finding: its regional means and its leading patterns, with labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.axes import along_signals, along_sites
from corrkernel._archive.site_sets import area_shares
from corrkernel._base.arrays import Bools, Ints
from corrkernel._base.checks import whole
from corrkernel._run.averages import SiteShares, averages
from corrkernel._run.bundle import Target
from corrkernel._run.eofs import leading_modes
from corrkernel._run.results import Fill

_REGION, _MODE, _VARIABLE = "region", "mode", "variable"


def average(fill: Fill, region: Any) -> xr.Dataset:
    """`Reconstruction.average`."""
    _refuse_directions(fill, "average")
    if region is not None and not fill.layout.grid.dims:
        raise ValueError("The result is of one place, so it has no regions. Leave the region out.")
    axis = _axis_of_regions(region, fill.layout.grid.sizes, fill.layout.signal_dim)
    regions = (
        [region]
        if axis is None
        else list(region.transpose(axis, ...).drop_vars(axis, errors="ignore"))
    )
    weights = []
    for target in fill.targets:
        domain, columns = _domain(fill, target)
        grid = target.layout.grid  # a target without sites has the same mean in every region
        shares = np.column_stack(
            [area_shares(grid, domain, own if grid.dims else None) for own in regions]
        )
        used = shares.any(axis=1)
        weights.append(
            SiteShares(columns[used], shares[used], fill.model.transform_of(target.name) == "none")
        )
    found, each = averages(fill, weights), []
    for target, mean, std in zip(fill.targets, *found, strict=True):
        fields = {
            name: along_signals(target.layout, values.T, axis or _REGION).assign_attrs(
                _units(target), long_name=meaning
            )
            for name, values, meaning in (
                ("mean", mean, "area-weighted mean"),
                ("std", std, "standard deviation of the error of the mean"),
            )
        }
        each.append(xr.Dataset(fields))
    if axis is None:
        return _joined(fill, each).squeeze(_REGION)
    return _joined(fill, each).assign_coords({axis: region[axis].variable})


def eofs(fill: Fill, n: int) -> xr.Dataset:
    """`Reconstruction.eofs`."""
    count = whole(n, "n", least=1)
    _refuse_directions(fill, "eofs")
    domains, columns = zip(*(_domain(fill, target) for target in fill.targets), strict=True)
    areas = [area_shares(t.layout.grid, own) for t, own in zip(fill.targets, domains, strict=True)]
    found, each = leading_modes(fill, columns, areas, count), []
    for target, domain, modes in zip(fill.targets, domains, found, strict=True):
        patterns = np.full((count, len(domain)), np.nan)
        patterns[:, domain] = modes.patterns
        scores = along_signals(target.layout, modes.scores.T, _MODE)
        fields = {
            "patterns": along_sites(target.layout, patterns, _MODE),
            "scores": scores.transpose(..., _MODE).assign_attrs(_units(target)),
            "explained_variance_ratio": (_MODE, modes.shares),
        }
        each.append(xr.Dataset(fields, {_MODE: np.arange(1, count + 1)}))
    return _joined(fill, each)


def _axis_of_regions(region: Any, dims: Mapping[str, int], signal_dim: str | None) -> str | None:
    """The axis along which a DataArray holds several regions, if it has one beyond the grid's."""
    if not isinstance(region, xr.DataArray):
        return None
    if signal_dim in region.dims and region.sizes[signal_dim] > 1:
        raise ValueError(
            f"The region must be the same at every step, but it has the axis {signal_dim!r}. "
            "Select one step of it."
        )
    others = [str(dim) for dim in region.dims if dim not in (*dims, signal_dim)]
    if len(others) != 1:
        return None
    # An axis as long as one that the region lacks may be that axis under another name.
    lacking = [length for dim, length in dims.items() if dim not in region.dims]
    spare = len(lacking) < len(dims) and region.sizes[others[0]] not in lacking
    return others[0] if spare or others == [_REGION] else None


def _domain(fill: Fill, target: Target) -> tuple[Bools, Ints]:
    """Which sites of a target's grid the result holds, and their columns of the matrix."""
    layout, inside = target.layout, fill.model.inside
    domain = inside[target.columns].copy()
    if layout.sites is not None:
        domain &= np.isin(np.arange(len(domain)), layout.sites)
    if not domain.any():
        raise ValueError(f"{target.name!r} has no observed cell. Leave it out of the targets.")
    return domain, np.arange(len(inside))[target.columns][domain]


def _refuse_directions(fill: Fill, job: str) -> None:
    if any(fill.model.transform_of(target.name) == "circular" for target in fill.targets):
        raise ValueError(
            f"Directions cannot be added up, as `{job}` would: 350° and 10° do not make 180°. Fill "
            "their sine and cosine, or the two components of the vector, instead."
        )


def _units(target: Target) -> dict[str, str]:
    units = target.layout.labels.units
    return {"units": units} if units else {}


def _joined(fill: Fill, each: list[xr.Dataset]) -> xr.Dataset:
    """The findings of several targets along an axis ``variable``. Units stay if all share them."""
    if len(each) == 1:
        return each[0]
    names = pd.Index([target.name for target in fill.targets], name=_VARIABLE)
    return xr.concat(
        each, names, "all", "minimal", "override", join="outer", combine_attrs="drop_conflicts"
    )
