"""Find an archive's trend and cycles, and fit them together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from corrkernel._archive.times import DAY
from corrkernel._base.arrays import Floats
from corrkernel._learn import local_time, policy
from corrkernel._learn.local_time import LocalTime
from corrkernel._learn.part_regression import PartRegression, is_lone_wave
from corrkernel._prior.mean import Cycle, Mean, Part, Trend
from corrkernel._prior.moments import Moments
from corrkernel._prior.spectrum import Spectrum

SHORTEST_PERIOD = 1.99  # two steps, less the rounding of times
# The principal lunar, the larger elliptic and the lunar diurnal tide, in seconds.
TIDES = (44714.16, 45570.05, 92949.63)
_HARMONICS = {"year": 12, "day": 72, "week": 28, "tide": 3}  # the most that a shape can use
_OTHER_HARMONICS = 12
_NO_WAVE = ("week", "weekend", "seasonal day", "tide")
_PEAK = 40.0  # times its surroundings, that a peak of the periodogram must stand
_MOST_UNNAMED = 4  # cycles that such peaks may add
_MOST_PASSES = 8  # of backfitting
_SETTLED = 0.99  # a pass that leaves this share of the variance is the last
_USUAL = 0.85  # the share of the signals that count in full when a part is fitted again


class Clock(NamedTuple):
    """What is known of an archive's times."""

    step: float  # the usual interval, in the units of the times
    origin: float  # the first time
    year: float | None  # its length in seconds, or None if the times are not dates
    periods: tuple[float, ...] | None  # of the cycles that the user stated, in steps


class _Backfitting:
    """Parts that are fitted in turn, each to what the others leave of the scores.

    Parts overlap, as the weekend's day does with every day. One pass would credit the first with
    what belongs to a later one, and leave the difference for a false cycle to explain.
    """

    def __init__(self, scores: Floats, times: Floats, choosing: bool) -> None:
        self.rest, self.weights = scores, dict[Part, Floats]()
        self._times, self._choosing = times, choosing
        self._regressions = dict[Part, PartRegression]()

    def fit(self, part: Part) -> bool:
        """Fit a part, or fit it again, and say whether it is kept. In a choice it must gain."""
        regression = self._regressions.pop(part, None) or PartRegression(part, self._times)
        target = self.rest
        if part in self.weights:
            own = regression.functions @ self.weights.pop(part)
            target, self.rest = own + _winsorised(self.rest), own + self.rest
        found = regression.fit(target)
        if self._choosing and found.gain <= policy.least_gain(found.standard_error):
            return False
        self.weights[part], self._regressions[part] = found.weights, regression
        self.rest = self.rest - regression.functions @ found.weights
        return True

    def settle(self) -> None:
        """Fit all the parts again until that explains little more."""
        for _ in range(_MOST_PASSES if len(self.weights) > 1 else 0):
            before = self.rest.var(axis=0).sum()
            for part in list(self.weights):
                self.fit(part)
            if self.rest.var(axis=0).sum() >= _SETTLED * before:
                break


def _winsorised(residuals: Floats) -> Floats:
    """With the largest signals cut down to size, so that a holiday does not shape its weekday."""
    residuals = residuals - residuals.mean(axis=0)
    sizes = np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-300
    return np.asarray(residuals * np.minimum(1, np.quantile(sizes, _USUAL) / sizes))


def choose_parts(scores: Floats, times: Floats, clock: Clock) -> tuple[Part, ...]:
    """The parts that predict the `scores` (signals, rank) at `times`, which are in steps."""
    if clock.periods == () or not scores.size or not times[-1] > 0:
        return ()
    local = LocalTime.as_stamped(clock.origin, clock.step)
    if clock.year and SHORTEST_PERIOD * clock.step <= DAY:
        local = local_time.likeliest(scores, times, clock.origin, clock.step)
    parts, rest = _chosen(scores, times, clock, local._replace(summer=None))
    if not local.summer:
        return parts
    # A day that only changes with the seasons can look like summer time in a plain table.
    shifted, left = _chosen(scores, times, clock, local)
    errors = ((local_time.within_days(x, times, clock.step) ** 2).sum(axis=1) for x in (rest, left))
    return shifted if local_time.gains(*errors) else parts


