"""The mean's cycles, and the learned correction."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import coverage, fields, hide, rmse
from scipy.signal import lfilter

import corrkernel as ck
from corrkernel._learn.boosting import boost
from corrkernel._learn.cycles import DAY, Clock, choose_parts, with_parts
from corrkernel._prior.moments import Moments
from corrkernel._solve.forest import predict

HOURLY = Clock(3600.0, 0.0, 365.2425 * DAY, None)


def weather(count, seed):
    """Anomalies that last for hours, on six sites."""
    return fields(count, (6,), seed, memory=0.9)


def names(signals, clock):
    scores = Moments.by_svd(signals).scores(signals)
    parts = choose_parts(scores, np.arange(len(signals), dtype=float), clock)
    return [getattr(part, "name", "trend") for part in parts]


def learned_mean(signals, hours):
    moments = Moments.by_svd(signals)
    scores = moments.scores(signals)
    return with_parts(moments, scores, hours, choose_parts(scores, hours, HOURLY))[0].mean


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("period", "clock", "expected"),
    [(24, HOURLY, "day"), (12.4206, HOURLY, "tide"), (17, Clock(1.0, 0.0, None, None), "17 steps")],
)
def test_a_cycle_is_found_from_the_calendar_or_from_the_data(period, clock, expected, seed):
    wave = np.sin(2 * np.pi * np.arange(2000) / period)[:, None] * np.linspace(1, 2, 6)
    assert names(weather(2000, seed) + wave, clock)[0] == expected
    assert names(weather(2000, seed) + wave, clock._replace(periods=())) == []
    assert expected not in names(weather(2000, seed), clock)


def test_the_cycle_is_nearer_the_truth_than_a_climatology_by_site():
    hours = np.arange(24 * 12.0)
    truth = np.cos(2 * np.pi * hours / 24)[:, None] * np.linspace(1, 2, 40)
    signals = truth + np.random.default_rng(0).normal(size=truth.shape)
    mean = learned_mean(signals, hours)
    climatology = np.tile(signals.reshape(12, 24, -1).mean(axis=0), (12, 1))
    assert np.std(mean(hours) - truth) < 0.6 * np.std(climatology - truth)


def test_an_outage_of_the_whole_network_falls_back_on_the_seasons(tmp_path):
    months = pd.date_range("2001-01-01", periods=80, freq="MS")
    truth = fields(80, (6,)) + 10 * np.cos(2 * np.pi * months.month.to_numpy() / 12)[:, None]
    given = truth.copy()
    given[20:26] = given[51:58] = np.nan
    result = ck.fill(given, times=months)
    assert rmse(result.mean, truth, given) < 1.5 * fields(80, (6,)).std(axis=0).mean()
    assert coverage(result, truth, given) > 0.85
    assert rmse(ck.fill(given, times=months, cycles="none").mean, truth, given) > 2
    result.model.save(tmp_path / "model.nc")
    again = ck.load(tmp_path / "model.nc").reconstruct(given, times=months)
    np.testing.assert_allclose(again.interval(), result.interval(), atol=1e-8)


def test_trees_learn_an_interaction_and_take_gaps_in_their_features():
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((8000, 3)) < 0.1, np.nan, rng.uniform(-1, 1, (8000, 3)))
    answers = np.nan_to_num(rows[:, 0] * rows[:, 1], nan=0.5)
    trees = boost(rows[:6000], answers[:6000], np.ones(6000))
    found = sum(predict(next(trees), rows[6000:]) for _ in range(300))
    assert np.std(found - answers[6000:]) < 0.2 * answers.std()


def test_a_driver_that_acts_nonlinearly_is_learned_and_saved(tmp_path):
    rng, hours = np.random.default_rng(0), pd.date_range("2020-01-01", periods=3200, freq="h")
    driver = rng.normal(size=len(hours))
    truth = np.abs(driver) + 0.05 * rng.normal(size=len(hours))  # uncorrelated with its driver
    given = hide(truth, 0.1)
    table = pd.DataFrame({"flux": given, "driver": driver}, hours)
    result = ck.fill(table, targets=["flux"], window=2, transform="none")
    assert rmse(result.mean["flux"], truth, given) < 0.3 * truth.std()
    lower, upper = (limit["flux"].to_numpy() for limit in result.interval())
    assert np.mean(((lower < truth) & (truth < upper))[np.isnan(given)]) > 0.9
    result.model.save(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(
        ck.load(tmp_path / "model.nc").reconstruct(table).mean, result.mean
    )


def test_one_image_of_two_variables():
    truth = fields(2, (20, 24))
    given = hide(truth, 0.2)
    image = xr.Dataset({"a": (("y", "x"), given[0]), "b": (("y", "x"), 1000 * given[1])})
    assert rmse(ck.fill(image).mean["b"] / 1000, truth[1], given[1]) < 0.2 * truth[1].std()


def test_one_dated_step_is_filled_with_its_season():
    times = pd.date_range("2010-01-01", periods=108, freq="MS")
    truth = 0.3 * fields(108, (12,)) + 3 * np.sin(2 * np.pi * np.arange(108) / 12)[:, None]
    data = xr.DataArray(truth, {"time": times}, ("time", "site"))
    model = ck.fit(data[:96], correction="none")
    given = xr.full_like(data[99], np.nan)
    given[0] = truth[99, 0]
    timeless = model.reconstruct(given.drop_vars("time"))
    assert model.reconstruct(given).std.mean() < timeless.std.mean()
    assert rmse(model.reconstruct(given).mean, truth[99], given) < 0.6
    # A bare number says nothing of the season.
    np.testing.assert_allclose(model.reconstruct(given.assign_coords(time=3)).mean, timeless.mean)


def test_cycles_are_refused_where_time_stands_still():
    with pytest.raises(ValueError, match="Cycles need time"):
        ck.fit(fields(8, (5,)), times=np.zeros(8), cycles=[4])


def lasting_noise(count, seed):
    return lfilter([0.3], [1, -0.9], np.random.default_rng(seed).normal(size=(count, 1)), axis=0)


def rush_hours(hours):
    """Two sharp peaks on working days, and one broad hump at weekends. Hour 0 is a Thursday's."""
    hour, weekend = hours % 24, (hours // 24 - 2) % 7 < 2
    peaks = np.exp(-((hour - 8) ** 2)) + np.exp(-((hour - 17) ** 2))
    return np.where(weekend, 0.3 * np.exp(-(((hour - 14) / 4) ** 2)), peaks)[:, None]


@pytest.mark.parametrize("seed", range(3))
def test_the_day_and_the_weekend_leave_nothing_for_a_false_cycle(seed):
    hours = np.arange(24.0 * 7 * 30)
    truth = 30 * rush_hours(hours)
    signals = truth + lasting_noise(len(hours), seed)
    assert names(signals, HOURLY) == ["day", "weekend", "week"]
    assert np.std(learned_mean(signals, hours)(hours) - truth) < 0.03 * truth.std()


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_weekend_is_kept_when_a_year_bears_it_out(seed):
    hours = np.arange(24.0 * 365)
    assert "weekend" in names(rush_hours(hours) + lasting_noise(len(hours), seed), HOURLY)


@pytest.mark.parametrize("seed", range(3))
def test_a_season_is_found_under_a_far_larger_trend(seed):
    months, clock = np.arange(96.0)[:, None], HOURLY._replace(step=HOURLY.year / 12)
    noise = 0.2 * np.random.default_rng(seed).normal(size=months.shape)
    assert names(0.3 * months + np.sin(np.pi * months / 6) + noise, clock) == ["year", "trend"]


def test_several_periods_are_found_from_the_data():
    steps = np.arange(3000.0)[:, None]
    waves = 2 * np.sin(2 * np.pi * steps / 17) + np.sin(2 * np.pi * steps / 29)
    found = names(waves + lasting_noise(3000, 0), Clock(1.0, 0.0, None, None))
    assert found == ["17 steps", "29 steps"]


@pytest.mark.parametrize("step", [3600.0, DAY, 365.2425 * DAY / 12])
def test_weather_alone_seldom_gets_a_cycle(step):
    found = [names(lasting_noise(600, seed), HOURLY._replace(step=step)) for seed in range(40)]
    assert sum(bool(set(each) - {"trend"}) for each in found) <= 4


def growing_day(hours):
    """A daily cycle that is five times as strong in summer as in winter."""
    return ((1.5 - np.cos(2 * np.pi * hours / 8766)) * np.sin(2 * np.pi * hours / 24))[:, None]


def test_the_day_changes_with_the_seasons_and_does_so_next_year_too():
    hours = np.arange(8766.0)
    mean = learned_mean(growing_day(hours) + lasting_noise(len(hours), 0), hours)
    assert np.std(mean(hours + 8766) - growing_day(hours + 8766)) < 0.1


def test_a_season_that_the_archive_lacks_gets_the_day_of_the_nearest():
    hours = np.arange(24.0 * 120)
    mean = learned_mean(growing_day(hours) + lasting_noise(len(hours), 0), hours)
    assert mean(hours[-24:]).std() > 2 * mean(hours[:24]).std()
    np.testing.assert_allclose(mean(hours[-24:] + 24 * 100), mean(hours[-24:]), atol=0.05)
    np.testing.assert_allclose(mean(hours[:24] - 24 * 100), mean(hours[:24]), atol=0.05)


def test_a_holiday_does_not_shape_the_working_day():
    hours = np.arange(24.0 * 28)
    usual, noise = 30 * rush_hours(hours), 0.3 * lasting_noise(len(hours), 0)
    holiday = 20 * (hours // 24 == 5) * np.exp(-(((hours % 24 - 13) / 2) ** 2))
    mean = learned_mean(usual + noise + holiday[:, None], hours)
    assert np.std(mean(hours) - usual) < 0.45  # least squares leave 0.6


def test_a_holiday_is_filled_like_the_days_that_it_resembles_and_not_like_its_weekday():
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=24 * 28, freq="h")
    holiday = times.date == times[24 * 9].date()
    rests, hour = (times.day_of_week > 4) | holiday, times.hour.to_numpy()
    work = np.exp(-((hour - 8) ** 2) / 4) * ~rests
    leisure = np.exp(-((hour - 15) ** 2) / 18) * (0.3 + rests + holiday)
    noise = 0.3
    truth = np.column_stack([work, leisure]) @ rng.uniform(0, 10, (2, 30))
    truth += rng.normal(0, noise, truth.shape)
    gaps = np.repeat(rng.random((28, 30)) < 0.3, 24, axis=0)
    result = ck.fill(pd.DataFrame(np.where(gaps, np.nan, truth), times), correction="none")
    errors = (result.mean.to_numpy() - truth)[gaps & holiday[:, None]]
    assert np.sqrt(np.mean(errors**2)) < 2 * noise
