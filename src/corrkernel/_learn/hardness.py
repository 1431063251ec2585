"""Trees that tell how large an error a correction leaves at each cell."""

from itertools import islice

import numpy as np
from scipy.optimize import minimize_scalar

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import thread_map
from corrkernel._learn.boosting import boost
from corrkernel._solve.forest import Forest, joined, predict

_TREES = 50
_LUCK = 0.3  # of the usual error, added to each. One near zero would else rule the logarithms
_WILDEST = 20  # usual errors, at which one is cut


def learn_hardness(rows: Floats, errors: Floats, stretch: Ints) -> tuple[Forest, Floats]:
    """A forest for the logarithm of the factor on each error's size, and that factor at the `rows`.

    Each half of the stretches of time grows its own trees, which give the factors in the other.
    Those factors say how far to believe the trees.
    """
    sizes = np.minimum(np.abs(errors) / np.abs(errors).mean(), _WILDEST)
    logs, found = np.log(sizes + _LUCK), np.empty(len(sizes))
    half = np.unique(stretch, return_inverse=True)[1] % 2

    def grown(number: int) -> Forest:
        own = half == number
        growing = boost(rows[own], logs[own] - logs.mean(), np.ones(own.sum()), number)
        trees = joined(islice(growing, _TREES))
        found[~own] = predict(trees, rows[~own])
        return trees

    def loss(power: float) -> float:
        """Of a Laplace law whose scale is the factor to this `power`, times the best constant."""
        return float(np.log(np.mean(sizes * np.exp(-power * found))) + power * found.mean())

    forest = joined(list(thread_map(grown, range(2))))
    power = minimize_scalar(loss, bounds=(0, 3)).x
    return forest._replace(leaves=forest.leaves * power / 2), np.exp(power * found)
