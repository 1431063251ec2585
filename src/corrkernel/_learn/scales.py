"""Sites and cells that are out of scale with the rest of an archive."""

import numpy as np

from corrkernel._base.arrays import Bools, Floats

# Spreads within the first factor of the median are left alone, and beyond the second are evened.
_USUAL, _FOREIGN = 3.0, 9.0
_SPIKE = 5.0  # times the 99th percentile of the anomalies: 13 deviations, were they Gaussian


def site_scales(values: Floats, seen: Bools) -> Floats:
    """What to divide each site by, so that columns in other units do not drown the rest.

    It is one at every site whose spread is of the usual size, or unknown.
    """
    known, spread = seen.sum(axis=0) >= 5, np.zeros(seen.shape[1])
    spread[known] = np.std(values[:, known], axis=0, where=seen[:, known])
    known &= spread > 0
    if not known.any():
        return np.ones(len(spread))
    ratio = np.where(known, spread / np.median(spread[known]), 1.0)
    power = np.interp(np.abs(np.log(ratio)), np.log([_USUAL, _FOREIGN]), [0, 1])
    return np.asarray(np.maximum(ratio, 1e-6) ** power)


def spikes(values: Floats, seen: Bools) -> int:
    """How many cells stand far apart from all others."""
    step = 1 + values.size // 2**22
    values, seen = values[:, ::step], seen[:, ::step]
    # Quartiles, so that a wild value does not pass for its site's unit.
    ranks = np.outer([0.25, 0.5, 0.75], seen.sum(axis=0) - 1).round().astype(np.intp)
    ordered = np.sort(np.where(seen, values, np.inf), axis=0)
    low, middle, high = np.take_along_axis(ordered, ranks, axis=0)
    spread = np.maximum(high - low, np.median(high - low))
    sizes = np.abs(values - middle) / (spread if spread.all() else 1.0)
    usual = np.quantile(sizes[seen], 0.99)
    return step * int(np.count_nonzero(sizes > _SPIKE * usual)) if usual > 0 else 0
