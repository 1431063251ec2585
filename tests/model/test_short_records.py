"""Archives that hold a cycle about once, as the record of one year does."""

import numpy as np
import pandas as pd
import pytest
from fields import coverage, fields, rmse

import corrkernel as ck
from corrkernel._learn.cycles import DAY, Clock, choose_parts
from corrkernel._prior.moments import Moments

DAILY = Clock(DAY, 0.0, 365.2425 * DAY, None)


def seasonal(count, seed=0, period=365.2425):
    """Three sites, whose weather lasts for days and is a quarter as large as their seasons."""
    weather = fields(count, (3,), seed, memory=0.7)
    return (
        weather - 4 * weather.std(axis=0) * np.cos(2 * np.pi * np.arange(count) / period)[:, None]
    )


def names(signals, clock=DAILY):
    scores = Moments.by_svd(signals).scores(signals)
    parts = choose_parts(scores, np.arange(len(signals), dtype=float), clock)
    return [getattr(part, "name", "trend") for part in parts]


@pytest.mark.parametrize("gap", [slice(0, 60), slice(140, 230), slice(280, 365)])
def test_months_that_one_year_lacks_follow_its_seasons(gap, tmp_path):
    truth, days = seasonal(365), pd.date_range("2021", periods=365)
    given = truth.copy()
    given[gap] = np.nan
    result = ck.fill(given, times=days)
    line = pd.DataFrame(given).interpolate(limit_direction="both").to_numpy()
    assert rmse(result.mean, truth, given) < 1.25 * fields(365, (3,), memory=0.7).std(axis=0).mean()
    assert rmse(result.mean, truth, given) < 0.9 * rmse(line, truth, given)
    assert coverage(result, truth, given) > 0.85
    result.model.save(tmp_path / "model.nc")
    again = ck.load(tmp_path / "model.nc").reconstruct(given, times=days)
    np.testing.assert_allclose(again.mean, result.mean, atol=1e-8)


@pytest.mark.parametrize("count", [280, 365, 450, 700, 760])
def test_the_year_is_found_from_nine_months_on(count):
    assert set(names(seasonal(count))) == {"year"}


def test_less_than_half_a_year_is_not_carried_round_the_calendar():
    assert "year" not in names(seasonal(170))


def test_one_day_and_one_turn_of_a_stated_cycle_are_found_too():
    assert names(seasonal(288, period=288), DAILY._replace(step=300.0))[0] == "day"
    assert "280 steps" in names(seasonal(300, period=280), Clock(1.0, 0.0, None, (280.0,)))


@pytest.mark.parametrize("seed", range(4))
def test_neither_weather_nor_a_trend_passes_for_a_year(seed):
    weather = fields(365, (3,), seed, memory=0.7)
    assert names(weather) == []
    assert names(weather + np.linspace(0, 8, 365)[:, None] * weather.std(axis=0)) == ["trend"]
