"""Loggers that keep one interval but clocks of their own."""

import numpy as np
import pandas as pd
import pytest
from fields import fields, hide

import corrkernel as ck
from corrkernel._learn.staggered import warn_of_staggered_times


def joined(starts, intervals, missing=0.2):
    """A table of loggers that each have a start and an interval, in minutes."""
    values = hide(fields(120, (len(starts),), 0), missing)
    stamps = (
        start + interval * np.arange(120) for start, interval in zip(starts, intervals, strict=True)
    )
    columns = map(pd.Series, values.T, (pd.to_datetime(own, unit="m") for own in stamps))
    return pd.concat(columns, axis=1, sort=True)


def check(table):
    warn_of_staggered_times(
        table.to_numpy(), (table.index - table.index[0]).total_seconds().values, True
    )


@pytest.mark.filterwarnings("error")
def test_a_fill_names_the_interval_and_the_remedy_silences_it():
    table = joined([51, 53, 53, 56], [60] * 4)
    with pytest.warns(UserWarning, match="about every 60 minutes, but at different times"):
        ck.fill(table)
    ck.fill(table.resample("1h").mean())


@pytest.mark.parametrize(
    ("starts", "interval", "words"),
    [
        ([0, 0, 0, 5], 10, "10 minutes"),
        ([0, 60, 420], 1440, "24 hours"),
        ([0, 1440], 10080, "7 days"),
    ],
)
def test_any_offsets_are_noticed(starts, interval, words):
    with pytest.warns(UserWarning, match=words):
        check(joined(starts, [interval] * len(starts)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("starts", "intervals", "missing"),
    [
        ([0] * 40, [60] * 40, 0.5),
        ([0] * 40, [60] * 40, 0.95),  # sparse readings on one clock
        ([0] * 4, [60, 180, 180, 180], 0.1),  # one site is read more often
        ([0], [60], 0.6),
    ],
)
def test_sites_on_one_clock_draw_no_warning(starts, intervals, missing):
    table = joined(starts, intervals, missing)
    check(table)
    check(table.resample("10min").mean())  # empty rows between the readings
