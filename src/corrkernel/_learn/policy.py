"""The choices that learning makes by the size of an archive, and the seed of its draws.

Most are smooth functions of the size. The others decide which parts are tried, and a part is kept
only if it gains on held-out cells.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from corrkernel._archive.times import DAY
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.limits import FEWEST_SAMPLED, SAMPLE_CELLS
from corrkernel._solve.patches import Neighbourhood
from corrkernel._solve.task import runs

SEED = 0
DEFAULT_RANK = 512
WORTHWHILE = 0.98  # of a held-out score, to which a transform or a longer window must cut it

LONE = Neighbourhood(tile=128, neighbours=200, exact=600)
LONE_REPORT = Neighbourhood(tile=256, neighbours=200, variances=False)
LONE_PROBE = Neighbourhood(tile=64, neighbours=110)
# A first refill only has to mend the first fill, so it is rough.
ROUGH_REFILL = Neighbourhood(tile=176, neighbours=48, variances=False)
REFILL = Neighbourhood(tile=176, neighbours=110, variances=False)
MOST_DRAWS = 60  # of fresh gaps, from which a correction learns
_MOST_REDRAWS = 6
ROUGH = 0.15  # the share of the effort in a tuning that a refill or a choice follows


class Stream(IntEnum):
    """What random numbers are drawn for. Each purpose has its own, and disturbs no other."""

    HIDDEN_CELLS = 1
    OWN_GAP_TRIALS = 2
    SYNTHETIC_TRIALS = 3
    FIRST_FILL = 4
    SCORED_PATCHES = 5
    TUNING_STEPS = 6
    TUNING_PATCHES = 7
    EM_DRAWS = 8
    TREES = 9
    TREE_PATCHES = 10
    FORECASTS = 11
    LEFT_OUT_STEPS = 17
    CANDIDATE_DRAWS = 18


def generator(*stream: int) -> np.random.Generator:
    """Random numbers that depend on the `stream` alone."""
    return np.random.default_rng([SEED, *stream])


def sample_size(sites: int) -> int:
    """The most signals from which one model of so many `sites` learns."""
    affordable = np.clip(1.8e10 / sites**2, 2000, 50_000)  # by the work of the spectrum
    return int(np.clip(SAMPLE_CELLS // sites, FEWEST_SAMPLED, affordable))


def sample_rows(count: int, most: int, times: Floats | None = None) -> Ints:
    """The signals to learn from: all, or stretches that hold the `most` between them.

    Evenly spaced stretches can all fall in one season, so each starts anywhere in its share of the
    archive, and of several such samples the one most even over the year and the day is taken.
    `times` are in seconds.
    """
    if count <= most:
        return np.arange(count)
    stretches = int(np.clip(most // 4, 1, 24))
    length, edges = most // stretches, np.arange(stretches + 1) * count // stretches
    starts = generator().integers(edges[:-1], edges[1:] - length + 1, (200, stretches))
    if times is not None:
        periods = DAY * np.array([365.2425, 365.2425 / 2, 1])
        phases = np.cumsum(np.exp(2j * np.pi * np.append(0, times)[:, None] / periods), axis=0)
        lean = (phases[starts + length] - phases[starts]).sum(axis=1) / (stretches * length)
        usual = (phases[-1] - phases[0]) / count
        starts = starts[np.argsort(np.abs(lean - usual).sum(axis=1), kind="stable")]
    return np.asarray(starts[0, :, None] + np.arange(length)).ravel()


def own_gap_share(seen: Bools) -> float:
    """How much of the trials copy the archive's own gaps.

    The rest are synthetic, since a nearly complete archive says little of the gaps to come.
    """
    return float(np.interp(1 - seen.mean(), [0.001, 0.02], [0, 1]))


def second_refill(cells: int) -> float:
    """The share of the signals that are refilled twice while cells are hidden.

    The final model gets two refills, so trials after one overstate its errors somewhat.
    """
    return min(1.0, 40_000 / cells)


def unusual_share(squares: Floats, readings: Ints) -> Floats:
    """How far each step is refilled without the cycles, given its standardised `squares`.

    Their mean is one on a usual step, and is drawn toward that since few readings prove little.
    """
    return np.interp((squares + 10) / (readings + 10), [2, 4], [0, 1])


def first_rank(count: int, sites: int, seen: int) -> int:
    """The rank of the first fill: as much as the `seen` cells of a typical site can teach."""
    return int(np.clip(np.sqrt(seen / sites), 1, max(1, min(16, count // 2, sites // 2))))


def hidden_cells(count: int, sites: int, seen: int) -> float:
    """How many of a gappy archive's `seen` cells to hide from learning.

    The cells of one cloud err together, so a large grid needs a share and not just a number.
    """
    return min(0.15 * seen, max(20_000, 4 * count, sites, 0.06 * seen))


def redraws(count: int, sites: int, seen: int, gaps: float) -> int:
    """How often to borrow further gaps, if those that are hidden are worth so few `gaps`.

    Learning has seen their cells, which is harmless only with many signals to a site, or with one
    signal in all, whose moments are just its mean and its spread. An archive of very few `seen`
    cells takes them all the same, since a handful of errors would mislead it more.
    """
    harmless = min(400 / gaps, count / 40 / sites) if count > 1 else np.inf
    return int(min(_MOST_REDRAWS, max(harmless, 400 / max(1, seen))))


def fewest_parts(sites: int) -> int:
    """Into how many parts the domain is cut at least, so that hidden clouds are many."""
    return min(4, 1 + sites // 300)


def role_parts(stretches: int, sites: int) -> int:
    """Into how many parts to cut the sites, so that held-out cells come in hundreds of blocks."""
    return int(np.clip(sites // 40, min(sites, 4), max(4, 600 // stretches)))


def least_gain(standard_error: float) -> float:
    """The share of the variance that a part of the mean must predict. Few gain that by chance."""
    return 0.01 + standard_error


def folds(steps: Ints, sites: int) -> Ints:
    """The group with which the signal of each of these `steps` is left out of the moments.

    Groups interleave, so that a signal's neighbours in time stay in. They are few, since the
    signals of a group share the work of forming its kernel. The more signals there are to a site,
    the less each is missed, and the larger the groups and their runs can be.
    """
    count = len(steps)
    run = max(-(-count // max(60, sites // 2)), min(6, count // 100))
    # A patch takes 3 or 6 steps, and is solved again for each group that they are in.
    run = min(run, 3) if run < 5 else 6 * round(run / 6)
    return runs(steps, run) % int(np.clip(60 * sites / count, 8, 16))


def working_rank(rank: int | None, own_share: float) -> int | None:
    """The components that are kept while learning, given those that the model will keep.

    A downdate is exact only with all of them. That matters for signals that are new, whereas the
    archive's own are left out of the model's components when it fills them, and often.
    """
    return rank and max(rank, min(2 * rank, DEFAULT_RANK)) + round(2500 * (1 - own_share))


def forgets_members(count: int, rank: int) -> bool:
    """Whether each signal weighs so little in the spectrum that it need not be left out."""
    return count > 20 * rank


def stretches(count: int) -> Ints:
    """The stretch of each signal. Synthetic trials leave out a whole one, as neighbours leak."""
    return np.arange(count) * min(count, round(5 + 3 / (1 + (count / 100) ** 2))) // count


def trial_signals(count: int, sites: int, in_time: bool) -> int:
    """How many signals of a stretch of `count` a synthetic trial takes."""
    most = min(count // 3, 10_000 // sites) + 6 if in_time else 2**21 // sites
    return min(count, int(np.clip(most, 4, 40)))


def trial_repeats(sites: int) -> int:
    """How often each kind of synthetic gap is drawn, since few sites make few patches."""
    return int(np.clip(3000 // sites, 1, 12))


def takes_svd(count: int, sites: int) -> bool:
    """Whether the SVD is quick enough. The Gram matrix gives all but the least eigenvalues."""
    return count * sites * min(count, sites) <= 1e9


def too_small_for_threads(sites: int, window: int) -> bool:
    """Whether trials are faster on one core. The results are the same either way.

    A trial with few cells in reach is mostly small NumPy calls, and threads that hand each other
    the GIL at every one take up to twice as long. At the limit, both ways are about as fast.
    """
    return sites * (2 * window + 1) < 250


class Effort(NamedTuple):
    """How long to tune."""

    probes: int
    steps: int
    batch: int  # probes in each step


def effort(count: int, sites: int, rank: int, share: float) -> Effort:
    """A `share` of the tuning that an archive is worth.

    A probe takes longer the more sites and components it has. One that is met again teaches less
    than a new one, so there are as many as evaluations, if the memory for their components allows.
    """
    cost = 0.35 + min(1, sites / 200) ** 2 * (0.3 + rank / 100)
    evaluations = share * min(1800 / cost**0.7, 600 + count * sites / 20)
    steps = round(evaluations**0.5 * 3.5)
    batch = 2 * max(1, round(evaluations / max(1, 2 * steps)))
    return Effort(round(min(evaluations, 2e5 / (rank + 200))), steps, batch)


def trust(count: int) -> float:
    """How far the correlations of `count` signals are believed before any tuning.

    One signal has none, and the smooth functions that stand in for them are fully trusted.
    """
    return count / (count + 30) if count > 1 else 1.0


def pull(count: int) -> float:
    """How firmly the kernel is held to the first guess. A few signals cannot pin it all down."""
    return 1.5 / count**2 if count > 1 else 1e-3


def stiffness(cells: int) -> float:
    """How firmly the eigenvalues' weights are held to each other, given the observed `cells`."""
    return 2e-3 + 4000 / cells


