"""A model of regions: how it fills signals, and how it reaches its file and comes back."""

import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from corrkernel._base.arrays import Floats, Ints, cells_of
from corrkernel._base.progress import track
from corrkernel._base.shelf import Shelf
from corrkernel._io.atomic import atomic_output
from corrkernel._io.container import read_container
from corrkernel._learn.overview import conversion
from corrkernel._prior.directions import wrapped
from corrkernel._prior.variables import Variables
from corrkernel._run.parts import ModelParts
from corrkernel._run.spread import spread
from corrkernel._solve.calibration import NORMAL_WIDTHS
from corrkernel._solve.fitted import Filled, Fitted
from corrkernel._solve.regions import Region
from corrkernel._solve.task import Task
from corrkernel._store import model_file, region_file
from corrkernel._store.region_file import pack, unpack, unpack_model

# A stretch of steps is held whole while its regions are filled. The longer it is, the less often
# each region's kernels are set up.
STRETCH_CELLS, _FEWEST_STEPS = 2**23, 8


class _Piece(NamedTuple):
    """The cells that one region estimates in one stretch, and its weights there."""

    rows: Ints  # the stretch, with the steps around it
    region: Region
    row: Ints  # of each cell, among those rows
    site: Ints  # among the region's sites

    @property
    def cells(self) -> tuple[Ints, Ints]:
        return self.rows[self.row], self.region.sites[self.site]

    @property
    def weights(self) -> Floats:
        return self.region.weights[self.site]


