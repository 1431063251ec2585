"""The default kernel and every fast path through it, against plain dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
from fields import fields, hide
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern

from corrkernel._learn import policy
from corrkernel._learn.objective import Probe, score
from corrkernel._prior.draws import draw
from corrkernel._prior.kernel import NoisyKernel
from corrkernel._prior.memory import DECAY_LENGTHS, Lags
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KNOTS, KernelParameters, Sites
from corrkernel._solve import local
from corrkernel._solve.members import RememberingFolds
from corrkernel._solve.nearest import nearest
from corrkernel._solve.patches import Neighbourhood
from corrkernel._solve.predictor import LocalisedPredictor
from corrkernel._solve.task import Problem, Task
from corrkernel._solve.tiling import Tiling, compact_parts


def setup(shape, seed=0, jiggle=0.5, periods=()):
    moments = Moments.by_svd(fields(12, shape, seed).reshape(12, -1))
    positions = np.indices(shape).reshape(2, -1).T.astype(float, order="C")
    sites = replace(Sites.in_order(positions, np.array([0, 1])), variance=2.0)
    guess = KernelParameters.first_guess(sites).with_echoes(periods)
    noise = np.random.default_rng(seed).normal(size=len(guess.vector()))
    return moments, sites, guess.with_vector(guess.vector() + jiggle * noise)


def dense_terms(moments, sites, parameters):
    """The four terms and γ, straight from the formula."""
    spectrum, knots = moments.spectrum, np.log(KNOTS)
    ranks, basis = np.log(np.arange(1, spectrum.rank + 1)), spectrum.basis
    r = [
        basis @ np.diag(spectrum.eigenvalues * np.exp(at + np.interp(ranks, knots, by))) @ basis.T
        for at, by in zip(parameters.levels, parameters.eigenvalue_weights, strict=True)
    ]
    points = sites.positions * np.exp(parameters.anisotropy)

    def taper(which):
        length, a, b = parameters.taper_pair[which]
        orders = zip((0.5, 1.5, 2.5), (1 - a, a - b, b), strict=True)
        return sum(w * Matern(length * np.sqrt(2 * nu), nu=nu)(points) for nu, w in orders)

    floors, shares = np.exp(parameters.floors) * sites.variance, np.exp(parameters.shares)
    power = np.diag(r[2]) + floors[0]
    stationary = np.sqrt(np.outer(power, power)) * taper(1)
    wide = r[0] + np.exp(parameters.constant) * sites.variance
    terms = [wide, r[1] * taper(0), stationary, np.diag(shares[0] * power)]
    return terms, shares[1] * power + floors[1]


def dense_series(terms, parameters, times):
    lags = cdist(times[:, None], times[:, None])
    fades = [np.exp(-lags / length) for length in DECAY_LENGTHS]
    for period in parameters.periods:
        waves = sum(
            0.65 * 0.35 ** (h - 1) * np.cos(2 * np.pi * h * lags / period) for h in range(1, 40)
        )
        fades += [np.exp(-lags / (turns * period)) * waves for turns in (1.5, 12)]
    fades = np.stack(fades, axis=-1)
    return sum(np.kron(fades @ mix, k) for mix, k in zip(parameters.mixtures, terms, strict=True))


def dense_posterior(matrix, noise, values):
    seen = np.isfinite(values)
    weights = np.linalg.solve(matrix[seen][:, seen] + np.diag(noise[seen]), matrix[seen])
    return weights.T @ values[seen], matrix - matrix[:, seen] @ weights


@pytest.mark.parametrize("seed", range(4))
def test_kernel_is_its_formula_and_positive_definite(seed):
    moments, sites, parameters = parts = setup((7, 9), seed, jiggle=1.5)
    terms, nugget = dense_terms(*parts)
    expected, kernel = (
        sum(terms) + np.diag(nugget),
        NoisyKernel(*parameters.kernel(moments.spectrum, sites)),
    )
    rows, columns = np.random.default_rng(seed).integers(63, size=(2, 20))
    np.testing.assert_allclose(np.asarray(kernel), expected, atol=1e-11)
    np.testing.assert_allclose(kernel.block(rows, columns), expected[rows][:, columns], atol=1e-11)
    np.testing.assert_allclose(kernel.diagonal(), np.diag(expected))
    np.testing.assert_allclose(kernel.matvec(np.arange(63.0)), expected @ np.arange(63), atol=1e-8)
    assert np.linalg.eigvalsh(expected)[0] > 0


@pytest.mark.parametrize(
    "neighbourhood", [policy.LONE, Neighbourhood(16, 1000)], ids=["exact", "tiles"]
)
def test_solves_that_take_every_observation_equal_the_dense_one(neighbourhood):
    moments, sites, parameters = parts = setup((9, 11))
    terms, nugget = dense_terms(*parts)
    values = hide(fields(12, (9, 11), 5), 0.6).reshape(12, -1)
    values[1] = values[0] + 1  # two signals share a factorisation
    noise = np.broadcast_to(np.linspace(0, 0.3, 99), values.shape)
    task = Task(values, np.isfinite(values), np.ones(values.shape, bool), None, noise)
    found = LocalisedPredictor(sites, parameters, neighbourhood).estimate(moments, task)
    for row, signal in enumerate(values):
        mean, covariance = dense_posterior(
            sum(terms), nugget + noise[0], signal - moments.mean.level
        )
        variance = np.diag(covariance) + nugget * np.isnan(signal)
        np.testing.assert_allclose(
            found.mean.reshape(12, -1)[row], mean + moments.mean.level, atol=1e-8
        )
        np.testing.assert_allclose(found.variance.reshape(12, -1)[row], variance, atol=1e-8)


def test_patches_keep_copies_and_signals_apart_in_groups_of_any_size():
    moments, sites, parameters = parts = setup((6, 7))
    (terms, nugget), rng = dense_terms(*parts), np.random.default_rng(0)
    values, seen = rng.normal(size=(3, 6, 42)), (rng.random((3, 42)) < 0.5)[[0, 1, 0, 2, 1, 0]]
    predictor = LocalisedPredictor(sites, parameters, Neighbourhood(16, 1000))
    problem = Problem(values, seen, ~seen, np.broadcast_to(nugget, seen.shape))
    found = predictor.solve(predictor.split(moments.spectrum)[0], problem)
    for copy, row in np.ndindex(3, 6):
        given, gaps = np.where(seen[row], values[copy, row], np.nan), ~seen[row]
        expected = dense_posterior(sum(terms), nugget, given)[0]
        np.testing.assert_allclose(found.mean[copy, row, gaps], expected[gaps], atol=1e-8)


def test_a_series_is_filled_alike_whether_or_not_its_runs_share_their_lags():
    moments, sites, parameters = setup((4, 6))
    values = hide(fields(30, (4, 6), 5), 0.5).reshape(30, -1)
    values[[7, 19]] = np.nan
    predictor = LocalisedPredictor(sites, parameters, Neighbourhood(12, 20, 0, 2, 2, 10, 3, 4))
    task = Task(values, np.isfinite(values), np.isnan(values), np.arange(30.0))
    jitter = 1e-10 * np.random.default_rng(0).random(30)
    even, uneven = (
        predictor.estimate(moments, replace(task, times=task.times + by)) for by in (0, jitter)
    )
    np.testing.assert_allclose(even, uneven, atol=1e-6)


@pytest.mark.parametrize("clouds", [False, True])
def test_local_solves_are_close_to_the_dense_one_with_no_seams(clouds):
    shape = (44, 48)
    moments, sites, parameters = parts = setup(shape, jiggle=0)
    terms, nugget = dense_terms(*parts)
    values = hide(fields(1, shape, 5), 0.45, clouds=clouds).reshape(1, -1)
    gaps = np.isnan(values)
    assert (~gaps).sum() > policy.LONE.exact
    found = LocalisedPredictor(sites, parameters, policy.LONE).estimate(
        moments, Task(values, ~gaps, gaps)
    )
    mean, covariance = dense_posterior(sum(terms), nugget, values[0] - moments.mean.level)
    std = np.sqrt(np.diag(covariance) + nugget)[gaps[0]]
    miss = np.full(gaps.shape, np.nan)
    miss[gaps] = (found.mean - (mean + moments.mean.level)[gaps[0]]) / std
    assert np.sqrt(np.nanmean(miss**2)) < 0.12
    assert np.nanmax(np.abs(np.diff(miss.reshape(shape)))) < 0.3
    # A patch sees fewer observations than the dense solve, so it can only be less sure.
    least, median, high = np.quantile(np.sqrt(found.variance) / std, [0, 0.5, 0.95])
    assert 1 - 1e-9 < least <= median < 1.01
    assert high < 1.1


def test_neighbours_on_the_rims_of_clouds_leave_less_doubt_than_the_nearest():
    moments, sites, parameters = setup((44, 48), jiggle=0)
    values = hide(fields(12, (44, 48)), 0.45, clouds=True).reshape(12, -1)
    task = Task(values, np.isfinite(values), np.isnan(values))
    on_rims, nearest = (
        LocalisedPredictor(sites, parameters, each).estimate(moments, task).variance.mean()
        for each in (policy.LONE, replace(policy.LONE, rims=False))
    )
    assert on_rims < nearest


def test_the_groups_that_are_left_out_keep_each_run_of_steps_whole():
    steps = np.flatnonzero(np.random.default_rng(0).random(1300) < 0.95)
    run = policy.in_series(376, window=24, region=False).run
    groups = policy.folds(steps, 376)
    assert run > 1 and len(np.unique(groups)) >= 8
    assert not np.diff(groups)[np.diff(steps // run) == 0].any()


@pytest.mark.parametrize(("causal", "periods"), [(False, ()), (True, ()), (False, (3.5,))])
@pytest.mark.parametrize("formed_sites", [0, 1500], ids=["direct", "looked up"])
@pytest.mark.parametrize("times", [np.array([0, 1, 2.5, 3, 7, 8]), np.arange(6.0)])
def test_series_solve_equals_the_dense_one_at_any_times(
    causal, periods, formed_sites, times, monkeypatch
):
    monkeypatch.setattr(local, "_FORMED_SITES", formed_sites)
    moments, sites, parameters = parts = setup((4, 6), periods=periods)
    terms, nugget = dense_terms(*parts)
    values = hide(fields(6, (4, 6), 5), 0.5).reshape(6, -1)
    values[3] = np.nan
    gaps, matrix = np.isnan(values), dense_series(terms, parameters, times)
    predictor = LocalisedPredictor(sites, parameters, Neighbourhood(48, 64, 0, 6, 6, 40, 3))
    predictor = predictor.causal() if causal else predictor
    found = predictor.estimate(moments, Task(values, ~gaps, gaps, times))
    means, variances = np.zeros((2, 6, 24))
    for step in range(6):
        known = np.where(
            (times[:, None] > times[step]) & causal, np.nan, values - moments.mean.level
        )
        mean, covariance = dense_posterior(matrix, np.tile(nugget, 6), known.ravel())
        means[step] = mean.reshape(6, -1)[step] + moments.mean.level
        variances[step] = np.diag(covariance).reshape(6, -1)[step] + nugget
    np.testing.assert_allclose(found.mean, means[gaps], atol=1e-8)
    np.testing.assert_allclose(found.variance, variances[gaps], atol=1e-8)


@pytest.mark.parametrize("in_time", [False, True])
def test_gradient_of_the_loss_matches_finite_differences(in_time):
    moments, sites, parameters = setup((5, 6), periods=(2.5,))
    rng = np.random.default_rng(1)
    cells, times = np.arange(30), None
    if in_time:
        cells, times = np.tile(cells, 3), Lags.of(np.repeat([0.0, 3, 1], 30))
    values, units = rng.normal(size=(len(cells), 2)), np.linspace(1, 3, 8)
    noise = rng.uniform(0, 0.1, len(cells))
    probe = Probe(
        moments.spectrum, sites, cells, len(cells) - 8, values, noise, times, units, "any"
    )
    vector = parameters.vector()
    slopes = [
        np.subtract(*(score(parameters.with_vector(vector + h), probe).loss for h in (step, -step)))
        for step in 1e-5 * np.eye(len(vector))
    ]
    np.testing.assert_allclose(
        score(parameters, probe).gradient, np.array(slopes) / 2e-5, atol=1e-6
    )


def test_prior_draws_have_the_kernels_covariance_in_space_and_time():
    moments, sites, parameters = parts = setup((3, 4), periods=(4.0,))
    times, rng = np.array([0, 1, 5.0]), np.random.default_rng(0)
    expected, kernel = (
        dense_series(dense_terms(*parts)[0], parameters, times),
        parameters.kernel(moments.spectrum, sites)[0],
    )
    draws = np.array([draw(kernel, 3, times, rng).ravel() for _ in range(2500)])
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert np.abs((draws.T @ draws / len(draws) - expected) / scale).max() < 0.1


def test_error_draws_have_the_posterior_covariance():
    moments, sites, parameters = parts = setup((5, 6))
    terms, nugget = dense_terms(*parts)
    values = hide(fields(1, (5, 6)), 0.5).reshape(1, -1)
    gaps = np.isnan(values)
    predictor = LocalisedPredictor(sites, parameters, policy.LONE)
    draws = predictor.errors(
        moments.spectrum, Task(values, ~gaps, gaps), 2500, np.random.default_rng(0)
    )
    expected = (dense_posterior(sum(terms), nugget, values[0])[1] + np.diag(nugget))[gaps[0]][
        :, gaps[0]
    ]
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert np.abs((draws.T @ draws / len(draws) - expected) / scale).max() < 0.12


@pytest.mark.parametrize("count", [8, 60])
def test_leaving_signals_out_equals_learning_without_them(count):
    signals = fields(count, (5, 6)).reshape(count, -1)
    whole, rest = Moments.by_gram(signals), signals[3:]
    found = whole.expanded(whole.downdate(whole.scores(signals[:3]), count))
    assert found.spectrum.rank == min(count - 4, 30)
    np.testing.assert_allclose(found.mean.level, rest.mean(axis=0), atol=1e-10)
    np.testing.assert_allclose(
        np.asarray(found.spectrum.kernel()), np.cov(rest.T, bias=True), atol=1e-10
    )


def test_folds_that_remember_give_each_group_and_rank_its_own_moments():
    signals, group = fields(40, (5, 6)).reshape(40, -1), np.arange(40) % 4
    whole = Moments.by_gram(signals)
    folds = RememberingFolds(whole, 40, whole.scores(signals), group)
    for fold, rank in 2 * [(0, 5), (1, 5), (0, 9)]:
        rest, found = signals[group != fold], folds.without(fold, rank)
        expected = np.linalg.eigvalsh(np.cov(rest.T, bias=True))[::-1][:rank]
        np.testing.assert_allclose(found.spectrum.eigenvalues, expected)
        np.testing.assert_allclose(found.mean.level, rest.mean(axis=0), atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_tile_weights_sum_to_one_even_where_sites_coincide(seed):
    rng = np.random.default_rng(seed)
    positions = rng.normal(size=(rng.integers(1, 900), rng.integers(1, 4))).round(seed % 3)
    sites = Sites.in_order(positions, np.zeros(positions.shape[1], int))
    tiling = Tiling.build(replace(sites, ranks=rng.permutation(len(positions))), positions, 20)
    np.testing.assert_allclose(np.bincount(tiling.members, tiling.weights, len(positions)), 1)


@pytest.mark.parametrize("seed", range(6))
def test_nearest_sites_are_those_of_a_full_search(seed):
    rng = np.random.default_rng(seed)
    positions, centres = (rng.normal(size=(n, 1 + seed % 3)).round(seed // 2) for n in (700, 9))
    sites = rng.permutation(700)[: rng.integers(1, 700)]
    count = int(rng.integers(1, len(sites) + 1))
    for centre, found in zip(centres, nearest(positions, sites, centres, count), strict=True):
        apart = np.linalg.norm(positions - centre, axis=1)
        assert len(set(found) & set(sites)) == count
        np.testing.assert_allclose(np.sort(apart[found]), np.sort(apart[sites])[:count])


def test_means_do_not_depend_on_whether_variances_are_computed():
    moments, sites, parameters = setup((12, 12))
    values = hide(fields(2, (12, 12)), 0.5).reshape(2, -1)
    task, neighbourhood = Task(values, np.isfinite(values), np.isnan(values)), Neighbourhood(32, 40)
    full, lean = (
        LocalisedPredictor(sites, parameters, replace(neighbourhood, variances=variances)).estimate(
            moments, task
        )
        for variances in (True, False)
    )
    np.testing.assert_allclose(lean.mean, full.mean, atol=1e-9)


def test_blocks_wider_than_a_panel_are_the_formula():
    moments, sites, parameters = parts = setup((28, 30))
    expected, kernel = sum(dense_terms(*parts)[0]), parameters.kernel(moments.spectrum, sites)[0]
    rows = np.random.default_rng(0).permutation(840)
    np.testing.assert_allclose(kernel.block(rows, rows), expected[rows][:, rows], atol=1e-10)
    np.testing.assert_allclose(
        kernel.block(rows[:50], rows), expected[rows[:50]][:, rows], atol=1e-10
    )


def test_a_cut_through_a_row_of_a_grid_breaks_the_ties_in_order():
    """Any other order is the processor's, and a result would then depend on the machine."""
    grid = np.indices((41, 30)).reshape(2, -1).T.astype(float)
    first, second = compact_parts(grid[::-1], 2)
    rows = np.arange(41 * 30).reshape(41, 30)
    assert set(first) == {*rows[21:].ravel(), *rows[20, :15]}
    assert set(second) == {*rows[:20].ravel(), *rows[20, 15:]}


def test_the_moments_of_a_wide_archive_are_those_of_its_svd():
    signals = 5 + np.random.default_rng(0).normal(size=(9, 9000)).cumsum(axis=1)
    ours, theirs = (way(signals).spectrum for way in (Moments.by_gram, Moments.by_svd))
    np.testing.assert_allclose(ours.eigenvalues, theirs.eigenvalues)
    np.testing.assert_allclose(ours.basis, theirs.basis, atol=1e-10)