def scored_patches(sites: int) -> int:
    """How many patches make a held-out score. On few sites they hold few cells, and cost little."""
    return round(200 + 400 / (1 + sites / 200))


def calibrating_patches(sites: int, region: bool) -> int:
    """How many patches set the error bars of a series.

    On a wide grid a patch holds only a few held-out cells, all in one gap, so it takes many to
    meet enough gaps. A region takes fewer, since validation is much of the time that it costs.
    """
    return scored_patches(sites) // 2 + (0 if region else round(550 * sites / (sites + 1000)))


def further_patches(seen: Bools, region: bool) -> int:
    """How many more an archive can afford, at a few hundredths of the work of filling its gaps."""
    return 0 if region else round(np.count_nonzero(~seen) / 2500)


def scored_run(sites: int) -> int:
    """The steps of one of those patches."""
    return round(6 * _narrowness(sites))


def _narrowness(sites: int) -> float:
    """How many times longer than usual a patch can be, since it holds so few sites."""
    return max(1, 16 / sites)


def lone_effort(own_share: float, in_time: bool) -> float:
    """The share of the effort for the last tuning of lone signals.

    The gaps of an archive with times are filled by the kernel in time, which starts from this one.
    """
    return 1 - own_share * (0.7 if in_time else 0.3)


