"""Fill an archive's own gaps, with pydineof beside it on the satellite fields."""

import contextlib
import io
import warnings

import numpy as np
import pydineof
from _common import labelled, publish, start, timed

import corrkernel as ck

TARGETS = {
    "alboran_sst": ("rmse", 0.355),
    "ostia_sst": ("rmse", 0.125),
    "colorado_tmax": ("rmse", 1.02),
    "beijing_pm25": ("mae", 10.4),
}


def ours(archive):
    result = ck.fill(archive)
    return result.mean, result.interval(0.95)


def dineof(archive):
    """It takes logarithms, so the data are moved well above zero and back."""
    modes = min(20, len(archive) - 7)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        filled = pydineof.run_2D(archive + 100, nev=modes, ncv=modes + 6, rec=False)
    return filled.transpose(*archive.dims).reindex_like(archive).to_numpy() - 100


def main(tasks, parts):
    warm = np.random.default_rng(0).normal(size=(8, 40, 40))
    for series in warm, warm.reshape(-1, 8):  # compile before any timing
        ck.fill(np.where(series > -1, series, np.nan), times=np.arange(len(series)), window=1)
    rows = []
    for name, (metric, target) in TARGETS.items():
        if parts and name not in parts:
            continue
        task = tasks.gappy_archive(name)
        archive, error = labelled(task.archive, task.coords), getattr(task, metric)
        satellite = archive.ndim == 3
        runs, rivals = [], []
        for _ in range(5 if satellite else 1):  # in turn, so that both meet the same load
            runs.append(timed(ours, archive))
            rivals += [timed(dineof, archive)] if satellite else []
        (mean, interval), seconds = min(runs, key=lambda run: run[1])
        row = [f"{name}, {metric.upper()}", target, f"{error(mean):.4g}"]
        row += [f"{task.coverage(*interval):.1%}", f"{seconds:.1f}", "", "", ""]
        if satellite:
            filled, theirs = min(rivals, key=lambda run: run[1])
            # It drops sites that are seldom seen, and is scored on the cells that it does fill.
            score = np.sqrt(np.nanmean((filled - task.truth) ** 2))
            row[-3:] = f"{score:.4g}", f"{theirs:.1f}", f"{seconds / theirs:.1f}"
        rows.append(row)
    header = ["Task", "Target", "Error", "Coverage", "Seconds"]
    publish("gappy-archives", [*header, "pydineof: error", "Seconds", "Time ratio"], rows)


if __name__ == "__main__":
    main(*start(__doc__))
