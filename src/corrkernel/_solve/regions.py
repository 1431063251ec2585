"""Overlapping regions of a large domain, each of which gets a model of its own."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._prior.parameters import Sites, rounded, untuned_places
from corrkernel._solve.tiling import neighbours, part_numbers

_HALO = 0.25  # the places that a region takes in around its core, as a share of the core's
_BAND = 0.5  # the share of the halo's depth in which it blends. The rest only informs it
_ADJACENT = 13  # the nearest cores, among which the halo is sought


class Region(NamedTuple):
    """Some sites, in increasing order. The weights of all regions sum to one at every site."""

    sites: Ints
    weights: Floats


def cover(positions: Floats, groups: Ints, informative: Bools, count: int) -> list[Region]:
    """Cut sites into `count` regions with equally many `informative` places.

    Sites at one position stay together, and their order plays no part.
    """
    places, of_site = np.unique(rounded(positions), axis=0, return_inverse=True)
    sites = Sites.in_order(places, groups)
    places = untuned_places(sites)
    home = _homes(places, np.bincount(of_site, informative) > 0, count)
    cores = _members(home)
    centres = np.array([places[core].mean(axis=0) for core in cores])
    adjacent = neighbours(centres, centres, _ADJACENT)[1]
    at_place, total, found = of_site.argsort(kind="stable"), np.zeros(len(of_site)), []
    for number, core in enumerate(cores):
        near = [cores[other] for other in adjacent[number] if other != number]
        halo, fading = _halo(places, core, np.concatenate([core[:0], *near]))
        found.append((np.append(core, halo), np.append(np.ones(len(core)), fading)))
    starts, regions = np.searchsorted(of_site[at_place], np.arange(len(places) + 1)), []
    for taken, weights in found:
        counts = starts[taken + 1] - starts[taken]
        own = at_place[np.repeat(starts[taken + 1] - counts.cumsum(), counts) + range(counts.sum())]
        regions.append(Region(np.sort(own), np.repeat(weights, counts)[own.argsort()]))
        total[regions[-1].sites] += regions[-1].weights
    return [Region(own, weights / total[own]) for own, weights in regions]


def _homes(places: Floats, informative: Bools, count: int) -> Ints:
    """The core that holds each place. One that teaches nothing joins the nearest that does."""
    home, known = np.empty(len(places), np.intp), np.flatnonzero(informative)
    home[known] = part_numbers(places[known], min(count, len(known)))
    if not informative.all():
        home[~informative] = home[known[cKDTree(places[known]).query(places[~informative])[1]]]
    return home


def _members(labels: Ints) -> list[Ints]:
    """For each label, the entries that have it."""
    return np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])


def _halo(places: Floats, core: Ints, candidates: Ints) -> tuple[Ints, Floats]:
    """The `candidates` nearest to a core, and weights that fade from one at its edge to zero."""
    radius = np.sqrt(places[core].var(axis=0).sum())
    apart = cKDTree(places[core]).query(places[candidates], distance_upper_bound=radius)[0]
    nearest = np.sort(apart[np.isfinite(apart)])[: round(_HALO * len(core))]
    depth = nearest.max(initial=0.0)
    within = apart <= depth
    return candidates[within], np.maximum(0, 1 - apart[within] / (_BAND * depth))
