"""Place sensors: the error of signals rebuilt from them, beside PySensors, and time at scale."""

import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from _common import labelled, publish, start, timed
from scipy.ndimage import gaussian_filter

import corrkernel as ck

TARGETS = {
    "cbcl_faces": {20: 21.7},
    "ersst_npacific": {10: 0.440, 30: 0.185},
    "pedestrians": {50: 25.7},
    "um_a1b": {20: 0.403},
    "ostia_sst": {20: 0.379},
}


def rmse(estimate, truth):
    return float(np.sqrt(np.nanmean((np.reshape(estimate, truth.shape) - truth) ** 2)))


def rebuilt(model, plan, test):
    """The test signals from the planned sensors alone."""
    readings = pd.DataFrame(
        {
            "signal": np.repeat(np.arange(len(test)), len(plan)),
            "index": np.tile(plan.indices, len(test)),
            "value": test.reshape(len(test), -1)[:, plan.indices].ravel(),
        }
    )
    return model.assimilate(readings)


def pysensors_best(archive, test, count):
    """The least RMSE of PySensors' set-ups on centred data, chosen on the test signals."""
    import pysensors as ps

    sea = np.isfinite(archive[0]).ravel()
    archive, test = (part.reshape(len(part), -1)[:, sea] for part in (archive, test))
    archive, test = archive - archive.mean(axis=0), test - archive.mean(axis=0)
    deviations = np.linalg.svd(archive, compute_uv=False) / np.sqrt(len(archive))
    found = []
    for modes in {min(len(archive) - 2, int(count * times)) for times in (0.5, 1, 2, 4, 10)}:
        prior, basis = deviations[:modes], ps.basis.SVD(modes, random_state=0).fit(archive)
        rest = np.sqrt((deviations[modes:] ** 2).sum() / archive.shape[1])
        noises = [times * rest for times in (0.3, 1, 3, 10)]
        optimizers = [ps.optimizers.QR(), *(ps.optimizers.TPGR(count, prior, n) for n in noises)]
        ways = [{"method": "unregularized"}, {}, *({"prior": prior, "noise": n} for n in noises)]
        for optimizer in optimizers:
            peer = ps.SSPOR(basis, optimizer, count).fit(archive, True, prefit_basis=True, seed=0)
            for way in ways:
                error = rmse(peer.predict(test[:, peer.selected_sensors], **way), test)
                kind = "least squares" if "method" in way else "regularised"
                found.append((error, f"{type(optimizer).__name__}, {modes} modes, {kind}"))
    return min(found)


def accuracy(tasks):
    rows = []
    for name, targets in TARGETS.items():
        archive, test = tasks.split(name)
        coords = tasks.new_signals(name, "random", 0.5).coords
        model = ck.fit(labelled(archive, coords))
        for count, target in targets.items():
            plan, seconds = timed(model.place, count)
            result = rebuilt(model, plan, test)
            ours, expected = rmse(result.mean.to_numpy(), test), plan.expected_rmse[-1]
            lower, upper = map(np.asarray, result.interval(0.95))
            coverage = ((lower <= test) & (test <= upper))[np.asarray(result.filled)].mean()
            with warnings.catch_warnings(action="ignore"):  # about the defaults that it takes
                theirs, setup = pysensors_best(archive, test, count)
            figures = [f"{ours:.4g}", f"{expected:.4g}", f"{expected / ours - 1:+.0%}"]
            figures += [f"{coverage:.1%}", f"{seconds:.1f}", f"{theirs:.4g}", setup]
            rows.append([f"{name}, {count}", target, *figures])
    header = ["Data, sensors", "Target", "RMSE", "Expected RMSE", "Expected against measured"]
    header += ["95% coverage", "place, s", "PySensors RMSE", "Its best set-up"]
    publish("placement", header, rows)


def large_fields():
    """An archive of 120 synthetic fields of 400 x 500 cells, and 12 more."""
    noise = np.random.default_rng(0).standard_normal((132, 400, 500), np.float32)
    fields = gaussian_filter(noise, (0, 30, 30)) + 0.05 * gaussian_filter(noise, (0, 6, 6))
    return np.split(fields.astype(float) / fields.std(), [120])


def cpu_timed(function, *args, **kwargs):
    began = time.process_time()
    return function(*args, **kwargs), time.process_time() - began


def ours_at_scale(archive, test):
    ck.fit(archive[:8, :10, :10]).place(3)  # load the compiled loops
    model, learning = cpu_timed(ck.fit, archive)
    plan, placing = cpu_timed(model.place, 100)
    error = rmse(rebuilt(model, plan, test).mean, test)
    errors = f"{error:.3f} (expected {plan.expected_rmse[-1]:.3f})"
    return ["corrkernel", learning, placing, errors]


def theirs_at_scale(archive, test):
    import pysensors as ps

    archive, test = (part.reshape(len(part), -1) for part in (archive, test))
    archive, test = archive - archive.mean(axis=0), test - archive.mean(axis=0)
    basis, learning = cpu_timed(ps.basis.SVD(100, random_state=0).fit, archive)
    peer, placing = cpu_timed(ps.SSPOR(basis, n_sensors=100).fit, archive, True, prefit_basis=True)
    ways = [{"method": "unregularized"}, {}, *({"noise": noise} for noise in (0.3, 1, 3))]
    with warnings.catch_warnings(action="ignore"):
        error = min(rmse(peer.predict(test[:, peer.selected_sensors], **w), test) for w in ways)
    return ["PySensors, QR on 100 modes", learning, placing, f"{error:.3f}"]


def with_peak(job, *data):
    name, learning, placing, error = job(*data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return [name, f"{learning:.1f}", f"{placing:.1f}", f"{peak:.2f}", error]


def scale(tasks):
    rows, data = [], large_fields()
    for job in ours_at_scale, theirs_at_scale:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # each has its own peak
            rows.append(fresh.submit(with_peak, job, *data).result())
    header = ["100 sensors, 200,000 sites", "Learning, CPU s", "Placing, CPU s", "Peak GB", "RMSE"]
    publish("placement-scale", header, rows)


if __name__ == "__main__":
    tasks, parts = start(__doc__)
    ck.fit(np.random.default_rng(0).normal(size=(8, 10, 10))).place(3)  # compile before any timing
    for part in accuracy, scale:
        if not parts or part.__name__ in parts:
            part(tasks)
