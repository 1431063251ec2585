"""Seeded properties of the solution: optimality, units, gaps, batches and warm starts."""

import numpy as np
import pytest
from solver.problems import KINDS, assert_optimal, draw, make_kernel

import corrkernel as ck
from corrkernel._sparse import SparseSolver, rows, solver
from corrkernel._sparse.working import solve_working_set


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    K = make_kernel("rough", 200, rng)
    return K, draw(K, rng, 5)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("kind", KINDS)
def test_optimality_conditions_hold(kind, seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 7, 63, 64, 150, 300])
    K = make_kernel(kind, n, rng)
    y = draw(K, rng)
    epsilon, C = rng.choice([0, 0.01, 0.3]), rng.choice([0.01, 1, 100, np.inf])
    if np.inf > C:
        y += 0.1 * rng.normal(size=n)
    if rng.random() < 0.4:
        epsilon, C = epsilon * rng.uniform(0, 2, n), C * rng.uniform(0.1, 2, n)
    if rng.random() < 0.4:
        y[1:][rng.random(n - 1) < 0.3] = np.nan
    fit_intercept, tol = rng.random() < 0.5, rng.choice([1e-3, 1e-7])
    found = ck.solve_svr(K, y, epsilon, C, fit_intercept, tol)
    assert_optimal(K, y, epsilon, C, fit_intercept, found.coef, found.intercept, tol)


@pytest.mark.parametrize("kind", ["rough", "smooth"])
def test_planted_solution_is_recovered(kind):
    rng = np.random.default_rng(1)
    K = make_kernel(kind, 500, rng)
    coef = np.where(rng.random(500) < 0.04, rng.normal(size=500), 0)
    residual = np.where(coef != 0, np.sign(coef), rng.uniform(-0.9, 0.9, 500))
    found = ck.basis_pursuit(K, K @ coef + 0.1 * residual, 0.1, tol=1e-11)
    np.testing.assert_array_equal(found.coef != 0, coef != 0)
    np.testing.assert_allclose(found.coef, coef, atol=1e-6)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("unit", "gain"), [(1e-9, 1e-18), (1e30, 1e60), (1e-40, 1e40), (1, 1e-60)])
def test_results_follow_a_change_of_units(problem, unit, gain, fit_intercept):
    K, (y, *_) = problem
    plain = ck.solve_svr(K, y, 0.1, 2.0, fit_intercept)
    scaled = ck.solve_svr(gain * K, unit * y, unit * 0.1, 2.0 * unit / gain, fit_intercept)
    coef, intercept = scaled.coef * gain / unit, scaled.intercept / unit
    np.testing.assert_allclose(K @ coef + intercept, K @ plain.coef + plain.intercept, atol=1e-3)


def test_an_offset_goes_into_the_intercept(problem):
    K, (y, *_) = problem
    plain, shifted = (ck.solve_svr(K, y + b, fit_intercept=True, tol=1e-8) for b in (0, 1e6))
    np.testing.assert_allclose(shifted.coef, plain.coef, atol=1e-5)
    assert shifted.intercept - 1e6 == pytest.approx(plain.intercept, abs=1e-6)


@pytest.mark.parametrize("value", [0.0, 0.05, 273.15])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_constant_signals(problem, value, fit_intercept):
    K, y = problem[0], np.full(200, value)
    found = ck.solve_svr(K, y, fit_intercept=fit_intercept)
    assert_optimal(K, y, 0.1, np.inf, fit_intercept, found.coef, found.intercept, 1e-5)
    assert found.coef.any() == (value > 0.1 and not fit_intercept)


def test_default_tolerance_follows_each_signals_spread(problem):
    K, Y = problem
    scales = np.logspace(-6, 6, 5)[:, None]
    found = ck.solve_svr(K, Y * scales, 0.1 * scales)
    for y, scale, coef in zip(Y * scales, scales, found.coef, strict=True):
        assert_optimal(K, y, 0.1 * scale, np.inf, False, coef, 0, 1e-4 * y.std())


def test_absent_points_are_as_if_deleted(problem):
    K, Y = problem
    absent = np.random.default_rng(2).random(Y.shape) < 0.4
    found = ck.solve_svr(K, np.ma.array(Y, mask=absent), 0.1, 1.0, True, tol=1e-9)
    for y, seen, coef in zip(Y, ~absent, found.coef, strict=True):
        alone = ck.solve_svr(K[np.ix_(seen, seen)], y[seen], 0.1, 1.0, True, tol=1e-9)
        np.testing.assert_allclose(coef[seen], alone.coef, atol=1e-6)
        assert not coef[~seen].any()


