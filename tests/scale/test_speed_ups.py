"""What makes large fills fast must not change their answers."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import corrkernel as ck
from corrkernel._base.arrays import cells_of
from corrkernel._base.parallel import serial, single_blas, thread_count, thread_map
from corrkernel._learn import policy
from corrkernel._prior.mean import Mean
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters, Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._run import spread
from corrkernel._solve import local
from corrkernel._solve.patches import Neighbourhood
from corrkernel._solve.predictor import LocalisedPredictor
from corrkernel._solve.task import Task
from corrkernel._solve.tiling import Space, walk

GRID = np.indices((20, 20)).reshape(2, -1).T.astype(float)


@pytest.mark.parametrize("unit", [1.0, 1e-25, 1e25])
def test_single_precision_agrees_with_double_in_any_units(monkeypatch, unit):
    rng = np.random.default_rng(0)
    spectrum = Spectrum.from_factor(unit * rng.normal(size=(400, 6)))
    sites = replace(Sites.in_order(GRID + 6000, np.arange(2)), variance=spectrum.variance.mean())
    neighbourhood = Neighbourhood(64, 60, 0, 1, 1, 30)
    predictor = LocalisedPredictor(sites, KernelParameters.first_guess(sites), neighbourhood)
    seen = rng.random((3, 400)) < 0.6
    task = Task(rng.normal(size=(3, 6)) @ spectrum.kernel().factor.T, seen, ~seen, np.arange(3.0))
    moments = Moments(Mean(np.zeros(400)), spectrum)
    double = predictor.estimate(moments, task)
    predictor = replace(predictor, neighbourhood=replace(neighbourhood, single=400))
    estimate = partial(predictor.estimate, moments, task)
    single = estimate()
    assert 0 < np.abs((single.mean - double.mean) / np.sqrt(double.variance)).max() < 2e-3
    np.testing.assert_allclose(single.variance, double.variance, rtol=2e-3)
    monkeypatch.setattr(local, "_SINGLE_NOISE", 1.0)  # more than any reading here has
    np.testing.assert_array_equal(estimate().mean, double.mean)


def test_the_rim_of_a_cloud_is_the_cloud_and_the_cells_beside_it():
    cloud = (np.abs(GRID - 10) <= 2).all(axis=1)
    steps = np.abs(GRID[:, None] - GRID[cloud]).sum(axis=2).min(axis=1)
    np.testing.assert_array_equal(Space(GRID, walk(GRID)).rim(cloud), steps <= 1)


def test_tasks_run_side_by_side_and_come_back_in_order(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    pair = threading.Barrier(2, timeout=60)

    def task(number):
        pair.wait()
        return bytes([number])

    results = spread.spread((partial(task, number) for number in range(6)), cells=1)
    assert b"".join(results) == bytes(range(6))


@pytest.mark.parametrize(
    ("count", "pilot", "alone"),
    [(4, False, []), (5, False, [4]), (4, True, [0, 3]), (5, True, [0])],
)
def test_a_task_that_would_run_alone_gets_every_core(monkeypatch, count, pilot, alone):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    cores = spread.spread([lambda: bytes([thread_count()])] * count, cells=1, pilot=pilot)
    assert list(b"".join(cores)) == [2 if number in alone else 1 for number in range(count)]


def test_work_that_is_kept_on_one_core_stays_there(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with serial(when=False):
        assert thread_count() == 2
        with serial(), serial(when=False):
            assert thread_count() == 1
        assert thread_count() == 2


def test_a_small_archive_is_filled_alike_on_one_core_and_on_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    rng = np.random.default_rng(0)
    archive = rng.normal(size=(60, 20)).cumsum(axis=1)
    archive[rng.random(archive.shape) < 0.2] = np.nan
    assert policy.too_small_for_threads(20, 0)
    alone = ck.fill(archive)
    monkeypatch.setattr(policy, "too_small_for_threads", lambda sites, window: False)
    threaded = ck.fill(archive)
    np.testing.assert_array_equal(alone.mean, threaded.mean)
    np.testing.assert_array_equal(alone.std, threaded.std)


def test_off_a_cluster_nothing_starts_before_the_pilot_is_back(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    started = []
    results = spread.spread([lambda: started.append(1) or b""] * 5, cells=1, pilot=True)
    next(results)
    results.close()
    assert len(started) == 1


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (7, 5)])
def test_the_cells_of_a_mask_are_numpys_in_either_layout(shape):
    mask = np.random.default_rng(0).random(shape) < 0.7
    for each in mask, mask.T:
        np.testing.assert_array_equal(cells_of(each), np.nonzero(each))


def test_no_work_goes_on_after_a_map_has_failed(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    running, pair = set(), threading.Barrier(2, timeout=60)

    def work(number):
        if number < 2:
            pair.wait()
        if not number:
            raise KeyError(number)
        running.add(number)
        time.sleep(0.1)
        running.remove(number)

    with pytest.raises(KeyError):
        list(thread_map(work, range(20)))
    assert not running


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_maps_on_threads_of_its_own(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")

    def work():
        assert list(thread_map(abs, range(-9, 0))) == list(range(9, 0, -1))

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_any_thread_can_hold_blas_to_one_core_and_any_other_can_free_it():
    def limits():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    before = limits()
    with single_blas:  # this thread has had control, and lives on
        assert limits() == {1}
    with ThreadPoolExecutor(1) as other:
        other.submit(single_blas.__enter__).result()
        held = limits()
        single_blas.__exit__()
        assert (held, limits()) == ({1}, before)
