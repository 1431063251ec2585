"""A fill at places that have no record."""

from dataclasses import replace
from typing import Any

import numpy as np

from corrkernel._archive.catalogue import Catalogue
from corrkernel._archive.new_places import Places, layout_at, places_of
from corrkernel._base.limits import BYTES_PER_CELL, check_memory
from corrkernel._base.parallel import single_blas
from corrkernel._learn.new_places import Geometry, Records, at_places, check_kriged
from corrkernel._prior.variables import Variables
from corrkernel._run.bundle import Bundle, Target
from corrkernel._run.fill import FilledBlock
from corrkernel._run.loading import check_loadable
from corrkernel._run.parts import ModelParts
from corrkernel._run.results import SolvedFill


def checked_places(at: object, archive: Bundle, max_gap: object) -> Places:
    """The argument `at`. What `fill_at` could not do is refused here, before the long wait."""
    if max_gap is not None:
        raise ValueError("A new place is one long gap, so at and max_gap exclude each other.")
    places = places_of(at, archive.layout.grid, "places")
    cells = archive.layout.n_signals * places.grid.size * len(archive.targets)
    check_memory(cells * BYTES_PER_CELL, "The result at the places")
    if archive.lazy:
        check_loadable(archive)
    for name, layout, _ in archive.targets:
        layout_at(layout, places.grid)
        if layout.grid.size < archive.layout.grid.size:
            raise ValueError(
                f"{name!r} lacks an axis of the sites, so it has no value at a place. Leave it out "
                "of the targets."
            )
    return places


def outline_at(at: object, archive: Bundle) -> Any:
    """Labelled like the result at the places, with values that mean nothing."""
    grid = checked_places(at, archive, None).grid
    blank = np.broadcast_to(np.nan, (archive.layout.n_signals, grid.size))
    each = {name: layout_at(layout, grid).restore(blank) for name, layout, _ in archive.targets}
    return archive.container.join(each)


def check_stations(archive: Bundle, variables: Variables) -> None:
    """Refuse targets that cannot be kriged, once their transforms and their sites are known."""
    check_kriged(variables.each[: len(archive.targets)])
    for number, target in enumerate(archive.targets):
        if number not in variables.of_site:
            raise ValueError(f"{target.name!r} has no observed cell. Leave it out of the targets.")


def fill_at(stations: SolvedFill, places: Places) -> tuple[ModelParts, SolvedFill]:
    """The stations' model with the scores of leaving them out, and the result at the places."""
    model, block, size = stations.model, stations.block, places.grid.size
    fitted, variables, estimates = model.fitted, model.fitted.variables, block.estimates
    count, canonical = len(stations.targets), fitted.sites.ranks.argsort()
    readings = variables.forward(block.trusted())
    records = Records(readings, np.where(block.wanted, estimates.mean, readings), estimates.std)
    geometries = []
    for number in range(count):
        sites = canonical[variables.of_site[canonical] == number]
        space = places.beside(fitted.sites.positions[sites], fitted.sites.groups)
        geometries.append(Geometry(sites, *space))
    with single_blas:
        filled, scores = at_places(fitted, records, estimates.errors, geometries)

    inside, bounds = np.tile(places.inside, count), model.bounds[:count]
    of_place = np.repeat(np.arange(count), places.inside.sum())
    there = replace(variables, each=variables.each[:count], of_site=of_place, bearings=None)
    given, wanted = np.full((len(readings), len(inside)), np.nan), np.ones(filled.mean.shape, bool)
    limits = block.limits[:, :count]
    block = FilledBlock(block.rows, given, None, wanted, filled, inside, there, limits)
    targets = tuple(
        Target(name, layout_at(layout, places.grid), slice(number * size, (number + 1) * size))
        for number, (name, layout, _) in enumerate(stations.targets)
    )
    catalogue = Catalogue(tuple(t.layout.grid for t in targets), count, model.catalogue.container)
    scored = model._replace(fitted=replace(fitted, validation=[*fitted.validation, *scores]))
    # A result asks its model only for the labels, the domain and the transforms.
    labelled = scored._replace(catalogue=catalogue, inside=inside, bounds=bounds)
    return scored, SolvedFill(labelled, targets, stations.container, block)
