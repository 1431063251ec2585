"""The arguments of `Model.place`, on a list of candidates followed by the model's own sites."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._api.placement import SiteArguments
from corrkernel._api.types import NewPlaces
from corrkernel._archive.catalogue import Catalogue
from corrkernel._archive.grid import Grid
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.new_places import places_of
from corrkernel._archive.site_sets import per_site, site_list, site_weights
from corrkernel._archive.stencils import cell_areas
from corrkernel._base.parallel import single_blas
from corrkernel._learn.candidates import with_places
from corrkernel._learn.new_places import Geometry, check_kriged
from corrkernel._run.parts import ModelParts


def among_candidates(
    model: ModelParts, candidates: NewPlaces, given: SiteArguments
) -> tuple[ModelParts, SiteArguments]:
    """The model on the longer list, and the same arguments for it.

    Those that concern new sensors are given for the candidates, and the others for the model.
    """
    fitted, grid, places = model.fitted, model.grid, places_of(candidates, model.grid, "candidates")
    check_kriged(fitted.variables.each)
    order, own, count = fitted.sites.ranks.argsort(), places.grid, places.grid.size
    geometry = Geometry(order, *places.beside(fitted.sites.positions[order], fitted.sites.groups))
    with single_blas:
        longer = with_places(fitted, geometry, places.columns, places.positions)
    inside = np.append(places.inside, model.inside)
    parts = model._replace(fitted=longer, catalogue=Catalogue((_joined(own, grid),)), inside=inside)

    def padded(values: Any, what: str, rest: float) -> Any:
        if values is None:
            return None
        return np.append(per_site(values, own, places.inside, what), np.full(grid.size, rest))

    def listed(sites: Any, what: str) -> list[int] | None:
        return None if sites is None else list(site_list(sites, own, places.inside, what))

    costs, allowed, forbidden, installed, region, noise = given
    if installed is not None:
        installed = (count + site_list(installed, grid, model.inside, "installed sensors")).tolist()

    # A candidate weighs as much as an average site. Of the kinds of region, only ranges of
    # coordinates can include a candidate.
    areas, counted = cell_areas(grid), np.full(count, float(region is None))
    areas = areas / areas[model.inside].mean()
    if region is not None:
        areas = areas * site_weights(region, grid, model.inside, "region")
    if isinstance(region, Mapping):
        counted = site_weights(region, own, places.inside, "region")
    return parts, SiteArguments(
        padded(costs, "costs", np.nan),
        np.arange(len(inside)) < count if allowed is None else listed(allowed, "allowed sites"),
        listed(forbidden, "forbidden sites"),
        installed,
        np.append(counted, areas),
        padded(noise, "noise", 0.0),
    )


def _joined(places: Grid, grid: Grid) -> Grid:
    """One list of both, whose coordinates have the candidates' names."""
    first, second = (part.describe(np.arange(part.size)) for part in (places, grid))
    twins = ((grid.bearing(which), places.bearing(which)) for which in BEARINGS)
    second = second.rename(columns={grid.title(old): new for old, new in twins if old and new})
    if len(places.dims) == len(grid.long_dims) == 1 and places.dims[0] not in second:
        second[places.dims[0]] = second.iloc[:, 0]
    table = pd.concat([first, second.reindex(columns=first.columns)])
    axis = places.dims[0] if len(places.dims) == 1 else "index"
    coords = {str(name): xr.Variable(axis, column.to_numpy()) for name, column in table.items()}
    return Grid("DataArray", (axis,), (len(table),), coords, {}, grid.name, grid.attrs)
