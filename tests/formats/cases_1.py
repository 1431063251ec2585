"""What the later fixtures of format 1 are asked, both when they were recorded and in the tests."""

import numpy as np

STRIDE = {"tiled": 11}  # of a large result, only every so many cells are recorded


def fills(model, given):
    """Fills of `given` as lone signals and as series, by name."""
    even = np.arange(len(given), dtype=float)
    uneven = even + 0.37 * (even % 3)
    asked = {"alone": {}, "noisy": {"noise": 0.2, "denoise": True}}
    if model.window:
        asked |= {
            "series": {"times": even},
            "causal": {"times": even, "causal": True},
            "uneven": {"times": uneven},
        }
    return {way: model.reconstruct(given, **options) for way, options in asked.items()}


def summary(name, result):
    """The mean, standard deviation and 90% interval of a fill, as the rows of a matrix."""
    fields = result.mean, result.std, *result.interval(0.9)
    return np.array([thinned(name, field) for field in fields])


def thinned(name, field):
    return np.ravel(field)[:: STRIDE.get(name, 1)]
