"""Notice loggers that keep one interval but clocks of their own, so that few rows join them."""

import numpy as np

from corrkernel._base.arrays import Floats, cells_of, evenly
from corrkernel._base.warning import warn

_TESTED = 200  # sites
_TOLERANCE = 0.2  # of the interval
_SOONER = 0.05  # the share of readings that may follow sooner, which rounding would merge
_ROWS = 1.5  # to an interval, from which on rounding is worth it
_FEWEST_LAGS = 50


def warn_of_staggered_times(values: Floats, times: Floats, dated: bool) -> None:
    """Warn if rounding the increasing `times`, in seconds if `dated`, would join many signals."""
    seen = np.isfinite(values[:, evenly(values.shape[1], _TESTED)])
    site, step = cells_of(seen.T)
    lags = np.diff(times[step])[np.diff(site) == 0]
    if len(lags) < _FEWEST_LAGS or not (interval := float(np.median(lags))):
        return
    regular = np.mean(np.abs(lags / interval - 1) < _TOLERANCE) > 0.5
    if not regular or np.mean(lags < (1 - _TOLERANCE) * interval) > _SOONER:
        return
    read = times[seen.any(axis=1)]
    if len(read) > _ROWS * len(np.unique(np.round((read - read[0]) / interval))):
        warn(
            f"The sites are read about every {_in_words(interval, dated)}, but at different times, "
            "so few signals show them together. Round the times to that interval, as pandas' "
            "resample does, and the estimates will be better and quicker."
        )


def _in_words(interval: float, dated: bool) -> str:
    if not dated:
        return f"{interval:.3g} units of time"
    units = ("days", 86400), ("hours", 3600), ("minutes", 60)
    name, seconds = next((unit for unit in units if interval >= 2 * unit[1]), ("seconds", 1))
    return f"{interval / seconds:.3g} {name}"
