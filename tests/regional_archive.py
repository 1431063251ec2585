"""Small archives that count as large."""

from contextlib import contextmanager

import numpy as np
import pytest
import xarray as xr

from corrkernel._run import regional, regional_learning

SHAPE = 20, 48


def labelled(values):
    steps, rows, columns = values.shape
    coords = {
        "time": np.datetime64("2020-01-01", "ns") + np.arange(steps) * np.timedelta64(1, "D"),
        "lat": 0.2 * np.arange(rows),
        "lon": 0.2 * np.arange(columns),
    }
    return xr.DataArray(values, coords, tuple(coords), "sst")


@contextmanager
def regional_sizes(places=500):
    """Regions of so many places, and ten steps of `SHAPE` to a stretch."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regional_learning, "WHOLE_PLACES", 0)
        patch.setattr(regional_learning, "WHOLE_CELLS", 0)
        patch.setattr(regional_learning, "REGION_PLACES", places)
        patch.setattr(regional, "STRETCH_CELLS", 10 * np.prod(SHAPE))
        yield
