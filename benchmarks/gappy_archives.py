"""pydineof and plain interpolation on the satellite archives' own gaps."""

import contextlib
import io
import warnings
from functools import partial

import numpy as np
import pydineof
from _common import labelled, publish, start, timed
from scipy.interpolate import griddata
from scipy.spatial import cKDTree

import corrkernel as ck


def ours(archive):
    result = ck.fill(archive)
    return result.mean, result.interval(0.95)


def dineof(archive):
    """It takes logarithms, so the data are moved well above zero and back."""
    modes = min(20, len(archive) - 7)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        filled = pydineof.run_2D(archive + 100, nev=modes, ncv=modes + 6, rec=False)
    return filled.transpose(*archive.dims).reindex_like(archive).to_numpy() - 100


def linear(known, values, wanted):
    """Linear between the observations, and the nearest one beyond them."""
    inside = griddata(known, values, wanted, "linear")
    return np.where(np.isnan(inside), griddata(known, values, wanted, "nearest"), inside)


def inverse_distance(count, power, known, values, wanted):
    distance, nearest = cKDTree(known).query(wanted, count)
    return np.average(values[nearest], axis=1, weights=distance**-power)


def interpolation_error(task):
    """The least RMSE of some ways to interpolate each signal's departure from the sites' means."""
    with warnings.catch_warnings(action="ignore"):  # of the sites that were never seen
        means = np.nan_to_num(np.nanmean(task.given, axis=0), nan=np.nanmean(task.given))
    errors = []
    for method in linear, partial(inverse_distance, 8, 2), partial(inverse_distance, 128, 3):
        anomalies = task.given - means
        for signal, truth in zip(anomalies, task.truth, strict=True):
            seen, wanted = np.isfinite(signal), np.isfinite(truth)
            if wanted.any():
                signal[wanted] = method(np.argwhere(seen), signal[seen], np.argwhere(wanted))
        errors.append(task.rmse(anomalies + means))
    return min(errors)


def main(tasks, parts):
    warm = np.random.default_rng(0).normal(size=(8, 40, 40))
    ck.fill(np.where(warm > -1, warm, np.nan), times=np.arange(8))  # compile before any timing
    rows = []
    for name in parts or ("alboran_sst", "ostia_sst"):
        task = tasks.gappy_archive(name)
        archive = labelled(task.archive, task.coords)
        runs = [(timed(ours, archive)[1], *timed(dineof, archive)) for _ in range(2)]
        seconds, filled, theirs = zip(*runs, strict=True)
        # It drops sites that are seldom seen, and is scored on the cells that it does fill.
        score = np.sqrt(np.nanmean((filled[0] - task.truth) ** 2))
        errors = f"{interpolation_error(task):.4g}", f"{score:.4g}"
        rows.append([name, *errors, f"{min(theirs):.1f}", f"{min(seconds) / min(theirs):.1f}"])
    header = [
        "Task",
        "Interpolation: RMSE",
        "pydineof: RMSE",
        "Seconds",
        "Our time over pydineof's",
    ]
    publish("gappy-archives", header, rows)


if __name__ == "__main__":
    main(*start(__doc__))