def series_effort(count: int, sites: int, own_share: float, has_cycles: bool) -> float:
    """The share for tuning in time: more with gaps, in a long series, or about another mean."""
    return 0.12 + 0.3 * own_share + 0.15 * has_cycles + 0.5 * count / (count + 100 * sites)


def windows(count: int, sites: int) -> list[int]:
    """The windows worth a trial in a series of `count` steps.

    A window of one is not among them. It costs as much as one of two and is as good on average,
    so a trial between them would only let chance decide.
    """
    longest = min(max(2, count / 10), 24 * _narrowness(sites))
    fitting = [window for window in (2, 6, 24, 64, 150) if window <= longest]
    return fitting[-1 - round(3 / _narrowness(sites)) :]  # on few sites, short ones save nothing


def in_series(sites: int, window: int, region: bool) -> Neighbourhood:
    """The neighbourhood for a window: the longer it is in time, the narrower in space.

    A `region` is part of a large grid, so it takes the wide tiles of one.
    """
    sites = 2**20 if region else sites
    length = np.log2(max(window, 2) / 2)  # 0 for short windows, and 3.6 for one of 24 steps
    tile = round(160 * (1 + 0.6 * sites / (sites + 2**18)) / (1 + length * 0.7))
    run = round(np.clip(window / 2, 1, 6 * _narrowness(sites)))
    budget = 56 + 35 * length  # observations on either side
    others = min(sites, max(20, round(budget / window)))
    own = max(round(140 / run), round(1.2 * min(tile, 48)))
    steps = max(1, round(budget / others))
    spare = own * run // steps
    # A series has far more patches than its signals alone, so single precision pays on fewer sites.
    return Neighbourhood(tile, own, 0, window, steps, others, run, spare, single=2**8)


