"""pydineof and plain interpolation on the satellite archives' own gaps."""

import contextlib
import io
import warnings

import numpy as np
import pydineof
from _common import labelled, publish, start, timed
from scipy.interpolate import griddata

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


def interpolated(task):
    """Each signal alone: linear between its observations, and the nearest one beyond them."""
    out = task.given.copy()
    for signal, truth in zip(out, task.truth, strict=True):
        seen, wanted = np.isfinite(signal), np.isfinite(truth)
        if wanted.any():
            known = np.argwhere(seen), signal[seen], np.argwhere(wanted)
            linear = griddata(*known, "linear")
            signal[wanted] = np.where(np.isnan(linear), griddata(*known, "nearest"), linear)
    return out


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
        errors = f"{task.rmse(interpolated(task)):.4g}", f"{score:.4g}"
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
