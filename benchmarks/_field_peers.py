"""What users of seasonal archives run today: gradient boosting, and the flux networks' method."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor


def marginal_distribution_sampling(given):
    """After Reichstein et al. (2005): the mean flux under like weather, in ever wider windows."""
    flux, weather = given["NEE"].values, given[["Rg", "Tair", "VPD"]].to_dataframe().to_numpy()
    out, steps, day = flux.copy(), np.arange(len(flux)), 48
    attempts = [("all", 7), ("all", 14), ("light", 7), ("hour", 0), ("hour", 1), ("hour", 2)]
    attempts += [("all", days) for days in range(21, 71, 7)]
    attempts += [("light", days) for days in range(14, 71, 7)]
    attempts += [("hour", days) for days in range(7, 211, 7)]
    for gap in np.flatnonzero(np.isnan(flux)):
        alike = np.abs(weather - weather[gap]) < [np.clip(weather[gap, 0], 20, 50), 2.5, 5]
        lag = np.abs(steps - gap)
        kinds = {"all": alike.all(axis=1), "light": alike[:, 0], "hour": (lag + 2) % day <= 4}
        for kind, days in attempts:
            found = flux[kinds[kind] & (lag <= days * day + 2) & np.isfinite(flux)]
            if len(found) > 1:
                out[gap] = found.mean()
                break
    return given.assign(NEE=given["NEE"].copy(data=out))


def boosted_trees(task):
    """Trees on the mean cycle, the nearest values in time, the network and the other variables.

    They learn on gaps borrowed from other times.
    """
    given, rng = task.given, np.random.default_rng(0)
    times = pd.to_datetime([str(time) for time in given.time.values])
    daily = (times.hour * 60 + times.minute).to_numpy()
    phase = daily + 1440 * (times.day_of_week > 4) if daily.any() else times.month.to_numpy()
    tables = {name: pd.DataFrame(v.values.reshape(len(times), -1)) for name, v in given.items()}
    filled = {}
    for name in task.truth:
        table, others = tables[name], [t.to_numpy() for n, t in tables.items() if n != name]
        gaps, rows, answers = table.isna().to_numpy(), [], []
        for _ in range(int(np.clip(3e6 / table.size, 1, 8))):
            hidden = ~gaps & np.roll(gaps, rng.integers(1, len(table)), axis=0)
            hidden &= rng.random(len(table) // 3 + 1).repeat(3)[: len(table), None] < max(
                0.3, 1 - 2 * gaps.mean()
            )
            features, base = _features(table.mask(hidden), others, phase, times, hidden)
            rows.append(features)
            answers.append(table.to_numpy()[hidden] - base)
        loss = "absolute_error" if task.metric == "mae" else "squared_error"
        trees = HistGradientBoostingRegressor(
            loss=loss, max_iter=400, learning_rate=0.06, random_state=0
        )
        trees.fit(np.vstack(rows), np.concatenate(answers))
        features, base = _features(table, others, phase, times, gaps)
        values = table.to_numpy().copy()
        values[gaps] = base + trees.predict(features)
        filled[name] = given[name].copy(data=values.reshape(given[name].shape))
    return given.assign(filled)


def _features(table, others, phase, times, cells):
    cycle = table.groupby(phase).transform("mean").fillna(table.mean()).fillna(0)
    anomaly = table - cycle
    network = (
        anomaly.mean(axis=1).to_numpy()[:, None]
        if table.shape[1] > 1
        else np.zeros((len(table), 1))
    )
    departure = anomaly - np.nan_to_num(network)
    steps = pd.DataFrame(np.arange(len(table))[:, None] + 0 * table)
    columns = [
        cycle,
        network,
        anomaly.ffill(),
        anomaly.bfill(),
        departure.ffill(),
        departure.bfill(),
    ]
    columns += [
        departure.interpolate(limit_direction="both"),
        anomaly.shift(1, axis=1),
        anomaly.shift(-1, axis=1),
    ]
    columns += [np.arange(len(table))[:, None] - edge for edge in (steps.ffill(), steps.bfill())]
    columns += [
        phase[:, None],
        times.day_of_year.to_numpy()[:, None],
        np.arange(table.shape[1]),
        *others,
    ]
    found = [np.broadcast_to(np.asarray(column, float), table.shape)[cells] for column in columns]
    found = [np.where(np.isnan(column).all(), 0, column) for column in found]
    return np.column_stack(found), (cycle.to_numpy() + np.nan_to_num(network))[cells]
