"""The usual ways to estimate a place from stations, each tuned by leaving the stations out.

Readings are (steps, stations), with NaN for gaps. Places are tables with `lat` and `lon`.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

_TUNED_PATTERNS = 15  # of gaps; the steps that share one are tuned on together


def _distances(one, other):
    def points(table):
        lat, lon = np.radians(table["lat"]), np.radians(table["lon"])
        return 6371 * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]

    return cdist(points(one), points(other))


def inverse_distance(readings, stations, places):
    """With the best of four powers."""
    seen, values = np.isfinite(readings), np.nan_to_num(readings)

    def estimate(apart, power):
        weights = (apart + 1e-3) ** -power
        with np.errstate(invalid="ignore"):
            return values @ weights / (seen @ weights)

    among = _distances(stations, stations) + np.diag(np.full(len(stations), np.inf))
    power = min(
        (1.0, 2.0, 3.0, 4.0), key=lambda p: np.nanmean((estimate(among, p) - readings) ** 2)
    )
    return estimate(_distances(stations, places), power)


def ordinary_kriging(readings, stations, places):
    """From all the stations of each step, under the stable variogram with a nugget that does best.

    If there is an `elevation`, it is an external drift.
    """
    among, towards = _distances(stations, stations), _distances(stations, places)
    drift, wanted = (
        np.column_stack([np.ones(len(table)), *[table[c] / 1e3 for c in table if c == "elevation"]])
        for table in (stations, places)
    )

    def correlation(apart, numbers):
        return np.exp(-((apart / np.exp(numbers[0])) ** (2 / (1 + np.exp(-numbers[1])))))

    def system(covariance, seen, numbers):
        within = covariance[np.ix_(seen, seen)] + np.exp(numbers[2]) * np.eye(seen.sum())
        return np.block([[within, drift[seen]], [drift[seen].T, np.zeros([drift.shape[1]] * 2)]])

    usable = np.flatnonzero(np.isfinite(readings).sum(axis=1) > drift.shape[1] + 1)
    patterns, kind = np.unique(np.isfinite(readings[usable]), axis=0, return_inverse=True)
    groups = [(seen, usable[kind == number]) for number, seen in enumerate(patterns)]

    def loss(numbers):
        covariance, total = correlation(among, numbers), 0.0
        for seen, rows in sorted(groups, key=lambda g: g[1][0])[
            :: 1 + len(groups) // _TUNED_PATTERNS
        ]:
            inverse = np.linalg.inv(system(covariance, seen, numbers))[: seen.sum(), : seen.sum()]
            total += np.sum((readings[rows][:, seen] @ inverse / inverse.diagonal()) ** 2)
        return np.log(total)

    limits = [(0, 10), (-3, 4), (-9, 3)]
    start = [np.log(np.median(among)), 0.0, -2.0]
    numbers = minimize(loss, start, method="L-BFGS-B", bounds=limits, options={"maxiter": 15}).x
    covariance, right = correlation(among, numbers), correlation(towards, numbers)
    out = inverse_distance(readings, stations, places)  # for steps with too few readings
    for seen, rows in groups:
        weights = np.linalg.solve(
            system(covariance, seen, numbers), np.vstack([right[seen], wanted.T])
        )
        out[rows] = readings[rows][:, seen] @ weights[: seen.sum()]
    return out
