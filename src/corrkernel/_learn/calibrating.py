"""Fit a calibration to the errors on held-out cells."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr

from corrkernel._base.arrays import Floats
from corrkernel._prior.variables import Variables
from corrkernel._solve.calibration import (
    FEATURES,
    LEVEL,
    MISFIT,
    NORMAL_WIDTHS,
    Calibration,
    features,
    raw_std,
    shift_terms,
)
from corrkernel._solve.task import Estimate

_PRIOR_WEIGHTS = 0.35 * np.eye(len(FEATURES) + 1)[MISFIT]  # the last is the constant
_PRIOR_CELLS = 100  # held-out cells that the defaults are worth
_PRIOR_SHARE = 0.01  # and their share beyond that, since the cells of a gap err together
_WILDEST = 20  # standard deviations at which an error is cut, so that one cannot set the scale


def calibrate(estimate: Estimate, truth: Floats, variables: Variables, unit: float) -> Calibration:
    """From cells with known values. `variables` are those of the cells.

    All the variables are fitted together, and then each by itself, drawn towards that fit.
    """
    count, number = len(variables.each), variables.of_site
    weights, shifts = np.tile(_PRIOR_WEIGHTS, (count, 1)), np.zeros((count, 3))
    limits = np.zeros((count, 2, len(FEATURES)))
    if not len(truth):
        return Calibration(weights, limits, shifts, NORMAL_WIDTHS, unit)
    levels = estimate.mean / np.sqrt(unit)
    usual = float(np.median(levels))
    # A mean of roots is not ruled by the tail, nor zero like a median where half the cells are dry.
    bend = usual, float(np.sqrt(np.abs(levels - usual)).mean() ** 2) + 1e-3
    found = np.array([*features(estimate, unit, bend), np.ones(len(truth))]).T
    for own, cells in zip(limits, number == np.arange(count)[:, None], strict=True):
        own[:] = np.quantile(found[cells if cells.any() else number >= 0, :-1], [0.001, 0.999], 0)
        own[1, MISFIT] = np.inf  # a signal stranger than any tried deserves wider bars still
    found[:, :-1] = np.clip(found[:, :-1], limits[number, 0], limits[number, 1])
    to_weights = _standardising(found)
    design, root = found @ to_weights, raw_std(estimate, unit)
    sizes = np.abs(variables.miss(truth, estimate.mean)) / root + 1e-12
    thresholds = np.array([variable.threshold for variable in variables.each])
    plain = np.isinf(thresholds)[number]
    pooled = plain if plain.any() else ~plain
    start = np.append(_PRIOR_WEIGHTS[:-1], np.log(sizes[pooled].mean()))
    weights[:] = common = _gamma_regression(design[pooled], sizes[pooled], start, 0)
    for own in np.unique(number[plain]) if len(np.unique(number)) > 1 else ():
        cells = number == own
        weights[own] = _gamma_regression(design[cells], sizes[cells], common, 1)

    scaled = (sizes * np.exp(-(design * weights[number]).sum(axis=1)))[pooled]
    spread = np.sqrt(np.mean(np.minimum(scaled, _WILDEST) ** 2))
    # A scale that few cells tell is uncertain, and bars too narrow cost more than too wide.
    weights[:, -1] += np.log(spread) + 1 / np.sqrt(len(sizes) + 10)
    trust = plain.sum() / (plain.sum() + _PRIOR_CELLS)
    measured = np.quantile(scaled / spread, 2 * ndtr(NORMAL_WIDTHS) - 1)
    widths = trust * measured + (1 - trust) * NORMAL_WIDTHS

    for own in np.unique(number[~plain]):
        cells = number == own
        answers = np.maximum(truth[cells], thresholds[own]) - estimate.mean[cells]
        terms = shift_terms(estimate.at(cells), unit) / root[cells, None]
        weights[own], shifts[own] = _censored_regression(
            design[cells], terms, answers / root[cells], truth[cells] <= thresholds[own]
        )
    high = float(np.quantile(estimate.misfit, 0.99)) * (1 + _PRIOR_CELLS / len(sizes))
    return Calibration(weights @ to_weights.T, limits, shifts, widths, unit, high, bend)


def _standardising(found: Floats) -> Floats:
    """The matrix that centres the features, and gives the level a fixed spread."""
    matrix = np.eye(found.shape[1])
    matrix[LEVEL, LEVEL] = 0.5 / (found[:, LEVEL].std() + 1e-3)
    matrix[-1, :-1] = -found[:, :-1].mean(axis=0) * matrix.diagonal()[:-1]
    return matrix


def _gamma_regression(design: Floats, sizes: Floats, prior: Floats, on_constant: float) -> Floats:
    """The weights of log mean |error|, by Fisher scoring. Squares would follow a few outliers."""
    ridges = np.full(len(prior), _PRIOR_CELLS + _PRIOR_SHARE * len(sizes))
    ridges[-1] *= on_constant
    weights, information = prior.copy(), design.T @ design + np.diag(ridges)
    for _ in range(25):
        excess = np.minimum(sizes * np.exp(design @ -weights), _WILDEST) - 1
        weights += 0.7 * np.linalg.solve(
            information, design.T @ excess + ridges * (prior - weights)
        )
    return weights


def _censored_regression(
    design: Floats, terms: Floats, answers: Floats, below: Floats
) -> tuple[Floats, Floats]:
    """Tobit: the weights of log σ on `design`, and of the centre on `terms`.

    Where `below`, the truth is known only to lie under the answer.
    """
    width, sizes = design.shape[1], np.sqrt(np.mean(terms**2, axis=0)) + 1e-300
    terms = terms / sizes
    ridges = np.append(np.full(width - 1, _PRIOR_CELLS / 2), np.ones(1 + terms.shape[1]))

    def loss(numbers: Floats) -> tuple[float, Floats]:
        logs = np.clip(design @ numbers[:width], -20, 20)
        z = (answers - terms @ numbers[width:]) * np.exp(-logs)
        tail = log_ndtr(z)
        mills = np.exp(np.minimum(-(z**2) / 2 - tail, 30)) / np.sqrt(2 * np.pi)
        total = np.where(below, -tail, z**2 / 2 + logs).sum() + ridges @ numbers**2 / 2
        slope = np.where(below, -mills, z)
        in_logs, in_centres = np.logical_not(below) - slope * z, -slope * np.exp(-logs)
        gradient = np.append(in_logs @ design, in_centres @ terms) + ridges * numbers
        return total / len(z), gradient / len(z)

    best = minimize(loss, np.zeros(len(ridges)), jac=True, method="L-BFGS-B", tol=1e-12).x
    return best[:width], best[width:] / sizes
