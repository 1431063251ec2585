"""Rebuild unseen signals: coverage, speed against a dense solve, and scaling."""

import tracemalloc

import numpy as np
import scipy.linalg
from _common import publish, start, timed
from scipy.ndimage import gaussian_filter

import corrkernel as ck


def coverage(tasks):
    shares, rows = (0.02, 0.05, 0.1, 0.3, 0.5, 0.7), []
    for name in "ersst_npacific", "orl_faces":
        model = ck.fit(tasks.split(name)[0])
        for pattern in "random", "cloud":
            found = []
            for share in shares:
                task = tasks.new_signals(name, pattern, share)
                found.append(f"{task.coverage(*model.reconstruct(task.given).interval(0.95)):.1%}")
            rows.append([name, pattern, *found])
    publish("coverage", ["Model", "Pattern", *(f"{share:.0%} observed" for share in shares)], rows)


def speed(tasks):
    task = tasks.new_signals("orl_faces", "random", 0.5)
    model = ck.fit(task.archive)
    result, ours = timed(lambda: model.reconstruct(task.given).mean)
    matrix, mean = np.asarray(model.kernel), model.mean.ravel()

    def dense():
        out = task.given.reshape(len(task.given), -1).copy()
        for signal in out:
            seen = np.flatnonzero(np.isfinite(signal))
            inner = matrix[seen].take(seen, axis=1)
            factor = scipy.linalg.cho_factor(inner.T, True, overwrite_a=True, check_finite=False)
            coef = np.zeros(len(signal))
            coef[seen] = scipy.linalg.cho_solve(factor, (signal - mean)[seen], check_finite=False)
            signal[:] = mean + matrix @ coef
        return out.reshape(task.given.shape)

    exact, theirs = timed(dense)
    rows = [
        [
            "Dense Cholesky per image: kernel already formed, no error bars",
            f"{theirs:.1f}",
            "1.0",
            f"{task.rmse(exact):.3f}",
        ],
        [
            "corrkernel, with error bars",
            f"{ours:.2f}",
            f"{theirs / ours:.1f}",
            f"{task.rmse(result):.3f}",
        ],
    ]
    publish("fast-path", ["Method", "Seconds", "Speed-up", "RMSE"], rows)


def scaling(tasks):
    rows, before = [], None
    for shape in (40, 50), (125, 160), (400, 500):
        noise = np.random.default_rng(0).normal(size=(68, *shape))
        fields = gaussian_filter(noise, (0, 6, 6)) + 0.1 * gaussian_filter(noise, (0, 1.5, 1.5))
        given = np.where(tasks.observed_cells((8, *shape), "cloud", 0.5), fields[60:], np.nan)

        def job(fields=fields, given=given):
            return ck.fit(fields[:60]).reconstruct(given).std

        seconds = timed(job)[1]
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        ratios = [f"{seconds / before[0]:.1f}", f"{peak / before[1]:.1f}"] if before else ["", ""]
        rows.append([f"{np.prod(shape):,}", f"{seconds:.1f}", f"{peak:.0f}", *ratios])
        before = seconds, peak
    publish("site-scaling", ["Sites", "Seconds", "Peak MB", "Time ratio", "Memory ratio"], rows)


if __name__ == "__main__":
    tasks, parts = start(__doc__)
    warm = np.random.default_rng(0).normal(size=(8, 60, 60))
    ck.fit(warm).reconstruct(np.where(warm > 0, warm, np.nan))  # compile before any timing
    for part in coverage, speed, scaling:
        if not parts or part.__name__ in parts:
            part(tasks)
