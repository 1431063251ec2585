"""Archives with gaps, time, transforms, and the model file that keeps them all."""

import numpy as np
import pytest
from fields import coverage, fields, hide, rmse

import corrkernel as ck


def stations(count, seed):
    """Skewed readings of weather that drifts down a line of stations, one station a step."""
    rng, state = np.random.default_rng(seed), np.zeros((count, 8))
    for step in range(1, count):
        state[step] = 0.95 * np.roll(state[step - 1], 1) + 0.25 * rng.normal(size=8)
    return np.exp(state + 2)


@pytest.fixture(scope="module")
def clouded():
    truth = fields(24, (30, 40), memory=0.9)
    given = hide(truth, 0.45, clouds=True)
    given[11] = np.nan
    given[:, 20:24, 20:24] = np.nan
    truth[:, 0, 0] = given[:, 0, 0] = 1.0
    times = np.cumsum(np.random.default_rng(0).uniform(0.7, 1.3, 24))
    return truth, given, times, ck.fill(given, times=times, mask=np.ones((30, 40), bool))


@pytest.fixture(scope="module")
def network():
    truth = stations(900, 0)
    given = hide(truth, 0.3)
    return truth, given, np.arange(900), ck.fill(given, times=np.arange(900))


@pytest.mark.parametrize("case", ["clouded", "network"])
def test_own_gaps_are_filled_better_than_by_any_baseline(case, request):
    truth, given, _, result = request.getfixturevalue(case)
    validation = result.model.validation
    # Over all kinds of gap: each alone has too few for a verdict against POD's best rank.
    assert (
        validation.table["rmse"].mean() < validation.table[[*validation.baselines]].mean()
    ).all()
    assert rmse(result.mean, truth, given) < 0.5 * rmse(result.model.mean, truth, given)
    assert 0.9 < coverage(result, truth, given) < 0.985


@pytest.mark.parametrize("case", ["clouded", "network"])
def test_a_saved_model_gives_the_same_results(case, request, tmp_path):
    _, given, times, result = request.getfixturevalue(case)
    result.model.save(tmp_path / "model.nc")
    model = ck.load(tmp_path / "model.nc")
    again = model.reconstruct(given, times=times)
    np.testing.assert_allclose(again.interval(), result.interval(), atol=1e-9)
    assert (repr(model), str(model.validation)) == (
        repr(result.model),
        str(result.model.validation),
    )


@pytest.mark.parametrize("case", ["clouded", "network"])
def test_causal_results_ignore_the_future_and_order_does_not_matter(case, request):
    _, _, times, result = request.getfixturevalue(case)
    new = stations(30, 1)[-9:] if case == "network" else fields(9, (30, 40), 1, memory=0.9)
    given, times, model = hide(new, 0.4, 1, clouds=case == "clouded"), times[:9], result.model
    early, late = (model.reconstruct(given[:n], times=times[:n], causal=True) for n in (5, 9))
    np.testing.assert_allclose(early.interval(), np.array(late.interval())[:, :5], atol=1e-8)
    both = model.reconstruct(given, times=times)
    assert both.std.mean() < late.std.mean()
    errors = [rmse(result.mean, new, given) for result in (both, late, model.reconstruct(given))]
    assert errors == sorted(errors)
    np.testing.assert_allclose(
        model.reconstruct(given[::-1], times=times[::-1]).mean[::-1], both.mean
    )
    ratio = both.sample(40).std(axis=0)[np.isnan(given)] / both.std[np.isnan(given)]
    assert np.median(ratio) == pytest.approx(1, abs=0.15)


def test_an_empty_step_is_filled_from_its_neighbours(clouded):
    truth, _, _, result = clouded
    between = (truth[10] + truth[12]) / 2  # near the best there is, and made with no cloud
    assert np.std(result.mean[11] - truth[11]) < 1.3 * np.std(between - truth[11])
    assert np.std(result.mean[11] - truth[11]) < 0.75 * np.std(result.model.mean - truth[11])
    assert result.std[11].mean() > result.std[10].mean()


def test_sites_never_seen_are_kriged_with_wider_error_bars(clouded):
    truth, given, _, result = clouded
    hole = np.s_[:, 20:24, 20:24]
    assert np.std((result.mean - truth)[hole]) < 0.5 * np.std(truth[hole])
    assert np.mean(np.abs(result.mean - truth)[hole] < 2 * result.std[hole]) > 0.85
    assert np.isnan(ck.fill(given[:6], window=0).mean[hole]).all()


def test_error_bars_grow_inside_a_gap(clouded):
    given = fields(1, (30, 40), seed=3)[0]
    given[2:17, 5:20] = np.nan
    std = clouded[-1].model.reconstruct(given).std
    assert std[9, 12] > std[9, 6] > std[9, 5]
    assert std[9, 12] > 1.25 * std[9, 5]


def test_lagged_correlations_and_skew_are_learned(network):
    model, truth = network[-1].model, stations(200, 1)
    given = hide(truth, 0.3, seed=2)
    assert model.transform == "log"
    result = model.reconstruct(given, times=np.arange(200))
    assert rmse(result.mean, truth, given) < 0.45 * rmse(
        model.reconstruct(given).mean, truth, given
    )
    lower, upper = (limit[np.isnan(given)] for limit in result.interval())
    np.testing.assert_allclose(np.sqrt(lower * upper), result.mean[np.isnan(given)])
    uneven = model.reconstruct(given, times=np.sqrt(np.arange(200)) * 14)
    assert np.isfinite(uneven.mean).all()
    with pytest.raises(ValueError, match="positive"):
        model.reconstruct(given - 5)


def test_many_signals_learn_nearly_the_kernel_of_the_complete_archive():
    truth = fields(500, (5, 6))
    model = ck.fit(hide(truth, 0.4))
    expected = np.linalg.eigvalsh(np.cov(truth.reshape(500, -1).T, bias=True))[::-1]
    np.testing.assert_allclose(model.eigenvalues[:5], expected[:5], rtol=0.1)


def test_values_outside_the_mask_pass_through_and_are_not_learned():
    given, mask = hide(fields(12, (8, 9)), 0.2), np.ones((8, 9), bool)
    mask[:2] = False
    wild = np.where(mask, given, given * 50)
    plain, result = ck.fill(given, mask=mask), ck.fill(wild, mask=mask)
    np.testing.assert_array_equal(result.mean[:, :2], wild[:, :2])
    np.testing.assert_array_equal(result.mean[:, 2:], plain.mean[:, 2:])


def test_a_signal_that_is_hidden_whole_returns_to_the_model():
    given = hide(fields(40, (10, 12)), 0.6, clouds=True)
    for row in range(0, 40, 2):  # its one reading is likely to lie in a borrowed gap
        given[row] = np.nan
        given[row, row // 4, row % 12] = 0.1 * row - 2
    assert f"Model of {np.isfinite(given).any(axis=(1, 2)).sum()} signals" in repr(ck.fit(given))


def test_an_archive_under_heavy_cloud_teaches_much_of_what_the_complete_one_does():
    truth, new = fields(150, (14, 18)), fields(40, (14, 18), seed=1)
    given = hide(new, 0.8, seed=1)
    clouded, complete = (ck.fit(each) for each in (hide(truth, 0.8, clouds=True), truth))
    errors = [rmse(model.reconstruct(given).mean, new, given) for model in (clouded, complete)]
    assert errors[0] < 1.6 * errors[1]
