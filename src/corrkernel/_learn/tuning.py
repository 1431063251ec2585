"""Tune the default kernel on probes: fixed patches of the cells that are held out for tuning."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats, cells_of
from corrkernel._base.parallel import serial, thread_count, thread_map
from corrkernel._base.progress import track
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.objective import Probe, ProbeScore, score
from corrkernel._learn.splits import Role
from corrkernel._learn.trial_sets import trial_sets
from corrkernel._learn.trials import Trial, sampled
from corrkernel._prior.memory import Lags
from corrkernel._prior.parameters import KernelParameters
from corrkernel._solve.patches import Neighbourhood, Patch, Patches
from corrkernel._solve.predictor import LocalisedPredictor
from corrkernel._solve.tiling import Tiling

_PROBE_TARGETS = 48
_RATE = 0.2
_COUPLING = 0.9  # how far the correlations between the gradients of two parameters are believed
_LEAST_NOISE = np.log(1e-10)  # of the variance, which keeps every system well posed


def tune(
    archive: Archive,
    start: KernelParameters,
    neighbourhood: Neighbourhood,
    share: float,
    label: str,
) -> KernelParameters:
    """Better parameters for patches of this `neighbourhood`, with a `share` of the full effort."""
    count, sites = archive.filled.shape
    rank = min(archive.folds.moments.spectrum.rank, archive.rank or sites)
    effort = policy.effort(count, sites, rank, share)
    predictor = LocalisedPredictor(archive.sites, start, neighbourhood)
    with serial(when=policy.too_small_for_threads(sites, predictor.window)):
        probes = _probes(archive, predictor, effort.probes) if effort.steps else []
        return _descended(archive, start, probes, effort, label) if probes else start


def _descended(
    archive: Archive,
    start: KernelParameters,
    probes: Sequence[Probe],
    effort: policy.Effort,
    label: str,
) -> KernelParameters:
    """Full-matrix Adam, which goes through the `probes` in a fixed order.

    The result is the mean of its later iterates, scaled so that the kernel's variances match its
    errors.
    """
    rng, draws = policy.generator(policy.Stream.TUNING_STEPS), effort.steps * effort.batch
    queue = np.concatenate([rng.permutation(len(probes)) for _ in range(1 + draws // len(probes))])
    guess = archive.guess.with_echoes(start.periods).vector()
    pull = policy.pull(len(archive.filled))
    stiffness = policy.stiffness(int(archive.task.seen.sum()))
    parameters, adam = start, _Adam(len(guess))
    iterates, misfits = [], []
    sizes, met = np.zeros((2, len(probes)))
    regimes = np.unique([probe.regime for probe in probes], return_inverse=True)[1]
    for step in track(range(effort.steps), label, effort.steps):
        batch = queue[step * effort.batch :][: effort.batch]
        scores = _scores(parameters, [probes[i] for i in batch])
        # The loss is a logarithm, blind to which patches make the RMSE. Their weights tell it.
        sizes[batch], met[batch] = np.sqrt([found.square_error for found in scores]), 1
        totals, counts = (np.bincount(regimes, each)[regimes[batch]] for each in (sizes, met))
        weights, vector = sizes[batch] * counts / totals, parameters.vector()
        gradients = weights[:, None] * [found.gradient for found in scores]
        gradients += _roughness(parameters) * stiffness + (vector - guess) * pull
        pace = _RATE * min(1.0, 1.7 - 1.4 * step / effort.steps)
        parameters = _bounded(start.with_vector(vector - pace * adam.direction(gradients)))
        iterates.append(parameters.vector())
        misfits.append([found.misfit for found in scores])
    later = slice(effort.steps // 2, None)
    mean = start.with_vector(np.mean(iterates[later], axis=0))
    return _bounded(mean.scaled(float(np.median(misfits[later]))))


class _Adam:
    """Adam's direction, whitened by the correlations of the gradients as well as by their sizes.

    A taper's length trades against its smoothness, and one term against another. Steps that are
    scaled for each parameter alone cross such a valley again and again, and hardly move along it.
    """

    def __init__(self, size: int) -> None:
        self.steps, self.products = 0, np.zeros((size, size))
        self.momentum, self.energy = np.zeros((2, size))

    def direction(self, gradients: Floats) -> Floats:
        """Uphill, after one more batch of `gradients`, of shape (probes, parameters)."""
        self.steps += 1
        quick, slow = max(0.3, 1 / self.steps), max(0.07, 1 / self.steps)
        mean, shares = gradients.mean(axis=0), gradients / len(gradients)
        self.momentum += quick * (mean - self.momentum)
        self.energy += slow * (mean**2 - self.energy)
        self.products += slow * (shares.T @ shares - self.products)
        sizes = np.sqrt(np.maximum(self.energy, self.products.diagonal())) + 1e-4
        values, vectors = np.linalg.eigh(self.products / np.outer(sizes, sizes))
        along = vectors.T @ (self.momentum / sizes)
        return np.asarray(vectors @ (along / np.sqrt(_COUPLING * values + 1 - _COUPLING)))


def _scores(parameters: KernelParameters, probes: Sequence[Probe]) -> list[ProbeScore]:
    """One task for each thread, since a probe is scored about as fast as a thread wakes."""
    size = -(-len(probes) // thread_count())
    parts = [probes[at : at + size] for at in range(0, len(probes), size)]
    scored = thread_map(lambda part: [score(parameters, probe) for probe in part], parts)
    return [found for part in scored for found in part]


def _roughness(parameters: KernelParameters) -> Floats:
    """The gradient of ½ Σ (change in log weight from one knot to the next)²."""
    bends = np.diff(np.diff(parameters.eigenvalue_weights), prepend=0, append=0)
    flat = parameters.with_vector(np.zeros_like(parameters.vector()))
    return replace(flat, eigenvalue_weights=-bends).vector()


def _bounded(parameters: KernelParameters) -> KernelParameters:
    return replace(parameters, floors=np.maximum(parameters.floors, _LEAST_NOISE))


def _probes(archive: Archive, predictor: LocalisedPredictor, count: int) -> list[Probe]:
    """About `count` patches of the archive's trials, cut as `predictor` would cut them."""
    sets, tiling = trial_sets(archive, predictor.window), predictor.tiling
    # Errors at sites in larger units than the rest are scaled down.
    worth = np.maximum(1, archive.scales) ** -2.0

    def of_set(number: int) -> list[Probe]:
        rng = policy.generator(policy.Stream.TUNING_PATCHES, number)
        cuts = [
            (trial, list(_cut(trial, tiling, predictor.neighbourhood, share, rng)))
            for trial, share in sets[number].shares(count, [Role.TUNE], rng)
        ]
        if not (touched := [patch.sites for _, patches in cuts for patch in patches]):
            return []
        # Leaving signals out costs by the site, and the probes of a large grid touch few.
        union, probes = np.unique(np.concatenate(touched)), list[Probe]()
        moments, sites = sets[number].moments(union), predictor.sites.at(union)
        for trial, patches in cuts:
            task = trial.task.columns(union)
            anomalies = task.anomalies(moments)[0]
            for steps, cells, observed in patches:
                at = union.searchsorted(cells)
                values = anomalies[:, at].T if trial.shared else anomalies[steps, at, None]
                readings = np.ascontiguousarray(values), task.variances[steps, at]
                distinct, numbers, lags = at, np.arange(len(at)), None
                if task.times is not None:
                    distinct, numbers = np.unique(at, return_inverse=True)
                    lags = Lags.of(task.times[steps])
                there = moments.spectrum.at(distinct), sites.at(distinct)
                scored = worth[cells[observed:]], trial.regime
                probes.append(Probe(*there, numbers, observed, *readings, lags, *scored))
        return probes

    return [probe for found in thread_map(of_set, range(len(sets))) for probe in found]


def _cut(
    trial: Trial, tiling: Tiling, neighbourhood: Neighbourhood, count: int, rng: np.random.Generator
) -> Iterator[Patch]:
    """About `count` patches of a trial, with some of their targets.

    If its signals share their gaps, one signal stands for all.
    """
    task = trial.task
    if trial.shared:
        task = task.rows(task.wanted.sum(axis=1).argmax(keepdims=True))
    task = sampled(task, tiling, neighbourhood.run, count, rng)
    patches = Patches(tiling, neighbourhood, task.seen, task.wanted, task.steps)
    step, site = cells_of(task.wanted)
    keys = np.unique([patches.run_of[step], tiling.home[site]], axis=1).T
    for steps, sites, observed in patches.cut(keys).patches():
        targets = np.sort(rng.permutation(len(sites) - observed)[:_PROBE_TARGETS])
        kept = np.append(np.arange(observed), observed + targets)
        yield Patch(steps[kept], sites[kept], observed)
