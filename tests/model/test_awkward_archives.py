"""Archives and inputs that could mislead the tuning or the error bars."""

import pickle

import numpy as np
import pandas as pd
import pytest
from fields import coverage, fields, hide, rmse

import corrkernel as ck

TRUTH = fields(20)
GIVEN = hide(TRUTH, 0.4)


@pytest.fixture(scope="module")
def own():
    return ck.fill(GIVEN)


@pytest.mark.parametrize("change", ["rounded", "more gaps"])
def test_a_signal_of_the_archive_is_left_out_even_if_it_has_changed(own, change):
    given = GIVEN.round(3) if change == "rounded" else hide(GIVEN, 0.1, seed=5)
    result = own.model.reconstruct(given)
    gaps = np.isnan(GIVEN)
    assert np.median(result.std[gaps] / own.std[gaps]) == pytest.approx(1, abs=0.1)
    assert 0.9 < coverage(result, TRUTH, given) < 0.985


@pytest.mark.parametrize("method", ["svr", "pca"])
def test_other_methods_leave_out_the_archives_own_signals_too(own, method):
    result = own.model.reconstruct(GIVEN, method=method)
    assert 0.85 < coverage(result, TRUTH, GIVEN) < 0.995


def test_copies_of_signals_do_not_flatter_the_validation():
    plain, doubled = ck.fit(TRUTH), ck.fit(np.concatenate([TRUTH, TRUTH]))
    assert doubled.validation.rmse == pytest.approx(plain.validation.rmse)
    np.testing.assert_allclose(doubled.eigenvalues, plain.eigenvalues)


@pytest.mark.parametrize("count", [20, 300])
def test_a_column_in_other_units_does_not_drown_the_rest(count):
    truth = fields(count, (30,))
    given, units = hide(truth, 0.3), np.append(1e4, np.ones(29))
    plain, mixed = ck.fill(given).mean, ck.fill(given * units).mean
    errors = [rmse(mean[:, 1:], truth[:, 1:], given[:, 1:]) for mean in (plain, mixed)]
    assert errors[1] < 1.5 * errors[0]


def test_a_wild_value_gets_a_warning():
    spiked = TRUTH.copy()
    spiked[3, 4, 5] = 500
    with pytest.warns(UserWarning, match="stand far apart"):
        ck.fit(spiked)


@pytest.mark.parametrize("times_seen", [1, 4])
def test_short_records_follow_their_neighbours_within_their_error_bars(times_seen):
    truth = fields(60)
    given, block = hide(truth, 0.3), np.s_[times_seen:, 4:10, 5:12]
    given[block] = np.nan
    result = ck.fill(given, mask=np.ones((14, 18), bool))
    errors = (result.mean - truth)[block]
    assert np.sqrt(np.mean(errors**2)) < 0.4 * truth[block].std(axis=0).mean()
    assert np.mean(np.abs(errors) < 2 * result.std[block]) > 0.9


def test_a_window_of_the_users_is_kept():
    series = hide(fields(600, (5,), memory=0.95), 0.2)
    assert ck.fit(series, times=np.arange(600), window=2).window == 2


def test_times_in_other_units_are_not_used():
    given = hide(fields(20, memory=0.9), 0.4)
    model = ck.fit(given, times=pd.date_range("2020-01-01", periods=20), window=1)
    with pytest.warns(UserWarning, match="spaced quite unlike"):
        result = model.reconstruct(given, times=np.arange(20) * 1e-6)
    np.testing.assert_array_equal(result.mean, model.reconstruct(given).mean)


@pytest.mark.parametrize("d", [0, 0.5])
def test_noise_under_the_papers_kernel_follows_a_change_of_units(d):
    given = hide(fields(4, seed=1), 0.5)
    small, large = (
        ck.fit(TRUTH * unit, kernel="correlation", d=d).reconstruct(
            given * unit, noise=0.3 * unit, denoise=True
        )
        for unit in (1, 1000)
    )
    np.testing.assert_allclose(large.interval(), 1000 * np.array(small.interval()), atol=1e-3)


def test_samples_spread_like_the_error_bars_even_without_gamma():
    given = hide(fields(4, seed=1), 0.5)
    result, gaps = ck.fit(TRUTH, kernel="correlation", gamma=0).reconstruct(given), np.isnan(given)
    ratio = result.sample(60).std(axis=0)[gaps] / result.std[gaps]
    assert np.median(ratio) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("job", ["ridge", "svr", "upsample"])
def test_results_can_be_sent_to_another_process(own, job):
    if job == "upsample":
        result = own.model.upsample(TRUTH[:2, ::2, ::2], 2, kind="sample")
    else:
        result = own.model.reconstruct(GIVEN[:2], method=job)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(result)).sample(2), result.sample(2))


@pytest.mark.parametrize("bearing", ["lat", "lon"])
def test_stations_along_a_transect_are_matched_by_name(bearing):
    table = pd.DataFrame(GIVEN.reshape(20, -1)[:, :6], columns=list("abcdef"))
    coords = pd.DataFrame({bearing: np.arange(40.0, 46)}, table.columns)
    result = ck.fill(table, coords=coords)
    assert result.mean.notna().all(axis=None)
    turned = result.model.reconstruct(table.iloc[:, ::-1]).mean
    pd.testing.assert_frame_equal(turned[table.columns], result.mean)
