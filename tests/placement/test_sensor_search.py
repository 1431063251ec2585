"""The search's algebra, against posteriors that are computed from nothing each time."""

import itertools

import numpy as np
import pytest
from fields import fields

import corrkernel as ck
from corrkernel._core.placement import search
from corrkernel._core.placement.network import Network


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
    model = ck.fit(fields(60, (18,)))
    problem = np.asarray(model.kernel), np.ones(18), np.zeros(18)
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
    assert (np.diff(plan.expected_rmse) < 0).all()
    bare = ck.fit(fields(5), kernel="correlation", gamma=0).place(20)
    assert len(set(bare.indices)) == 20
    assert np.isfinite(bare.rmse_if_lost).all()
