"""Held-out trials: which cells to hide, and from which spectrum to predict them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.parallel import thread_map
from corrkernel._learn.objective import Probe
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.patches import Patches
from corrkernel._solve.predictor import LocalisedPredictor, Task
from corrkernel._solve.tiling import Tiling, compact_parts

OWN_GAPS = "the archive's own gaps"
EMPTY_STEPS = "empty steps"
# `fit` cannot know the gaps to come: (in clouds?, share of the sites observed)
_REGIMES = ((False, 0.02), (False, 0.06), (False, 0.2), (False, 0.6), (True, 0.2), (True, 0.6))
_HIDDEN_SHARE = 0.1  # of a gappy archive's observed cells
_BLOCKS = 500  # of steps and regions, among which those cells are chosen
_PROBE_TARGETS = 64


@dataclass(frozen=True, eq=False)
class Trial:
    """A task whose answers are known."""

    task: Task
    regime: str
    weight: float = 1.0  # its share of the patches that are sampled


@dataclass(frozen=True, eq=False)
class Fold:
    """Trials, and a spectrum that has not seen their answers. Both are made when needed."""

    spectrum: Callable[[], Spectrum]
    trials: Callable[[], list[Trial]]


def synthetic_trials(
    signals: Floats, positions: Floats, times: Floats | None, repeats: int, rng: np.random.Generator
) -> list[Trial]:
    """Complete `signals` under a mix of densities and shapes of gaps.

    Lone signals share one pattern per trial, and so one factorisation. In a series the pattern
    changes at most steps.
    """
    trials = []
    for clouds, share in _REGIMES * repeats:
        if times is None:
            seen = np.broadcast_to(_pattern(positions, clouds, share, rng), signals.shape)
        else:
            seen = np.zeros(signals.shape, bool)
            for step, chance in enumerate(rng.random(len(signals))):
                lasts = step and chance < 0.3
                seen[step] = seen[step - 1] if lasts else _pattern(positions, clouds, share, rng)
        regime = f"{share:.0%} observed, {'between clouds' if clouds else 'scattered'}"
        trials.append(Trial(Task(signals, seen, ~seen, times), regime))
    return trials


def _pattern(positions: Floats, clouds: bool, share: float, rng: np.random.Generator) -> Bools:
    """The sites observed: scattered ones, or the clearings of a smooth random field."""
    field = rng.random(len(positions))
    if clouds:
        extent = np.sqrt(positions.var(axis=0).sum()) or 1.0
        length = extent * np.exp(rng.uniform(np.log(0.04), np.log(0.4)))
        angles = (positions - positions[0]) @ rng.standard_normal((positions.shape[1], 16)) / length
        field = 1e-3 * field + np.cos((angles + rng.uniform(0, 7, 16)).astype(np.float32)).sum(1)
    count = min(max(3, round(share * len(field))), len(field) - 1)
    return np.asarray(field < np.partition(field, count)[count])


def hide_like_gaps(seen: Bools, positions: Floats) -> tuple[Bools, Bools]:
    """Observed cells to hold out, and the whole gaps that they are part of.

    Each stretch of steps borrows the gaps of another, so that gaps keep their real shape, in time
    as well. A short archive cannot spare whole gaps from learning: it holds out some regions of
    each, and its trials hide the rest only while they predict.
    """
    rng = np.random.default_rng(0)
    count = len(seen)
    stretches = np.array_split(np.arange(count), min(count, 60))
    regions = compact_parts(positions, max(1, min(-(-_BLOCKS // count), len(positions) // 200)))
    borrowed = np.concatenate([(rows + rng.integers(1, count)) % count for rows in stretches])
    gaps, hidden = seen & ~seen[borrowed], np.zeros_like(seen)
    left = min(_HIDDEN_SHARE * seen.sum(), max(10_000, 3 * count, seen.shape[1] / 2))
    if gaps.sum() < min(left / 2, 2000):  # real gaps are too rare, and clouds make up the number
        for row in rng.permutation(count)[: int(np.ceil(left / 0.3 / seen.shape[1]))]:
            gaps[row] |= seen[row] & ~_pattern(positions, True, 0.7, rng)
    # The stretches take turns, or the clearest signals would supply nearly all the cells.
    queues = []
    for stretch in rng.permutation(len(stretches)):
        blocks = (np.ix_(stretches[stretch], regions[n]) for n in rng.permutation(len(regions)))
        queues.append([block for block in blocks if gaps[block].any()])
    for block in filter(None, chain.from_iterable(zip_longest(*queues))):
        hidden[block] = gaps[block]
        if (left := left - gaps[block].sum()) <= 0:
            break
    # Every site keeps an observation, or its mean could not be learned at all.
    hidden[:, ~(seen & ~hidden).any(axis=0)] = False
    return hidden, gaps


def thinned(trial: Trial, share: float) -> Trial:
    """A trial with only `share` of its observations left."""
    keep = np.random.default_rng(0).random(trial.task.seen.shape) < share
    regime = f"own gaps, {share:.0%} of the rest observed"
    return Trial(replace(trial.task, seen=trial.task.seen & keep), regime, 0.15)


def pierced(trial: Trial, share: float) -> Trial:
    """A trial with `share` of its hidden cells given back.

    Deep gaps alone would let tuning drop the short-range structure that small gaps need.
    """
    task = trial.task
    given = task.wanted & (np.random.default_rng(0).random(task.seen.shape) < share)
    regime = f"own gaps, {share:.0%} of their cells observed"
    return Trial(replace(task, seen=task.seen | given, wanted=task.wanted & ~given), regime, 0.25)


def emptied(trial: Trial) -> Trial:
    """A trial that asks about some of its steps with nothing at all observed in them."""
    task = trial.task
    asked = np.flatnonzero(task.wanted.any(axis=1))
    empty = np.isin(np.arange(len(task.seen)), asked[len(asked) // 2 % 7 :: 7])[:, None]
    return Trial(
        replace(task, seen=task.seen & ~empty, wanted=task.wanted & empty), EMPTY_STEPS, 0.15
    )


def sampled(task: Task, tiling: Tiling, run: int, count: int, rng: np.random.Generator) -> Task:
    """The task with only `count` patches of `run` steps wanted, chosen at random.

    Signals that share a pattern go on sharing it.
    """
    if task.times is None and task.shares_pattern:
        run = len(task.seen)
    occupied = np.zeros((-(-len(task.seen) // run), len(tiling)), bool)
    step, site = np.nonzero(task.wanted)
    occupied[step // run, tiling.home[site]] = True
    occupied.flat[rng.permutation(np.flatnonzero(occupied))[count:]] = False
    wanted = np.zeros(task.seen.shape, bool)
    wanted[step, site] = occupied[step // run, tiling.home[site]]
    return replace(task, wanted=wanted)


def make_probes(
    predictor: LocalisedPredictor, folds: Sequence[Fold], count: int, scales: Floats
) -> list[Probe]:
    """About `count` patches of the folds' trials, cut as `predictor` would cut them.

    Errors at sites whose `scales` exceed one are divided by them.
    """
    tiling, reach = predictor.tiling, predictor.reach

    def of_fold(number: int) -> list[Probe]:
        rng, probes = np.random.default_rng(number), []
        spectrum, trials = folds[number].spectrum(), folds[number].trials()
        share = count / len(folds) / sum(trial.weight for trial in trials)
        for trial in trials:
            task, each = trial.task, int(share * trial.weight + rng.random())
            if not each:
                continue
            shared = task.shares_pattern and not reach.window
            first = task.rows(np.arange(1)) if shared else task
            chosen = sampled(first, tiling, reach.run, each, rng).wanted
            patches = Patches(tiling, reach, first.seen, chosen)
            step, site = np.nonzero(chosen)
            for run, tile in np.unique([step // reach.run, tiling.home[site]], axis=1).T:
                steps, sites, observed, _ = patches.patch(run, tile)
                targets = np.sort(rng.permutation(np.arange(observed, len(sites)))[:_PROBE_TARGETS])
                cells = np.concatenate([np.arange(observed), targets])
                steps, sites = steps[cells], sites[cells]
                values = task.values[:, sites].T if shared else task.values[steps, sites, None]
                values = np.ascontiguousarray(values - spectrum.mean[sites, None])
                times, local = None, np.arange(len(sites))
                units = np.maximum(1, scales[sites[observed:]])
                if reach.window and task.times is not None:
                    times = task.times[steps]
                    sites, local = np.unique(sites, return_inverse=True)
                there = spectrum.at(sites), predictor.sites.at(sites)
                probes.append(Probe(*there, local, observed, values, times, units))
        return probes

    return [probe for found in thread_map(of_fold, range(len(folds))) for probe in found]
