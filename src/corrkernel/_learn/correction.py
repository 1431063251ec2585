"""Learn the correction, and keep it if held-out cells show a gain.

Its trees learn from fresh gaps, borrowed again and again among all cells but the hidden ones that
calibrate or report, on which alone it is scored. Each of a few forests lacks some stretches of
time, which say how many trees to grow and what they gain. The correction is the mean of those
forests. What they leave on the stretches that they lack teaches how hard each cell is.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints, cells_of, evenly
from corrkernel._base.parallel import thread_map
from corrkernel._base.progress import track
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.boosting import boost
from corrkernel._learn.calibrating import calibrate
from corrkernel._learn.hardness import learn_hardness
from corrkernel._learn.held_out import HeldOut, Scorer
from corrkernel._learn.splits import Role, borrowed_gaps
from corrkernel._learn.trial_sets import own_gap_sets, unscored
from corrkernel._learn.trials import TrialSet, patch_numbers, sampled
from corrkernel._prior.variables import Variables
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.correction import CorrectedPredictor
from corrkernel._solve.forest import NO_FOREST, Forest, joined, predict
from corrkernel._solve.predictor import Predictor
from corrkernel._solve.response import RespondingPredictor
from corrkernel._solve.surroundings import Surroundings
from corrkernel._solve.task import Estimate
from corrkernel._solve.tiling import neighbours

_PEERS, _CANDIDATES = 10, 150  # a site's peers are chosen among this many nearest sites
_SITES_AT_ONCE = 50  # whose peers are sought together, which keeps their factors in the cache
_PEER_RANK = 128  # components that tell how they correlate
_RIDGE = 0.01  # on the regression on them
_MOST_COMPANIONS = 16
_STRETCHES = 60  # of time, whose errors count as independent
_FOLDS = 3
_STAGE, _MOST_STAGES = 25, 20  # trees that are added between two checks
_LEAST_STEP = 1e-4  # of the error, that a stage must remove for another to follow
_SIGNAL, _MARGIN = 2.0, 1.5  # standard errors by which the pilot must show a signal, and all a gain
_LEAST_GAIN = 0.005  # of one forest on the stretches that it lacks. Their mean gains more
_HALF_TRUST_EXAMPLES = 2000  # remote ones, from which the trees count by half at such cells
_CALIBRATING_EXAMPLES = 30_000


class Examples(NamedTuple):
    """Cells with known answers, as the forest sees them."""

    rows: Floats
    errors: Floats  # of the Gaussian estimate, in the forest's unit
    worth: Floats  # that unit in the user's, relative to the variable's usual one
    stretch: Ints  # of time; errors in one stretch are far from independent
    remoteness: Floats
    unit: Floats
    found: Floats  # (cells, fields): the Gaussian estimate of the reading
    truth: Floats
    variable: Ints


class Correction(NamedTuple):
    """A corrected predictor, and its estimates of examples by the forests that lacked each."""

    predictor: CorrectedPredictor
    estimate: Estimate
    truth: Floats
    variable: Ints

    def calibration(self, held: HeldOut) -> Calibration:
        """From some of the examples and the `held` cells, for an archive that hides few gaps.

        Those few tell the size of the errors badly, but include kinds of gaps that examples lack.
        """
        some = evenly(len(self.truth), _CALIBRATING_EXAMPLES)
        estimate = Estimate(*np.hstack([np.array(self.estimate)[:, some], np.array(held.estimate)]))
        of_cells = np.append(self.variable[some], held.variables.of_site)
        truth, unit = np.append(self.truth[some], held.truth), float(estimate.prior.mean())
        return calibrate(estimate, truth, Variables(held.variables.each, of_cells), unit)


def learn_correction(
    scorer: Scorer, gaussian: Predictor, periods: Sequence[float]
) -> Correction | None:
    """The corrected predictor, or None if it gains too little. A small pilot goes first."""
    archive, (count, sites) = scorer.archive, scorer.archive.observed.shape
    targets = archive.variables.targets
    budgets = policy.correction_cells(count, int(archive.task.seen[:, targets].sum()))
    if not budgets or not archive.task.wanted.any():
        return None
    around, traits, extra = _surroundings(archive, periods), _traits(archive), archive.sites.extra
    blank = CorrectedPredictor(gaussian, around, traits, NO_FOREST, NO_FOREST, 1.0, extra)
    window, leave_out = blank.window, gaussian.uses_spectrum
    sets_of = partial(own_gap_sets, archive, window=window, leave_out=leave_out, variants=False)
    sets = sets_of(archive.task, archive.split.hidden)
    drawn = [_examples(scorer, blank, sets, budgets[0] // 2)]
    cells = policy.hidden_cells(count, sites, int(archive.observed[:, targets].sum()))
    teaches = archive.precise & (archive.split.hidden <= Role.TUNE)
    teaches &= np.isin(np.arange(count), unscored(archive))[:, None]
    for budget in budgets:
        while len(drawn) <= policy.MOST_DRAWS:
            if (left := budget - sum(len(e.errors) for e in drawn)) < budgets[0] / 4:
                break
            gaps = borrowed_gaps(
                archive.observed, archive.places, archive.variables, cells, len(drawn)
            )
            asked = gaps & teaches
            task = replace(archive.task, seen=archive.observed & ~gaps, wanted=asked)
            sets = sets_of(task, asked * np.int8(Role.TUNE))
            drawn.append(_examples(scorer, blank, sets, int(left)))
        if not (taught := [each for each in drawn if len(each.errors)]):
            return None
        examples = Examples(*map(np.concatenate, zip(*taught, strict=True)))
        forest, errors = _grown(examples)
        if not (gains := _has_signal(examples, errors)):
            break
    if not (gains and _gains(examples, drawn[0], errors)):
        if not isinstance(gaussian, RespondingPredictor):
            return None
        # The response has left the trees nothing to add, but the scatter follows the drivers too.
        forest, errors = NO_FOREST, examples.errors
    remote = float(np.sum(examples.remoteness == 1))
    trust = remote / (remote + _HALF_TRUST_EXAMPLES)
    plain = Estimate(*examples.found.T)
    hardness, factors = learn_hardness(examples.rows, errors / plain.hardness, examples.stretch)
    mean = plain.mean + (examples.errors - errors) * examples.unit
    return Correction(
        replace(blank, forest=forest, hardness=hardness, remote_trust=trust),
        plain._replace(mean=mean, hardness=plain.hardness * factors),
        examples.truth,
        examples.variable,
    )


def _examples(
    scorer: Scorer, predictor: CorrectedPredictor, sets: list[TrialSet], most: int
) -> Examples:
    """About the `most` cells that the trials ask about for tuning."""
    archive, run = scorer.archive, policy.scored_run(len(scorer.archive.places))

    def of_set(number: int) -> list[Examples]:
        (trial,) = sets[number].trials()
        task = replace(trial.task, wanted=trial.task.wanted & (trial.roles == Role.TUNE))
        of_cells = patch_numbers(task, scorer.tiling, run)
        if not len(of_cells):
            return []
        patches = len(np.unique(of_cells))
        patches = int(np.ceil(patches * most * sets[number].weight / len(of_cells)))
        task = sampled(
            task, scorer.tiling, run, patches, policy.generator(policy.Stream.TREE_PATCHES, number)
        )
        found, rows, unit, remoteness = predictor.inputs(sets[number].moments(), task)
        step, site = cells_of(task.wanted)
        variables = archive.variables.at(site)
        truth = task.values[task.wanted]
        errors = variables.miss(truth, found.mean) / unit
        assert task.times is not None and archive.task.times is not None
        stretch = (task.times[step] * _STRETCHES / archive.task.times[-1]).astype(np.intp)
        worth = variables.spread(found.mean, unit)
        # The truth is a reading, and errs too.
        found = found._replace(variance=found.variance + task.variances[task.wanted])
        known = np.column_stack(found), truth, variables.of_site
        return [Examples(rows, errors, worth, stretch, remoteness, unit, *known)]

    parts = [
        part
        for found in thread_map(of_set, range(len(sets)), "Learning a correction")
        for part in found
    ]
    if not parts:
        return Examples._make(np.empty(0) for _ in Examples._fields)
    found = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    usual = np.bincount(found.variable, found.worth) / np.maximum(1, np.bincount(found.variable))
    return found._replace(worth=found.worth / (usual[found.variable] + 1e-300))


def _grown(examples: Examples) -> tuple[Forest, Floats]:
    """The mean of a forest for each fold, and the errors that each leaves in the fold it lacks."""
    fold, left = examples.stretch % _FOLDS, [examples.errors]
    if len(np.unique(fold)) < _FOLDS:
        return NO_FOREST, examples.errors
    tested = [examples.rows[fold == number] for number in range(_FOLDS)]
    taught = (Examples(*(part[fold != number] for part in examples)) for number in range(_FOLDS))
    growing = [boost(own.rows, own.errors, own.worth, n) for n, own in enumerate(taught)]
    kept, sizes = list[Forest](), [np.inf]

    def stage(number: int) -> tuple[Forest, Floats]:
        trees = joined(islice(growing[number], _STAGE))
        return trees, predict(trees, tested[number])

    for _ in track(range(_MOST_STAGES), "Growing trees", _MOST_STAGES):
        left.append(left[-1].copy())
        for number, (trees, change) in enumerate(thread_map(stage, range(_FOLDS))):
            kept.append(trees._replace(leaves=trees.leaves / _FOLDS))
            left[-1][fold == number] -= change
        sizes.append(_gain(examples, left[-1])[0])
        if sizes[-1] > sizes[-2] - _LEAST_STEP:
            break
    return joined(kept), left[-1]


def _has_signal(examples: Examples, errors: Floats) -> bool:
    """Whether the changes that leave these `errors` point the right way, beyond chance.

    Trees on few examples are so noisy that they lose even where more examples would gain much, so
    a pilot is judged by the direction of its changes and not by its error.
    """
    changes = (examples.errors - errors) * examples.worth
    agreement = np.bincount(examples.stretch, changes * np.sign(examples.errors))
    return bool(agreement.sum() > _SIGNAL * np.linalg.norm(agreement - agreement.mean()))


def _gains(examples: Examples, first: Examples, errors: Floats) -> bool:
    """Whether these `errors` are enough smaller than those of the `examples`.

    The moments have seen all but the `first` of them, which must therefore bear the gain out.
    """
    ratio, standard_error = _gain(examples, errors)
    honest, its_error = _gain(first, errors[: len(first.errors)])
    return ratio + max(_LEAST_GAIN, _MARGIN * standard_error) < 1 and honest - its_error <= 1


def _gain(examples: Examples, errors: Floats) -> tuple[float, float]:
    """The share of the examples' error that is left in `errors`, and its standard error.

    The share is between that of the MAE and that of the RMSE, in the user's units.
    """
    before, after = (np.abs(each * examples.worth) for each in (examples.errors, errors))
    if not before.any():
        return 1.0, 0.0
    in_mae, in_rmse = after.sum() / before.sum(), np.linalg.norm(after) / np.linalg.norm(before)
    changes = np.bincount(examples.stretch, after - before * in_mae)
    return float(np.sqrt(in_mae * in_rmse)), float(np.linalg.norm(changes) / before.sum())


def _surroundings(archive: Archive, periods: Sequence[float]) -> Surroundings:
    """Each site's peers, by the correlation of their anomalies, and the variables at its place."""
    spectrum, sites = archive.seasonal.moments.spectrum.truncated(_PEER_RANK), len(archive.places)
    spread = np.sqrt(spectrum.variance + 1e-6 * archive.sites.variance)
    factor, variable = spectrum.kernel().factor / spread[:, None], archive.sites.variables
    apart, near = neighbours(archive.places, archive.places, _CANDIDATES)
    parts = np.array_split(np.arange(sites), 1 + sites // _SITES_AT_ONCE)
    found = thread_map(lambda own: _peers(factor, own, near[own]), parts)
    peers, correlations, weights = map(np.concatenate, zip(*found, strict=True))
    kinds = len(archive.variables.each)
    companions = np.full((sites, kinds), -1)
    site, slot = np.nonzero((apart == 0) & (variable[near] != variable[:, None]))
    companions[site, variable[near[site, slot]]] = near[site, slot]
    companions = np.ascontiguousarray(
        companions[:, (companions >= 0).any(axis=0)][:, -_MOST_COMPANIONS:]
    )
    return Surroundings(
        spread,
        peers,
        correlations,
        weights,
        companions,
        np.array(periods, float),
        policy.reach(sites),
    )


def _peers(factor: Floats, sites: Ints, near: Ints) -> tuple[Ints, Floats, Floats]:
    """The peers of `sites` among those `near` each, their correlations and kriging weights."""
    others = near != sites[:, None]
    correlations = np.einsum("ik,ijk->ij", factor[sites], factor[near]) * others
    best = np.argsort(-np.abs(correlations).round(9), axis=1, kind="stable")[:, :_PEERS]
    peers = np.take_along_axis(np.where(others, near, -1), best, axis=1)
    correlations = np.take_along_axis(correlations, best, axis=1)
    factors = factor[peers] * (peers >= 0)[..., None]
    system = factors @ factors.transpose(0, 2, 1) + _RIDGE * np.eye(peers.shape[1])
    return peers, correlations, np.linalg.solve(system, correlations[..., None])[..., 0]


def _traits(archive: Archive) -> Floats:
    """A site's variable, its place in the canonical order, and how much it varies."""
    spread = archive.folds.moments.spectrum.variance / archive.sites.variance
    return np.column_stack([archive.sites.variables, archive.sites.ranks, spread])
