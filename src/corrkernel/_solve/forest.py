"""A sum of regression trees, held as plain arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled

_BLOCK = 64  # rows, which stay in the cache from tree to tree


class Forest(NamedTuple):
    """Full binary trees of one depth. Node n has the children 2n + 1 and 2n + 2.

    A row goes to the second child if its feature exceeds the threshold, which NaN never does.
    """

    features: Ints  # (trees, inner nodes)
    thresholds: Floats  # (trees, inner nodes)
    leaves: Floats  # (trees, inner nodes + 1)


NO_FOREST = Forest(np.empty((0, 0), np.intp), np.empty((0, 0)), np.empty((0, 1)))


def joined(forests: Iterable[Forest]) -> Forest:
    """Their sum."""
    return Forest(*map(np.concatenate, zip(*forests, strict=True)))


@compiled
def predict(forest: Forest, rows: Floats) -> Floats:
    """The sum of the trees for each row of features."""
    out, inner = np.zeros(len(rows)), forest.features.shape[1]
    depth = round(np.log2(inner + 1))
    for first in range(0, len(rows), _BLOCK):
        block, sums = rows[first : first + _BLOCK], out[first : first + _BLOCK]
        nodes = np.empty(len(block), np.uintp)
        for tree in range(len(forest.leaves)):
            features, thresholds, nodes[:] = forest.features[tree], forest.thresholds[tree], 0
            # Rows go down a level together, so that none waits for its own last comparison.
            for _ in range(depth):
                for row in range(len(block)):
                    node = nodes[row]
                    beyond = block[row, np.uintp(features[node])] > thresholds[node]
                    nodes[row] = node + node + np.uintp(1 + beyond)
            for row in range(len(block)):
                sums[row] += forest.leaves[tree, nodes[row] - np.uintp(inner)]
    return out
