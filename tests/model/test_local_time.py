"""People keep local time, whatever the stamps say."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import corrkernel as ck
from corrkernel._learn.cycles import DAY, Clock, choose_parts
from corrkernel._learn.local_time import LocalTime, likeliest
from corrkernel._prior.summer_time import SummerTime

ZONES = {
    "Europe/London": "Europe",
    "America/Los_Angeles": "North America",
    "Australia/Adelaide": "Australia",
    "Pacific/Auckland": "New Zealand",
    "America/Santiago": "Chile",
}


def traffic(zone, start="2021-02-15", days=84, freq="h", seed=0):
    """Counts with two rush hours on working days, and one hump at weekends."""
    first = pd.Timestamp(start, tz="UTC")
    times = pd.date_range(first, first + pd.Timedelta(days=days), freq=freq).tz_convert(zone)

    def peak(hour, width):
        return np.exp(-(((times.hour + times.minute / 60 - hour) / width) ** 2) / 2)

    working = 700 * peak(8, 1) + 600 * peak(17, 1.5) + 250 * peak(13, 3)
    mean = 10 + np.where(times.day_of_week > 4, 300 * peak(14, 3.5), working)
    return pd.Series(np.random.default_rng(seed).poisson(mean) * 1.0, times)


def as_steps(series):
    step, origin = (series.index[1] - series.index[0]).total_seconds(), series.index[0].timestamp()
    return series.to_numpy()[:, None], np.arange(len(series), dtype=float), origin, step


@pytest.mark.parametrize("zone", ZONES)
def test_the_shift_is_that_of_the_standard_library(zone):
    origin, step = datetime(2015, 1, 1, 12, tzinfo=UTC).timestamp(), DAY
    days = np.arange(3000.0)
    days = days[(days + 3) % 7 < 5]  # zones of one rule change at different hours of a weekend
    moments = [datetime.fromtimestamp(origin + day * step, ZoneInfo(zone)) for day in days]
    if zone == "America/Santiago":  # it kept summer time all through 2015, and called it standard
        days, moments = days[400:], moments[400:]
    ahead = (SummerTime(ZONES[zone], origin, step).on_the_wall(days) - days) * step
    np.testing.assert_allclose(ahead, [each.dst().total_seconds() for each in moments], atol=1e-3)


def test_times_of_any_century_have_a_place_on_the_wall():
    times = np.array([-6e10, 0, 2.5e11])
    assert np.abs(SummerTime("Europe", 0.0, 1.0).on_the_wall(times) - times).max() <= 3600


@pytest.mark.parametrize("freq", ["15min", "h", "3h"])
@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Australia/Adelaide", "Europe/London"])
def test_the_rule_is_found_from_the_data(zone, freq):
    assert likeliest(*as_steps(traffic(zone, days=300, freq=freq))).summer.rule == ZONES[zone]


@pytest.mark.parametrize(("zone", "midnight"), [("Asia/Tokyo", -9), ("America/Phoenix", 7)])
def test_the_weekend_starts_in_the_local_night(zone, midnight):
    scores, times, origin, step = as_steps(traffic(zone))
    found = likeliest(scores, times, origin, step)
    late = found.saturday - LocalTime.as_stamped(origin, step).saturday - midnight
    assert found.summer is None and -4 <= late <= 6


def test_a_weekend_of_friday_and_saturday():
    scores, times, origin, step = as_steps(traffic("UTC"))
    origin -= DAY
    late = likeliest(scores, times, origin, step).saturday - LocalTime.as_stamped(origin, step)[0]
    assert -28 <= late <= -18


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_one_summer_tells_nothing_of_summer_time(zone):
    series = traffic(zone, start="2021-06-01")
    assert likeliest(*as_steps(series + 300 * (series.index.day_of_week > 4))).summer is None


@pytest.mark.parametrize("seed", range(5))
def test_local_stamps_and_mere_noise_keep_their_clock(seed):
    scores, times, origin, step = as_steps(traffic("UTC", seed=seed))
    for each in scores, np.random.default_rng(seed).normal(size=scores.shape):
        assert likeliest(each, times, origin, step) == LocalTime.as_stamped(origin, step)


def test_a_day_that_drifts_with_the_sun_is_not_summer_time():
    hours = np.arange(24.0 * 730)
    lead = -0.7 * np.cos(2 * np.pi * (hours / 24 - 15) / 365.25)
    noise = 0.1 * np.random.default_rng(0).normal(size=len(hours))
    scores, origin = (np.sin(2 * np.pi * (hours + lead) / 24) + noise)[:, None], 18628 * DAY
    assert likeliest(scores, hours, origin, 3600.0).summer
    parts = choose_parts(scores, hours, Clock(3600.0, origin, 365.2425 * DAY, None))
    assert [(part.name, part.summer) for part in parts] == [("day", None), ("seasonal day", None)]


@pytest.mark.parametrize("zone", ["Europe/London", "America/Los_Angeles"])
def test_a_zone_on_the_index_costs_no_accuracy(zone, tmp_path):
    truth = traffic(zone, days=70).to_frame("count")
    lost = np.repeat(np.random.default_rng(1).random(len(truth)) < 0.15, 12)[: len(truth), None]
    given = truth.mask(lost)
    aware, naive = (ck.fill(x, correction="none") for x in (given, given.tz_localize(None)))
    errors = [np.std((each.mean.values - truth.values)[lost]) for each in (aware, naive)]
    assert errors[0] < 1.1 * errors[1]
    assert f"summer time of {ZONES[zone]}" in repr(aware.model)
    assert "summer" not in repr(naive.model)
    aware.model.save(tmp_path / "model.nc")
    again = ck.load(tmp_path / "model.nc").reconstruct(given)
    np.testing.assert_allclose(again.mean, aware.mean, rtol=1e-5)
