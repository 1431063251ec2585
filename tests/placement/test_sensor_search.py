"""The search's algebra, against posteriors that are computed from nothing each time."""

import itertools
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from fields import fields

import corrkernel as ck
from corrkernel._place import search
from corrkernel._place.network import Network
from corrkernel._place.rehearsal import Rehearsal


def error(kernel, weights, noise, sensors):
    sensors = list(sensors)
    inner = kernel[np.ix_(sensors, sensors)] + np.diag(noise[sensors])
    return weights @ np.diag(kernel - kernel[:, sensors] @ np.linalg.solve(inner, kernel[sensors]))


@pytest.mark.parametrize("rank", [2, 12])
def test_gains_losses_and_moves_are_those_of_the_posterior(rank):
    rng = np.random.default_rng(rank)
    factor, weights, noise = rng.normal(size=(12, rank)), rng.random(12), rng.uniform(0.01, 1, 12)
    problem = factor @ factor.T, weights, noise
    network = Network(factor @ factor.T, weights, noise)
    for site in 3, 7, 1, 7, 9:
        network.toggle(site)
    chosen, free = {1, 3, 9}, np.flatnonzero(~network.chosen)
    now = error(*problem, chosen)
    assert network.error() == pytest.approx(now)
    assert network.gains()[free] == pytest.approx(
        [now - error(*problem, {*chosen, s}) for s in free]
    )
    assert network.loss(3) == pytest.approx(error(*problem, {1, 9}) - now)
    assert network.moves(3)[free] == pytest.approx([now - error(*problem, {1, 9, s}) for s in free])


def test_the_plan_is_as_good_as_exhaustive_search():
    model = ck.fit(fields(60, (18,)), kernel="correlation", gamma=0.01)
    problem = np.asarray(model.kernel) + 0.01 * np.eye(18), np.ones(18), np.zeros(18)
    best = min(error(*problem, sites) for sites in itertools.combinations(range(18), 3))
    assert error(*problem, model.place(3).indices) <= 1.02 * best


def test_a_sample_of_the_sites_stands_for_them_all(ocean, monkeypatch):
    exact = ocean[0].place(6).expected_rmse[-1]
    monkeypatch.setattr(search, "_POOL", 90)
    assert ocean[0].place(6).expected_rmse[-1] < 1.12 * exact


def test_sensors_beyond_the_rank_still_lower_the_error():
    model = ck.fit(fields(5), kernel="correlation", gamma=0.01)
    plan = model.place(20, noise=0.5)
    assert len(set(plan.indices)) == 20
    problem = np.asarray(model.kernel) + 0.01 * np.eye(252), np.ones(252), np.full(252, 0.25)
    rival = [*plan.indices[:4], *np.random.default_rng(0).choice(252, 16, replace=False)]
    assert error(*problem, plan.indices) < 0.8 * error(*problem, rival)
    assert (np.diff(plan.expected_rmse) <= 0).all()
    bare = ck.fit(fields(5), kernel="correlation", gamma=0).place(20)
    assert len(set(bare.indices)) == 20
    assert np.isfinite(bare.rmse_if_lost).all()


def test_the_rehearsal_is_the_error_of_rebuilding_its_held_out_signals():
    fitted = ck.fit(fields(24, (20,)), kernel="correlation", rank=6, gamma=0.1)._fitted
    weights, sensors, noise = np.linspace(0, 1, 20), np.array([11, 2, 17]), np.array([0.1, 0, 0.3])
    rehearsal, basis = Rehearsal(fitted, np.arange(20), weights), fitted.spectrum.basis
    expected = np.zeros((2, 4))
    for (rest, held), count in itertools.product(rehearsal._folds, range(4)):
        factor, seen = basis @ rest.spectrum.kernel().factor, sensors[:count]
        kernel, truth = factor @ factor.T + 0.1 * np.eye(20), (held - rest.mean.level) @ basis.T
        gain = np.linalg.solve(kernel[np.ix_(seen, seen)] + np.diag(noise[:count]), kernel[seen])
        missed = np.eye(20) - np.eye(20)[:, seen] @ gain
        squares = ((truth @ missed) ** 2).mean(axis=0) + noise[:count] @ gain**2
        expected[:, count] += (
            squares @ weights,
            (squares + rehearsal._remainder @ missed**2) @ weights,
        )
    assert np.array(rehearsal.squared_errors(sensors, noise)) == pytest.approx(expected / 8)


def test_the_forecast_survives_a_calibration_that_is_far_out(ocean):
    fitted, plan = ocean[0]._fitted, ocean[0].place(6)
    for shift in -1.5, 1.5:
        calibration = fitted.alone.calibration
        wrong = replace(
            calibration, weights=calibration.weights + shift * np.eye(len(calibration.weights))[-1]
        )
        model = copy(ocean[0])
        model._fitted = replace(fitted, alone=fitted.alone._replace(calibration=wrong))
        assert model.place(6).expected_rmse == pytest.approx(plan.expected_rmse, rel=0.2)