@dataclass(frozen=True, eq=False)
class RegionalFitted(Fitted):
    """Regions fill the signals. The fields of `Fitted` are their overview, for all other jobs."""

    regions: tuple[Region, ...] = ()
    models: Shelf = field(default_factory=Shelf)  # that of each region, packed
    reach: int = 0  # the most steps on either side that any region looks at

    @classmethod
    def of(cls, overview: Fitted, regions: tuple[Region, ...], models: Shelf, reach: int) -> Self:
        whole = {each.name: getattr(overview, each.name) for each in fields(Fitted)}
        return cls(**whole, regions=regions, models=models, reach=reach)

    @property
    def stretch(self) -> int:
        """How many steps are filled together."""
        return max(_FEWEST_STEPS, STRETCH_CELLS // len(self.sites.ranks))

    def fill(
        self, task: Task, causal: bool = False, label: str = "", steady: bool = False
    ) -> Filled:
        """Blend the regions' estimates. Their errors are much the same, so error bars blend too."""
        mean, std, shares = (np.zeros(task.seen.shape) for _ in range(3))
        widths, misfits = np.zeros((len(mean), len(NORMAL_WIDTHS))), np.zeros((2, len(mean)))
        circles = self.variables.circles
        for piece, found in self._solved(task, causal, steady, None, label):
            cells, weights, estimates = piece.cells, piece.weights, found["mean"]
            flat = np.ravel_multi_index(cells, mean.shape)  # several times faster to index by
            so_far, totals = mean.take(flat), shares.take(flat) + weights
            # A running mean, so that a direction can move along the shorter way round.
            change = estimates - so_far
            if circles:
                change = wrapped(change, circles.turns[cells[1]])
            mean.ravel()[flat], shares.ravel()[flat] = so_far + change * (weights / totals), totals
            std.ravel()[flat] += weights * found["std"]
            share, ratio = np.bincount(piece.row, weights, len(piece.rows)), found["misfit_ratio"]
            widths[piece.rows] += share[:, None] * found["widths"]
            misfits[:, piece.rows] += share * np.nan_to_num(ratio), share
        # A signal's intervals have the mean shape of its regions', and each region's own size.
        calibrations = [
            (np.array([row]), replace(self.alone.calibration, widths=widths[row] / misfits[1, row]))
            for row in np.flatnonzero(misfits[1])
        ]
        ratio = misfits[0] / np.where(misfits[1], misfits[1], np.nan)
        errors = partial(self._errors, task, causal, steady)
        return Filled(mean, std, calibrations, ratio, errors)

    def _errors(
        self, task: Task, causal: bool, steady: bool, count: int, rng: np.random.Generator
    ) -> Floats:
        """Regions draw independently, so it is the squares of their factors that sum to one."""
        out = np.zeros((count, *task.seen.shape))
        for piece, found in self._solved(task, causal, steady, (count, rng), ""):
            out[:, *piece.cells] += np.sqrt(piece.weights) * found["errors"]
        return out

    def _solved(
        self,
        task: Task,
        causal: bool,
        steady: bool,
        draws: tuple[int, np.random.Generator] | None,
        label: str,
    ) -> Iterator[tuple[_Piece, Any]]:
        """What `_fill_region` gives for each region and stretch with anything wanted."""
        pairs = list(product(self._stretches(task, causal), range(len(self.regions))))
        pieces = deque[_Piece]()

        def tasks() -> Iterator[partial[bytes]]:
            for (own, rows), number in track(pairs, label, len(pairs)):
                region = self.regions[number]
                part = _cut(task, rows, region.sites)
                wanted = part.wanted & np.isin(rows, own)[:, None] & (region.weights > 0)
                if wanted.any():
                    pieces.append(_Piece(rows, region, *cells_of(wanted)))
                    seed = draws and (draws[0], int(draws[1].integers(2**63)))
                    given = self.variables.at(region.sites), replace(part, wanted=wanted)
                    yield partial(_fill_region, self.models[number], *given, causal, steady, seed)

        longest = min(len(task.seen), self.stretch + 2 * self.reach)
        for result in spread(tasks(), longest * len(self.regions[0].sites)):
            yield pieces.popleft(), unpack(result)

    def _stretches(self, task: Task, causal: bool) -> Iterator[tuple[Ints, Ints]]:
        """The rows of each stretch, without and with the steps that inform it.

        A block of a lazy input is one stretch, so signals in memory are cut as blocks would be.
        """
        rows, asked = np.arange(len(task.seen)), np.flatnonzero(task.wanted.any(axis=1))
        if not len(asked) or np.ptp(asked) < self.stretch:
            yield rows, rows
            return
        informative, reach = np.flatnonzero(task.seen.any(axis=1)), self.reach
        for own in np.split(rows, rows[self.stretch :: self.stretch]):
            first, last = np.searchsorted(informative, [own[0], own[-1] + 1])
            before = informative[max(0, first - reach) : first]
            after = informative[last : last + (0 if causal else reach)]
            yield own, np.concatenate([before, own, after])


def _cut(task: Task, rows: Ints, sites: Ints) -> Task:
    cells = np.ix_(rows, sites)
    times = None if task.times is None else task.times[rows]
    noise = None if task.noise is None else task.noise[cells]
    values, seen, wanted = task.values[cells], task.seen[cells], task.wanted[cells]
    return Task(values, seen, wanted, times, noise, numbers=task.steps[rows])


def _fill_region(
    packed: bytes,
    common: Variables,
    task: Task,
    causal: bool,
    steady: bool,
    draws: tuple[int, int] | None,
) -> bytes:
    """One region's estimates of the wanted cells, or a (count, seed) of `draws` of their errors.

    The task and the results are in the `common` units.
    """
    fitted = unpack_model(packed)
    factor, offset = conversion(fitted.variables, common)
    values = fitted.variables.forward(common.inverse(task.values))
    noise = None if task.noise is None else task.noise / factor**2
    filled, wanted = (
        fitted.fill(replace(task, values=values, noise=noise), causal, "", steady),
        task.wanted,
    )
    if draws:
        errors = filled.errors(draws[0], np.random.default_rng(draws[1]))
        return pack(errors=(errors * factor)[:, wanted])
    widths = np.zeros((len(wanted), len(NORMAL_WIDTHS)))
    for rows, calibration in filled.calibrations:
        widths[rows] = calibration.widths
    return pack(
        mean=(filled.mean * factor + offset)[wanted],
        std=(filled.std * factor)[wanted],
        widths=widths,
        misfit_ratio=filled.misfit_ratio,
    )


def write_model(path: Path, model: ModelParts) -> None:
    """Write a model's file, whole or not at all. Regions follow the overview one at a time."""
    if not isinstance(fitted := model.fitted, RegionalFitted):
        model_file.write_model(path, *model)
        return
    listed = region_file.contents(fitted.models)
    with atomic_output(path) as draft:
        regions = json.dumps({"reach": fitted.reach, "models": listed})
        model_file.write_model(draft, *model, regions=regions)
        region_file.append_models(draft, fitted.models, listed)


def read_model(path: Path) -> ModelParts:
    """The model in a file. Its regions are copied, so that the file may then move or change."""
    dataset = read_container(path, "model")
    model = ModelParts(*model_file.model_of(dataset))
    if "regions" not in dataset.attrs:
        return model
    stored = json.loads(dataset.attrs["regions"])
    models = Shelf(region_file.read_models(path, stored["models"]))
    arrays = map(unpack, models)
    regions = tuple(Region(own["region_sites"], own["region_weights"]) for own in arrays)
    return model._replace(fitted=RegionalFitted.of(model.fitted, regions, models, stored["reach"]))
