"""The mean of a class of signals."""

from dataclasses import dataclass, replace
from typing import Self

from corrkernel._base.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Mean:
    """What a site holds on average."""

    level: Floats  # (sites,)

    def __call__(self, times: Floats | None) -> Floats:
        """The mean at `times`, which broadcasts to (signals, sites)."""
        return self.level[None]

    def at(self, sites: Ints) -> Self:
        """The mean on some of the sites."""
        return replace(self, level=self.level[sites])
