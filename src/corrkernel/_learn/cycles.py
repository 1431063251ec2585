"""Find an archive's trend and cycles, and learn how much of each to believe.

A climatology taken site by site from gappy data is mostly noise. So the cycles are fitted to the
scores of the filled archive's components, which pool the sites, by ridge regressions that prefer
smooth shapes. Each component's ridge is the one that best predicts stretches of time that were
left out. A cycle that does not repeat, or is seen only once, predicts nothing and is dropped.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from corrkernel._archive.times import DAY
from corrkernel._base.arrays import Floats, Ints
from corrkernel._learn import policy
from corrkernel._prior.mean import Cycle, Mean, Trend
from corrkernel._prior.moments import Moments
from corrkernel._prior.spectrum import Spectrum

SHORTEST_PERIOD = 1.99  # two steps, less the rounding of times
# The principal lunar, the larger elliptic and the lunar diurnal tide, in seconds.
TIDES = (44714.16, 45570.05, 92949.63)
_FIRST_SATURDAY = 2 * DAY  # after the origin of times
_HARMONICS = {"year": 12, "day": 72, "week": 28, "tide": 3}  # the most that a shape can use
_OTHER_HARMONICS = 12
_FOLDS = 4
_MANY_TURNS = 12
_RIDGES = np.append(np.inf, 10.0 ** np.arange(3, -3.1, -0.5))  # per 100 signals, at harmonic 1
_PEAK = 40.0  # times its surroundings, that a peak of the periodogram must stand


class Clock(NamedTuple):
    """What is known of an archive's times."""

    step: float  # the usual interval, in the units of the times
    origin: float  # the first time
    year: float | None  # its length in seconds, or None if the times are not dates
    periods: tuple[float, ...] | None  # of the cycles that the user stated, in steps


def choose_parts(scores: Floats, times: Floats, clock: Clock) -> tuple[Cycle | Trend, ...]:
    """The parts that predict the `scores` (signals, rank) at `times`, which are in steps."""
    if clock.periods == () or not scores.size or not times[-1] > 0:
        return ()
    kept, rest = list[Cycle | Trend](), scores

    def tried(part: Cycle | Trend) -> None:
        nonlocal rest
        weights, gain = _shrunk(part, rest, times)
        # What is left of the weather by a high pass is about as fast as the cycle, and mimics it.
        turns = _turns(part, times)
        if gain > policy.least_gain(min(len(times), round(turns)) if turns else len(times)):
            kept.append(part)
            rest = rest - part.functions(times) @ weights

    for cycle in _named(clock):
        tried(cycle)
    tried(Trend(float(times[-1])))
    if clock.periods is None and (period := _strongest_period(rest, times)):
        tried(_cycle(f"{period:.4g} steps", period))
    return tuple(kept)


def with_parts(
    moments: Moments, scores: Floats, times: Floats, parts: Sequence[Cycle | Trend]
) -> tuple[Moments, Floats]:
    """The moments about a mean that has these `parts`, and the signals' scores under them."""
    weights = []
    for part in parts:
        weights.append(_shrunk(part, scores, times)[0])
        scores = scores - part.functions(times) @ weights[-1]
    basis, shift = moments.spectrum.basis, scores.mean(axis=0)
    scores = scores - shift
    mean = Mean(moments.mean.level + basis @ shift, tuple(parts), basis @ np.vstack(weights).T)
    rotated = Spectrum.from_covariance(scores.T @ scores / len(scores))
    return Moments(
        mean, Spectrum(rotated.eigenvalues, basis @ rotated.basis)
    ), scores @ rotated.basis


def calendar_periods(clock: Clock) -> list[float]:
    """The day, the week and the year in steps, where dated steps resolve them."""
    seconds = (DAY, 7 * DAY, clock.year) if clock.year and clock.periods != () else ()
    return [length / clock.step for length in seconds if length >= SHORTEST_PERIOD * clock.step]


def _named(clock: Clock) -> Iterator[Cycle]:
    """The cycles that the user stated, or else those of the calendar, if the steps resolve them."""
    known = {"year": clock.year, "day": DAY, "week": 7 * DAY} if clock.year else {}
    named = [(name, seconds / clock.step) for name, seconds in known.items() if seconds]
    named += [("tide", seconds / clock.step) for seconds in TIDES if clock.year]
    if clock.periods is not None:
        names = {round(period, 3): name for name, period in named}
        named = [(names.get(round(p, 3), f"{p:.4g} steps"), p) for p in clock.periods]
    for name, period in named:
        if period >= SHORTEST_PERIOD:
            if name == "week" and period >= 14:  # the shape of the day differs at weekends
                saturday = (_FIRST_SATURDAY - clock.origin) / clock.step
                yield _cycle("day", period / 7)._replace(name="weekend", weekend=saturday)
            yield _cycle(name, period)


