"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import socket

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, Event, LocalCluster
from fields import fields, hide
from regional_archive import regional_sizes

import corrkernel as ck
from corrkernel._run import cluster as cluster_flag
from corrkernel._run import passes, spread


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    quiet = {"scheduler_kwargs": {"dashboard": False}, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options, **quiet) as cluster:
        yield cluster


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def close(found, wanted):
    xr.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)


def test_the_active_client_does_the_work(cluster, archive, model, expected):
    with Client(cluster) as client:
        held = archive.chunk(time=5).persist()
        before = tasks_done(client)
        result = model.reconstruct(held)
        mean, std = dask.compute(result.mean, result.std)
        assert tasks_done(client) >= before + 18
        paper = ck.fit(held, kernel="correlation", gamma=0.1)
        code = model.encode(held[:5], 0.5)
    close(mean, expected.mean)
    close(std, expected.std)
    local = ck.fit(archive, kernel="correlation", gamma=0.1)
    np.testing.assert_allclose(paper.eigenvalues, local.eigenvalues)
    np.testing.assert_allclose(model.decode(code), archive[:5], atol=0.5)


def test_a_worker_killed_midway_changes_nothing(cluster, run, expected, monkeypatch):
    killed, deliver = [], passes.deliver

    def with_a_death(work, job, count, sink, *rest):
        def first_kill(block):
            if not killed:
                busy = {worker: len(keys) for worker, keys in client.processing().items()}
                assert sum(busy.values()) > 0
                killed.append(pids[max(busy, key=busy.get)])
                os.kill(killed[0], signal.SIGKILL)
            sink(block)

        deliver(work, job, count, first_kill, *rest)

    monkeypatch.setattr(passes, "deliver", with_a_death)
    with Client(cluster, set_as_default=False) as client:
        pids = client.run(os.getpid)
        run(f"fill sst.nc --model model.nc -o out.nc --scheduler {cluster.scheduler_address}")
        assert len(pids) == 2 and killed[0] not in client.run(os.getpid).values()
    output = xr.load_dataset("out.nc")
    close(output.sst, expected.mean)
    close(output.sst_std, expected.std)


def test_what_a_cluster_cannot_do_is_explained(cluster, run, archive):
    flags = f"--model model.nc --scheduler {cluster.scheduler_address}"
    np.save("plain.npy", archive)
    archive.fillna(np.inf).to_netcdf("bad.nc")
    assert "NetCDF or Zarr input" in run(f"fill plain.npy -o out.nc {flags}", 1).stderr
    assert ".nc or .zarr" in run(f"fill sst.nc -o out.npz {flags}", 1).stderr
    assert "infinite" in run(f"fill bad.nc -o out.nc {flags}", 1).stderr


def test_an_address_where_no_scheduler_listens(run, monkeypatch):
    monkeypatch.setattr(cluster_flag, "_PATIENCE", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        assert "No Dask scheduler" in run(f"fit sst.nc -o m.nc --scheduler {address}", 1).stderr


@pytest.mark.usefixtures("in_regions")
def test_regions_on_a_cluster_that_loses_a_worker(cluster, run, large, regional_fill, monkeypatch):
    large[1].to_netcdf("large.nc")
    submit, sent = spread._submit, []

    def with_a_death(client, task):
        sent.append(submit(client, task))
        if len(sent) == 4:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        return sent[-1]

    monkeypatch.setattr(spread, "_submit", with_a_death)
    run(f"fill large.nc -o out.nc --correction none --scheduler {cluster.scheduler_address}")
    assert len(sent) == 8
    close(xr.load_dataset("out.nc").sst_std, regional_fill.std)
    with Client(cluster):  # the blocks of a lazy result go to the workers, with their regions
        close(regional_fill.model.reconstruct(large[1].chunk()).mean.compute(), regional_fill.mean)
    assert len(sent) == 8


def test_regions_that_started_on_the_wrong_transform_are_learned_again(cluster):
    given = hide(np.exp(1.2 * fields(18, (10, 24))), 0.2)
    with regional_sizes(120):
        local = ck.fill(given)
        with Client(cluster):
            model = ck.fit(given)
    assert model.transform == "log"
    np.testing.assert_allclose(model.reconstruct(given).mean, local.mean, rtol=1e-4)


def test_tasks_that_take_every_worker_can_still_read_for_a_model_of_regions(
    cluster, large, regional_fill
):
    model, given = regional_fill.model, large[1].chunk()

    def shares(number):
        Event(f"started {number}").set()
        Event(f"started {1 - number}").wait(60)
        return model.reconstruct(given).eofs(2)["explained_variance_ratio"].to_numpy()

    expected = regional_fill.eofs(2)["explained_variance_ratio"]
    with Client(cluster) as client:
        client.wait_for_workers(2)
        workers = enumerate(client.nthreads())
        for task in [client.submit(shares, number, workers=[own]) for number, own in workers]:
            np.testing.assert_allclose(task.result(timeout=120), expected, rtol=1e-3)
