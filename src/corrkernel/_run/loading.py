"""Lazy input brought into memory, for the jobs that need all of it at once."""

from typing import Any

import numpy as np
import xarray as xr

from corrkernel._base.limits import BYTES_PER_CELL, check_memory
from corrkernel._run.bundle import Bundle


def check_loadable(opened: Bundle) -> None:
    """Refuse an archive that could not be filled in memory."""
    check_memory(opened.layout.n_signals * opened.catalogue.width * BYTES_PER_CELL, "The archive")


def in_memory(data: Any, opened: Bundle) -> Any:
    """The labelled `data` that were `opened`, with their values loaded."""
    if not opened.lazy:
        return data
    check_loadable(opened)
    if isinstance(data, xr.Dataset):
        return data.compute()
    return opened.layout.restore(opened.read(np.arange(opened.layout.n_signals)))