def test_a_threaded_batch_equals_its_signals_alone(problem, monkeypatch):
    K, Y = problem
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    epsilon = np.linspace(0.05, 0.4, 5)
    batch = ck.solve_svr(K, Y, epsilon[:, None], fit_intercept=True)
    for row, y in enumerate(Y):
        alone = ck.solve_svr(K, y, epsilon[row], fit_intercept=True)
        np.testing.assert_array_equal(batch.coef[row], alone.coef)
        assert (batch.intercept[row], batch.gap[row]) == (alone.intercept, alone.gap)


def test_a_warm_path_equals_cold_solves(problem):
    K, Y = problem
    warm = None
    for epsilon in (0.8, 0.4, 0.2, 0.1, 0.5):
        warm = ck.solve_svr(K, Y, epsilon, fit_intercept=True, tol=1e-9, warm_start=warm)
        cold = ck.solve_svr(K, Y, epsilon, fit_intercept=True, tol=1e-9)
        np.testing.assert_allclose(warm.coef, cold.coef, atol=1e-6)


def test_a_solved_start_is_kept(problem):
    K, (y, *_) = problem
    tight = ck.solve_svr(K, y, tol=1e-10)
    np.testing.assert_array_equal(ck.solve_svr(K, y, tol=0.05, warm_start=tight).coef, tight.coef)


@pytest.mark.parametrize(("size", "C"), [(1, 0.3), (1e20, np.inf)])
def test_any_start_leads_to_the_solution(problem, size, C):
    K, (y, other, *_) = problem
    y[::7] = np.nan
    start = ck.solve_svr(K, size * (other + 5), size * 0.1)
    found = ck.solve_svr(K, y, 0.1, C, True, tol=1e-7, warm_start=start)
    assert_optimal(K, y, 0.1, C, True, found.coef, found.intercept, 1e-7)


def test_more_free_points_than_a_working_set_holds(problem, monkeypatch):
    K, (y, *_) = problem
    monkeypatch.setattr(solver, "_LARGEST_WORKING_SET", 80)
    found = ck.solve_svr(K, y, 0.01, fit_intercept=True, tol=1e-4)
    assert np.count_nonzero(found.coef) > 150
    assert_optimal(K, y, 0.01, np.inf, True, found.coef, found.intercept, 1e-4)


def test_rows_that_are_carried_over_equal_those_of_the_kernel():
    rng = np.random.default_rng(0)
    K, scratch, points = rng.normal(size=(90, 90)), rows.new_scratch(70, 8), rng.permutation(90)
    for size in (5, 9, 9, 30, 31, 70):
        swapped = rng.permutation(90)[:20]
        points[swapped] = points[swapped[::-1]]
        chosen, coef = points[:size].copy(), 1.0 * (rng.random(size) < 0.7)
        order, width = rows.sorting_order(chosen, 90), size // 8 * 8 + 8
        np.testing.assert_array_equal(order, chosen.argsort())
        lazy = rows.LazyRows(K, chosen, order, 0.5, scratch.singles, width, scratch.gathered)
        rows.carry_over(lazy, scratch.held, chosen, coef)
        assert scratch.gathered.any() == (size > 5)
        for row in range(size):
            rows.gather(lazy, row)
        expected = np.pad(0.5 * K[np.ix_(chosen, chosen)], [(0, 0), (0, width - size)])
        np.testing.assert_array_equal(scratch.singles[:size, :width], expected.astype(np.float32))


def test_fitted_values_cover_absent_points(problem):
    K, (y, *_) = problem
    y[50:] = np.nan
    outcome = SparseSolver(K).solve(y + 4, 0.1, fit_intercept=True).require()
    np.testing.assert_allclose(outcome.fitted, K @ outcome.coef + outcome.intercept)


def test_no_kind_of_input_compiles_a_loop_again(problem):
    K, Y = problem
    frozen = K.copy()
    frozen.flags.writeable = False
    for kernel in (K, frozen, np.asfortranarray(K), K.astype(np.float32), np.eye(200, dtype=int)):
        ck.solve_svr(kernel, Y.astype(int), 1, 2, fit_intercept=1, tol=1)
        SparseSolver(kernel).solve(np.broadcast_to(Y[:, 0], (200, 5))[:, 0], 0, 2, tol=1)
    assert len(solve_working_set.signatures) == 1
