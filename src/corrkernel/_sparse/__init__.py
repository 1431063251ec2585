"""The one solver behind support vector regression and basis pursuit.

    minimise  ½ aᵀK a − yᵀa + Σ εᵢ|aᵢ|    subject to |aᵢ| ≤ Cᵢ, and Σ aᵢ = 0 with an intercept

`solver` takes a `problem` through `rounds` over all points, which `optimality` judges and `columns`
feeds. Each round solves a small `working` set by pairwise `descent`, and by `newton` steps where
that is slow. `pursuits` chooses the atoms of codes.
"""

from corrkernel._sparse.outcome import Status
from corrkernel._sparse.solver import SparseSolver

__all__ = ["SparseSolver", "Status"]
