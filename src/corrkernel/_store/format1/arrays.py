"""The numbers of a model on which its codes depend."""

from dataclasses import dataclass

from corrkernel._base.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class ModelArrays:
    """A model as plain arrays, in transformed units. Sites are the cells inside the domain."""

    mean: Floats  # (sites,)
    eigenvalues: Floats  # (rank,)
    components: Floats  # (sites, rank)
    positions: Floats  # (sites, axes)
    extra_variance: Floats  # (sites,): added where the archive says little about a site
    variance: float  # the archive's mean variance
    inside: Bools  # (cells,): the domain
