"""Wider error bars deep in a site's long gaps, where it may have drifted from its peers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corrkernel._base.arrays import Floats, Ints


class Drift(NamedTuple):
    """The variance to add at some times of the archive, as a share of each site's own."""

    times: Floats  # increasing, in steps
    shares: NDArray[np.float32]  # (times, sites)

    def at(self, times: Floats, steps: Ints, sites: Ints) -> Floats:
        """The share at cells of signals with these `times`. It stays level beyond the archive."""
        position = np.interp(times, self.times, np.arange(len(self.times)))
        before = np.minimum(position.astype(np.intp), len(self.times) - 2)
        earlier, later = (self.shares[(before + side)[steps], sites] for side in (0, 1))
        return np.asarray(earlier + (position - before)[steps] * (later - earlier))
