"""Summer time, by which people's days move an hour against times that are stamped in UTC."""

from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from corrkernel._base.arrays import Floats

# For each rule: a time zone that follows it, and that zone's standard offset in hours.
RULES = {
    "Europe": ("Europe/Berlin", 1),
    "North America": ("America/New_York", -5),
    "Australia": ("Australia/Sydney", 10),
    "New Zealand": ("Pacific/Auckland", 12),
    "Chile": ("America/Santiago", -4),
}
_KNOWN = 0.0, 7e9  # seconds since 1970, between which those standard offsets hold


class SummerTime(NamedTuple):
    """One of the `RULES`, for times in steps."""

    rule: str
    origin: float  # the time of step zero, in seconds since 1970
    step: float  # in seconds

    def on_the_wall(self, times: Floats) -> Floats:
        """The times, each an hour later if the clocks are then set forward."""
        zone, standard = RULES[self.rule]
        seconds = np.clip(self.origin + times * self.step, *_KNOWN).round().astype(np.int64)
        local = pd.DatetimeIndex(seconds.view("M8[s]"), tz="UTC").tz_convert(ZoneInfo(zone))
        ahead = local.tz_localize(None).to_numpy().view(np.int64) - seconds - 3600 * standard
        return np.asarray(times + ahead / self.step)