def series_probe(count: int, sites: int, window: int | None) -> Neighbourhood:
    """A smaller neighbourhood on which to tune in time, longer the longer the series is."""
    window = window or round(np.clip(count / 50, 2, 8 * _narrowness(sites)))
    run = min(round(3 * _narrowness(sites)), (window + 1) // 2)
    others = min(sites, max(16, 50 // window))
    return Neighbourhood(48, 100 // run + 10, 0, window, max(2, 80 // others), others, run)


def dynamic_tile(count: int, missing: float) -> int:
    """How many sites share an autoregression: the more, the more steps and the fewer gaps."""
    return int(np.clip(min(count / 10, 40 / (missing + 0.01)), 48, 160))


def lag_order(count: int, sites: int) -> int:
    """On how many steps an autoregression looks back: on many, if the sites are few.

    Its ridge can afford a coefficient for every few steps, so a short series still sees a season.
    """
    return max(2, min(100, count // 8) // sites)


def early_rounds(sites: int) -> int:
    """The rounds of EM before an autoregression is tried. With few sites a gap is guessed badly."""
    return min(3, 24 // sites)


def price_of_dynamics(tiles: int, other_share: float) -> float:
    """The share of the error that an autoregression must save, alone or in a blend.

    It is tried in one tile, which says little of many. Those also cost much, and more in a blend.
    """
    if other_share == 1:
        return 0.0
    return float(0.01 * (np.sqrt(tiles) - 1) + 0.005 * tiles * (other_share > 0))


def doubt_of_share(sites: int, other_share: float) -> float:
    """The share of the error that held-out cells must save to move a blend toward the kernel.

    On one series the autoregression is mostly the better, and the few gaps that can be held out
    often say otherwise by chance. More sites bring more gaps, and they also give the kernel
    neighbours, so the presumption fades for both reasons.
    """
    return 0.2 / sites**2 * (other_share - 0.1) ** 2


def compared_steps(sites: int) -> int:
    """On how many steps an autoregression of so many sites is tried."""
    return round(3000 * max(1, 32 / sites))


def folded_turns(held: int, period: float, sites: int) -> int:
    """On how many others each of the `held` turns of a cycle is regressed, or zero if too few.

    The other sites tell what a turn is like, so they and its cells must outnumber the regressors.
    A block of a lazy fill is read with four times as many turns around it.
    """
    cells = period * sites
    turns = int(min(32, held - 1, sites, cells / 8, 2**20 / cells))
    return turns if turns >= 6 else 0


def response_centres(count: int, responding: int) -> int:
    """On how many centres the response to drivers is learned, or none if too few can be afforded.

    Each of the `responding` sites has a regression of its own, whose work is their square.
    """
    centres = int(min(count / 3, 600 / np.sqrt(1 + (responding - 1) / 2)))
    return centres if centres >= 60 else 0


RESPONSE_STEPS = 30_000  # the most that the response is learned from


def driver_memory(periods: list[float]) -> int:
    """Over how many steps a driver's recent mean is taken: a turn of the shortest cycle."""
    return int(np.clip(round(min(periods, default=7)), 2, 150))


def drift_stretches(count: int) -> int:
    """Into how many stretches to cut the steps. Held-out gaps are up to about as long as one."""
    return min(60, count // 4)


def drift_peers(readings: int) -> int:
    """On how many peers a site with so many `readings` is regressed, to see how it drifts."""
    return int(np.clip(readings // 10, 1, 12))


def correction_cells(count: int, seen: int) -> tuple[int, ...]:
    """How many examples a correction learns from, in a pilot and in all. Too few show no gain.

    A reading teaches something new in each gap that hides it, so it can serve several times.
    """
    most = min(100_000, 60 * count)
    pilot = min(most, 2 * seen) // 5
    return (pilot, min(most, 6 * seen)) if pilot >= 1000 else ()


def reach(sites: int) -> int:
    """How many steps on either side a correction looks at."""
    return int(np.clip(2**17 // sites, 4, 500))


def tries_autoregression(count: int, sites: int) -> bool:
    """Whether there are steps enough that an autoregression could win."""
    return count >= 30 + 2 * min(sites, 48)


def time_helps(ratio: float, count: int, own_share: float) -> bool:
    """Whether to use time, given the `ratio` of the expected errors with and without it.

    Time can double the cost of filling, so it must gain 3%. Less is asked of a short series, whose
    test is noisy. In an archive's own gaps it need only not lose: most of its gain comes in the
    few steps that are nearly empty, which trials seldom meet.
    """
    return ratio < 0.97 + 2.5 / count + 0.04 * own_share