def _chosen(
    scores: Floats, times: Floats, clock: Clock, local: LocalTime
) -> tuple[tuple[Part, ...], Floats]:
    """The parts that are worth keeping in this `local` time, and what they leave of the scores."""
    span = float(times[-1])
    # The week comes last, since its harmonics could stand in for a day that the tides still hide.
    named = sorted(_named(clock, span, local), key=lambda cycle: cycle.name == "week")
    candidates = list(dict.fromkeys([*_slow_parts(scores, times, named), *named, Trend(span)]))
    mean, waiting = _Backfitting(scores, times, choosing=True), candidates.copy()
    # A strong part hides weaker ones, so each that is kept gives those before it another chance.
    while kept := next(filter(mean.fit, waiting), None):
        waiting.remove(kept)
        mean.settle()
    for _ in range(_MOST_UNNAMED if clock.periods is None else 0):
        if not (period := _strongest_period(mean.rest, times)):
            break
        candidates.append(_cycle(f"{period:.4g} steps", period))
        if not mean.fit(candidates[-1]):
            break
        mean.settle()
    chosen = set(mean.weights)
    # Saturday may differ from Sunday at a few sites, which the first fill is too rough to show.
    if any(cycle.name == "weekend" and cycle in chosen for cycle in named):
        chosen |= {cycle for cycle in named if cycle.name == "week"}
    return tuple(part for part in dict.fromkeys(candidates) if part in chosen), mean.rest


def _slow_parts(scores: Floats, times: Floats, named: list[Cycle]) -> list[Part]:
    """The first harmonics of the cycles that the archive holds about once, with their rival.

    One year does not show the shape of a year, but a single wave predicts each season from the
    others. It resembles the trend, and whichever came first would take the credit, so the better
    one does. A week has no such wave, and one tide cannot be told from the day.
    """
    waves = [cycle._replace(harmonics=1) for cycle in named if cycle.name not in _NO_WAVE]
    parts: list[Part] = [wave for wave in waves if is_lone_wave(wave, times)]
    if not parts:
        return []
    parts.append(Trend(float(times[-1])))
    return sorted(parts, key=lambda part: -PartRegression(part, times).fit(scores).gain)


def with_parts(
    moments: Moments, scores: Floats, times: Floats, parts: Sequence[Part]
) -> tuple[Moments, Floats]:
    """The moments about a mean that has these `parts`, and the signals' scores under them."""
    fitted = _Backfitting(scores, times, choosing=False)
    for part in parts:
        fitted.fit(part)
    fitted.settle()
    scores, weights = fitted.rest, [fitted.weights[part] for part in parts]
    shift, loadings = scores.mean(axis=0), moments.spectrum.basis @ np.vstack(weights).T
    scores = scores - shift
    rotated = Spectrum.from_covariance(scores.T @ scores / len(scores))
    cyclic = Moments(Mean(moments.mean.level, tuple(parts), loadings), moments.spectrum)
    return cyclic.expanded(Moments(Mean(shift), rotated)), scores @ rotated.basis


def calendar_periods(clock: Clock) -> list[float]:
    """The day, the week and the year in steps, where dated steps resolve them."""
    seconds = (DAY, 7 * DAY, clock.year) if clock.year and clock.periods != () else ()
    return [length / clock.step for length in seconds if length >= SHORTEST_PERIOD * clock.step]


def _named(clock: Clock, span: float, local: LocalTime) -> Iterator[Cycle]:
    """The cycles that the user stated, or else those of the calendar, if the steps resolve them."""
    known = {"year": clock.year, "day": DAY, "week": 7 * DAY} if clock.year else {}
    named = [(name, seconds / clock.step) for name, seconds in known.items() if seconds]
    named += [("tide", seconds / clock.step) for seconds in TIDES if clock.year]
    if clock.periods is not None:
        names = {round(period, 3): name for name, period in named}
        named = [(names.get(round(p, 3), f"{p:.4g} steps"), p) for p in clock.periods]
    for name, period in named:
        if period >= SHORTEST_PERIOD:
            summer = local.summer if name in ("day", "week") else None
            if name == "week" and period >= 14:  # the shape of the day differs at weekends
                day = _cycle("day", period / 7)
                yield day._replace(name="weekend", weekend=local.saturday, summer=summer)
            yield _cycle(name, period)._replace(summer=summer)
            if name == "day" and clock.year:
                yield _cycle("seasonal day", period)._replace(
                    year=clock.year / clock.step, span=span, summer=summer
                )


def _cycle(name: str, period: float) -> Cycle:
    return Cycle(name, period, min(int(period / 2 + 0.1), _HARMONICS.get(name, _OTHER_HARMONICS)))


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
