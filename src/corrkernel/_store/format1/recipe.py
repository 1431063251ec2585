"""The atoms of format 1: fixed by a model's arrays and by numbers that the code file carries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._store.format1.arrays import ModelArrays
from corrkernel._store.format1.kernel import localised_rows, power_rows


@dataclass(frozen=True)
class Recipe:
    """Plain numbers, stored as JSON under these names.

    Attributes
    ----------
    tile : the most sites that are encoded together
    stretch : the factor on each axis of the model's positions
    orthogonal : whether levels count steps along orthonormalised atoms, or in value at their sites
    scales : the powers d of the kernels R_d, or empty for the localised kernel
    nugget : what is added to the diagonal of each R_d, which is scaled to a top eigenvalue of one
    localised : the numbers of the localised kernel; see `localised_rows`
    """

    tile: int
    stretch: list[float]
    orthogonal: bool
    scales: list[float]
    nugget: float
    localised: dict[str, Any]

    @property
    def layers(self) -> int:
        """Atoms per site. Atom number ``site * layers + layer`` is a kernel centred on `site`."""
        return max(1, len(self.scales))

    def tiles(self, positions: Floats) -> list[Ints]:
        """Compact sets of sites, each ascending, cut in turn across their longest axis."""
        places = positions * self.stretch

        def cut(sites: Ints, parts: int) -> list[Ints]:
            if parts == 1:
                return [sites]
            along = places[sites, np.ptp(places[sites], axis=0).argmax()]
            order, left = sites[along.argsort(kind="stable")], parts // 2
            at = len(sites) * left // parts
            return cut(np.sort(order[:at]), left) + cut(np.sort(order[at:]), parts - left)

        return cut(np.arange(len(places)), -(-len(places) // self.tile))

    def atoms(self, arrays: ModelArrays, sites: Ints, wanted: Ints | None = None) -> Floats:
        """The `wanted` atoms of the tile of `sites`, as rows. They ascend, and default to all."""
        wanted = np.arange(len(sites) * self.layers) if wanted is None else wanted
        if self.scales:
            return power_rows(arrays, sites, self.scales, self.nugget, wanted)
        return localised_rows(arrays, sites, self.stretch, self.localised, wanted)
