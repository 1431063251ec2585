"""Kernel ridge regression on a few centres (Nyström's method), with Huber's loss."""

import numpy as np
from scipy.linalg import block_diag

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import thread_map

FOLDS = 10
_RIDGES = 4.0 ** np.arange(1, -6, -1)
# Of the best ridge. The folds lack whole stretches, which are harder than most cells in gaps.
_EASING = 1 / 3
_OTHERS_PENALTY = 100.0  # on the squared weights of the functions that are no kernel
_HUBER = 2.5  # times the mean error, beyond which one counts in proportion
_JITTER = 1e-13  # of a system's trace. Centres may coincide


def kernel_ridge(
    functions: Floats, targets: Floats, worth: Floats, fold: Ints, among: Floats
) -> Floats:
    """The weights of the `functions` without each `fold`, and last with all, as rows.

    The first functions are a kernel about some centres, whose matrix `among` those is given.
    Each row counts by its `worth`.
    """
    penalty = block_diag(among, _OTHERS_PENALTY * np.eye(functions.shape[1] - len(among)))
    rows = np.column_stack([functions, targets])
    plain = _grams(rows, fold, worth)

    def errors(ridge: float) -> Floats:
        by_fold = functions @ _solved(plain[:FOLDS], ridge * penalty).T
        return np.asarray(np.abs(targets - by_fold[np.arange(len(fold)), fold]) * worth**0.5)

    tried = np.array(list(thread_map(errors, _RIDGES.tolist())))
    best = np.argmin(tried.sum(axis=1) * np.linalg.norm(tried, axis=1))  # between MAE and RMSE
    limit = _HUBER * tried[best].sum() / max(1, len(rows)) + 1e-300
    robust = _grams(rows, fold, worth * limit / np.maximum(limit, tried[best]))
    return _solved(robust, _EASING * _RIDGES[best] * penalty)


def _grams(rows: Floats, fold: Ints, weights: Floats) -> Floats:
    """The weighted products of the columns, without each fold and last with all."""

    def of_fold(number: int) -> Floats:
        own = rows[fold == number] * np.sqrt(weights[fold == number, None])
        return np.asarray(own.T @ own)

    each = np.array(list(thread_map(of_fold, range(FOLDS))))
    return np.asarray(each.sum(axis=0) - np.insert(each, FOLDS, 0, axis=0))


def _solved(grams: Floats, penalty: Floats) -> Floats:
    """For each of the `grams`, the regression of its last column on the others."""
    systems = grams[:, :-1, :-1] + penalty
    systems += _JITTER * np.trace(systems, axis1=1, axis2=2).max() * np.eye(len(penalty))
    return np.asarray(np.linalg.solve(systems, grams[:, :-1, -1:])[..., 0])
