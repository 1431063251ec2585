"""Small synthetic archives with known structure."""

import numpy as np
from scipy.ndimage import gaussian_filter


def fields(count, shape=(14, 18), seed=0, memory=0.0):
    """Three fixed patterns, smooth local weather and a little noise, around a sloping mean."""
    rng, grid = np.random.default_rng(seed), (0, *[1] * len(shape))
    fixed = np.random.default_rng(99).normal(size=(3, *shape))
    patterns = gaussian_filter(fixed, np.multiply(grid, 4))
    weather = gaussian_filter(rng.normal(size=(count, *shape)), np.multiply(grid, 1.5), mode="wrap")
    anomalies = np.tensordot(rng.normal(size=(count, 3)), patterns / patterns.std(), 1)
    anomalies += 0.6 * weather / weather.std()
    for step in range(1, count):
        anomalies[step] = memory * anomalies[step - 1] + np.sqrt(1 - memory**2) * anomalies[step]
    return np.linspace(-2, 2, shape[-1]) + anomalies + 0.03 * rng.normal(size=anomalies.shape)


def hide(signals, share, seed=0, clouds=False):
    """The signals with `share` of their cells missing."""
    # Not the stream of `fields`, or the clouds would follow the weather.
    noise = np.random.default_rng([seed, 1]).normal(size=signals.shape)
    if clouds:
        noise = gaussian_filter(noise, (0, *[2.5] * (signals.ndim - 1)), mode="wrap")
    return np.where(noise < np.quantile(noise, share), np.nan, signals)


def rmse(estimate, truth, given):
    """The error at the cells missing from `given`."""
    return np.sqrt(np.mean((np.asarray(estimate) - truth)[np.isnan(given)] ** 2))


def coverage(result, truth, given, level=0.95):
    lower, upper = map(np.asarray, result.interval(level))
    return np.mean(((lower <= truth) & (truth <= upper))[np.isnan(given)])
