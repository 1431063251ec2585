"""A sum of regression trees, held as plain arrays."""

from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled


class Forest(NamedTuple):
    """Full binary trees of one depth. Node n has the children 2n + 1 and 2n + 2.

    A row goes to the second child if its feature exceeds the threshold, which NaN never does.
    """

    features: Ints  # (trees, inner nodes)
    thresholds: Floats  # (trees, inner nodes)
    leaves: Floats  # (trees, inner nodes + 1)


@compiled
def predict(forest: Forest, rows: Floats) -> Floats:
    """The sum of the trees for each row of features."""
    out, inner = np.zeros(len(rows)), forest.features.shape[1]
    for first in range(0, len(rows), 256):  # rows that stay in the cache from tree to tree
        for tree in range(len(forest.leaves)):
            for row in range(first, min(first + 256, len(rows))):
                node = 0
                while node < inner:
                    beyond = rows[row, forest.features[tree, node]] > forest.thresholds[tree, node]
                    node = 2 * node + 1 + beyond
                out[row] += forest.leaves[tree, node - inner]
    return out