def _cycle(name: str, period: float) -> Cycle:
    return Cycle(name, period, min(int(period / 2 + 0.1), _HARMONICS.get(name, _OTHER_HARMONICS)))


def _shrunk(part: Cycle | Trend, scores: Floats, times: Floats) -> tuple[Floats, float]:
    """The part's weights (functions, rank), and the share of the variance that they predict."""
    design, fold = part.functions(times), _folds(part, times)
    if turns := _turns(part, times):
        # Slower changes can dwarf a cycle, though they are no part of the error in a gap.
        design, scores = (
            _high_pass(each, times, 2 * times[-1] / turns) for each in (design, scores)
        )
    # The prior standard deviation of a harmonic falls as its number rises.
    prior = 1 / np.maximum(1, (np.arange(design.shape[1]) + 1) // 2)
    design = design * prior
    pieces = [(design[fold == k], scores[fold == k]) for k in range(_FOLDS)]
    grams, products = [x.T @ x for x, _ in pieces], [x.T @ y for x, y in pieces]
    gram, product, ridges = sum(grams), sum(products), _RIDGES * len(times) / 100
    gains = np.zeros((len(ridges), scores.shape[1]))
    for own_gram, own_product in zip(grams, products, strict=True):
        values, vectors = np.linalg.eigh(gram - own_gram)
        along, own_along = vectors.T @ (product - own_product), vectors.T @ own_product
        rotated = vectors.T @ own_gram @ vectors
        for gain, ridge in zip(gains, ridges, strict=True):
            weights = along / (values + ridge)[:, None]
            gain += (weights * (2 * own_along - rotated @ weights)).sum(axis=0)
    # Components of like rank share their evidence, or some would gain by chance.
    totals, ranks = (scores**2).sum(axis=0) + 1e-300, np.log(np.arange(1, scores.shape[1] + 1))
    best = ((gains / totals) @ (np.abs(ranks[:, None] - ranks) < 0.25)).argmax(axis=0)
    values, vectors = np.linalg.eigh(gram)
    weights = vectors @ (vectors.T @ product / (values[:, None] + ridges[best]))
    return prior[:, None] * weights, float(gains[best, np.arange(len(best))].sum() / totals.sum())


def _turns(part: Cycle | Trend, times: Floats) -> float:
    """How often a cycle repeats, if that is enough to tell it from slower changes; else zero."""
    turns = float(times[-1] / part.whole) if isinstance(part, Cycle) else 0.0
    return turns * (turns > _MANY_TURNS)


def _high_pass(series: Floats, times: Floats, width: float) -> Floats:
    """Each column less its running mean over a `width` of time."""
    first, last = np.searchsorted(times, [times - width / 2, times + width / 2])
    sums = np.cumsum(np.pad(series, ((1, 0), (0, 0))), axis=0)
    return np.asarray(series - (sums[last] - sums[first]) / (last - first)[:, None])


def _folds(part: Cycle | Trend, times: Floats) -> Ints:
    """Long stretches of whole turns, so that weather that lasts is not taken for a cycle."""
    length = times[-1] / _FOLDS * (1 + 1e-9)
    if isinstance(part, Cycle):
        length = part.whole * max(1, length // (2 * part.whole))
    return np.asarray(times // length % _FOLDS, np.intp)


def _strongest_period(scores: Floats, times: Floats) -> float | None:
    """The period of a sharp peak in the leading components' periodogram, if it turns four times."""
    slots, padding = times.round().astype(np.intp), 16
    if slots[-1] < 32 or slots[-1] > 10 * len(slots):
        return None
    series, size = np.zeros((slots[-1] + 1, min(4, scores.shape[1]))), (slots[-1] + 1) * padding
    series[slots] = scores[:, :4]
    power = (np.abs(np.fft.rfft(series * np.hanning(len(series))[:, None], size, axis=0)) ** 2).sum(
        axis=1
    )
    usual = np.repeat(median_filter(power[::padding], 31, mode="mirror"), padding)[: len(power)]
    sharp = np.where(power > _PEAK * usual, power, 0.0)
    sharp[: 4 * padding] = 0
    if not sharp.any():
        return None
    period = size / int(sharp.argmax())
    whole = round(period)  # taken if it stays in step to a twentieth of a turn
    return float(whole if abs(len(series) / period - len(series) / whole) < 0.05 else period)
