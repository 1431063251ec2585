"""What must not move a result: a seed, one missing cell, or a few more sites."""

from unittest.mock import patch

import numpy as np
from _common import labelled, publish, start, timed

import corrkernel as ck
from corrkernel._learn import policy


def seeds(tasks):
    task, errors = tasks.gappy_archive("alboran_sst"), []
    for seed in range(5):
        with patch.object(policy, "SEED", seed):
            errors.append(task.rmse(ck.fill(labelled(task.archive, task.coords)).mean))
    row = [*(f"{error:.4f}" for error in errors), f"{max(errors) / min(errors) - 1:.1%}"]
    publish("seeds", [*(f"Seed {seed}" for seed in range(5)), "Worst over best"], [row])


def one_gap(tasks):
    rows = []
    for name in "npacific_5", "a1b_cloud", "tecator_5":
        task = tasks.new_signals(*tasks.NEW_SIGNAL_TASKS[name])
        pierced = task.archive.copy()
        pierced.flat[np.random.default_rng(0).choice(np.flatnonzero(np.isfinite(pierced)))] = np.nan
        whole, gappy = (
            task.rmse(ck.fit(a).reconstruct(task.given).mean) for a in (task.archive, pierced)
        )
        rows.append([name, f"{whole:.4g}", f"{gappy:.4g}", f"{gappy / whole - 1:+.2%}"])
    publish("one-gap", ["Task", "RMSE", "With one NaN in the archive", "Change"], rows)


def network(sites):
    """A thousand steps of weather that is smooth in space and lasts a few steps."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 1, (2, sites))
    root = np.linalg.cholesky(np.exp(-3 * np.hypot(x - x[:, None], y - y[:, None])))
    truth = rng.normal(size=(1000, sites)) @ root.T
    for step in range(1, len(truth)):
        truth[step] = 0.7 * truth[step - 1] + np.sqrt(1 - 0.7**2) * truth[step]
    return truth, np.where(rng.random(truth.shape) < 0.3, np.nan, truth), {"x": x, "y": y}


def sizes(_):
    rows, first = [], None
    for sites in 40, 40, 120, 136, 400, 640:  # the first run compiles
        truth, given, coords = network(sites)
        result, seconds = timed(ck.fill, given, times=np.arange(len(given)), coords=coords)
        first = seconds if sites == 40 else first
        error = np.sqrt(np.mean((result.mean - truth)[result.filled] ** 2))
        rows.append([sites, f"{error:.3f}", f"{seconds:.1f}", f"{seconds / first:.1f}"])
    publish("network-sizes", ["Sites", "RMSE", "Seconds", "Against 40 sites"], rows[1:])


if __name__ == "__main__":
    tasks, parts = start(__doc__)
    for part in seeds, one_gap, sizes:
        if not parts or part.__name__ in parts:
            part(tasks)
