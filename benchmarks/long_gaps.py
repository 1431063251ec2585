"""Stations that open late, close early or are out for a long time."""

import numpy as np
import pandas as pd
from _common import labelled, publish, start
from sklearn.linear_model import RidgeCV

import corrkernel as ck

LEVELS = 0.5, 0.8, 0.95
PEERS = 15
DRAWS = 30


def networks(tasks):
    """Each network's name and its readings, cut down to a size that takes seconds."""
    from field_tasks import FIELD_TASKS

    for name, steps in ("colorado_tmax", 600), ("beijing_pm25", 3000):
        task = tasks.gappy_archive(name)
        data = labelled(task.given, task.coords)[-steps:]
        yield name, data[:, data.notnull().mean("time") > 0.7]
    yield "hangzhou", FIELD_TASKS["hangzhou_days_30"]().given["flow"][:, ::2]


def lost(shape, where, seed):
    """One long run at each of a third of the stations."""
    rng, (steps, stations) = np.random.default_rng(seed), shape
    cells = np.zeros(shape, bool)
    for station in rng.permutation(stations)[: stations // 3]:
        length = int(steps * rng.uniform(0.15, 0.45))
        middle = rng.integers(steps // 10, steps - length - steps // 10)
        first = middle if where == "middle" else rng.choice([0, steps - length])
        cells[first : first + length, station] = True
    return cells


def regression(values):
    """Each station from its peers, in four rounds, with its departures fading into the gaps."""
    seen, steps = np.isfinite(values), np.arange(len(values))
    level, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    scaled = (values - level) / spread
    filled = np.where(seen, scaled, pd.DataFrame(scaled).mean(axis=1).fillna(0).to_numpy()[:, None])
    for station in np.tile(np.arange(values.shape[1]), 4):
        likeness, known = np.abs(filled[:, station] @ filled), steps[seen[:, station]]
        likeness[station] = -1
        peers = filled[:, np.argsort(-likeness)[:PEERS]]
        ridge = RidgeCV(len(known) * np.array([0.001, 0.003, 0.01, 0.1]))
        fitted = ridge.fit(peers[known], scaled[known, station]).predict(peers)
        departures = scaled[:, station] - fitted
        nearest = known[np.clip(known.searchsorted(steps)[:, None] + [-1, 0], 0, len(known) - 1)]
        fading = max(0, pd.Series(departures).autocorr()) ** np.abs(nearest.T - steps).min(axis=0)
        filled[:, station] = fitted + fading * np.interp(steps, known, departures[known])
    return level + spread * filled


def scores(data, where, seed):
    """Our RMSE, that of the regression, and the coverage of each of the `LEVELS` and of totals."""
    cells = lost(data.shape, where, seed)
    given, truth = data.where(~cells), data.to_numpy()
    cells &= np.isfinite(truth)
    result = ck.fill(given)
    fills = result.mean.to_numpy(), regression(given.to_numpy())
    errors = [np.sqrt(np.mean((fill - truth)[cells] ** 2)) for fill in fills]
    limits = map(result.interval, LEVELS)
    shares = [((low <= data) & (data <= up)).to_numpy()[cells].mean() for low, up in limits]
    totals = np.sum(result.sample(DRAWS, seed=0).to_numpy() - truth, axis=1, where=cells)
    totals = totals[:, cells.any(axis=0)]
    return *errors, *shares, np.mean(np.abs(totals.mean(axis=0)) <= 1.96 * totals.std(axis=0))


if __name__ == "__main__":
    rows = []
    for name, data in networks(start(__doc__)[0]):
        for where in "end", "middle":
            ours, theirs, *covered = np.mean([scores(data, where, seed) for seed in range(2)], 0)
            rows.append(
                [name, where, f"{ours:.4g}", f"{theirs:.4g}", *map("{:.1%}".format, covered)]
            )
    publish("long-gaps", ["Data", "Gap", "RMSE", "Regression", "50%", "80%", "95%", "Totals"], rows)
