"""Lazy input brought into memory, for the jobs that need all of it at once."""

from typing import Any

import numpy as np
import xarray as xr

from corrkernel._base.limits import BYTES_PER_CELL, check_memory
from corrkernel._run.bundle import Bundle


def in_memory(data: Any, opened: Bundle) -> Any:
    """The labelled `data` that were `opened`, with their values loaded."""
    if not opened.lazy:
        return data
    count = opened.layout.n_signals
    check_memory(count * opened.catalogue.width * BYTES_PER_CELL, "The archive")
    if isinstance(data, xr.Dataset):
        return data.compute()
    return opened.layout.restore(opened.read(np.arange(count)))
