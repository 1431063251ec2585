"""The probability of each missing pixel of a 0/1 signal (section 2.3, appendix D).

The regularization network's estimate of a 0/1 pixel is the best linear one, but no probability:
it leaves [0, 1], and is too timid in between. A logistic link makes it one. The link is learned
on signals held out of the kernel, seen through the gaps of the signals to be filled.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._learn.learning import Options, learn
from corrkernel._learn.policy import sample_rows, sample_size
from corrkernel._prior.moments import Moments
from corrkernel._prior.variables import Variables
from corrkernel._solve.fitted import Fitted
from corrkernel._solve.task import Task

_FEWEST_SIGNALS = 10
_TRIAL_CELLS = 100_000
_MOST_TRIALS = 400
_FOLDS = 5
_KNOTS = np.linspace(-0.6, 0.6, 7)  # where the link may bend, as distances from one half


def pixel_probabilities(
    archive: Floats, signals: Floats, positions: Floats, groups: Ints
) -> Floats:
    """P(pixel = 1) at the gaps of `signals`. Both arrays are (signals, sites), with NaN gaps."""
    archive = archive[~np.isnan(archive).all(axis=1)]
    archive = archive[sample_rows(len(archive), sample_size(archive.shape[1]))]
    if len(archive) < _FEWEST_SIGNALS:
        raise ValueError(
            f"The archive has {len(archive)} signals with data. Give at least {_FEWEST_SIGNALS}, "
            "as some are held out to calibrate the probabilities."
        )
    out, gaps = signals.copy(), np.isnan(signals)
    if not gaps.any():
        return out
    if not (np.fmax.reduce(archive) > np.fmin.reduce(archive)).any():
        raise ValueError("The archive's signals do not differ, so there is nothing to learn.")
    fitted = learn(archive, None, positions, groups, Options(), Variables.single(len(positions)))
    weights = _logistic(*_trials(fitted, archive, gaps[gaps.any(axis=1)]))
    out[gaps] = expit(_evidence(fitted, signals) @ weights)
    return out


def _trials(fitted: Fitted, archive: Floats, masks: Bools) -> tuple[Floats, Floats]:
    """Evidence and answers from the archive's signals, each left out of its kernel in turn."""
    complete, gaps = archive, np.isnan(archive)
    if gaps.any():
        complete = np.where(gaps, fitted.fill(Task(archive, ~gaps, gaps)).mean, archive)
    count = int(np.clip(_TRIAL_CELLS // masks.sum(axis=1).mean(), 20, _MOST_TRIALS))
    rows = np.arange(count) * len(archive) // count
    hidden = masks[np.random.default_rng(0).integers(len(masks), size=count)]
    folds = np.arange(len(archive)) * _FOLDS // len(archive)
    found, truths = [], []
    for fold in np.unique(folds[rows]):
        moments = Moments.by_gram(complete[folds != fold]).truncated(fitted.spectrum.rank)
        trials = folds[rows] == fold
        truth = archive[rows[trials]]
        given = np.where(hidden[trials], np.nan, truth)
        others = replace(fitted.folds, moments=moments)
        model = replace(fitted, folds=others, fingerprints=fitted.fingerprints[:0])
        found.append(_evidence(model, given))
        truths.append(truth[np.isnan(given)])
    answers = np.concatenate(truths)
    scored = ~np.isnan(answers)
    if not scored.any():
        raise ValueError("The archive hardly ever shows the missing pixels. Add signals that do.")
    return np.concatenate(found)[scored], answers[scored]


def _evidence(fitted: Fitted, signals: Floats) -> Floats:
    """What the link sees of each gap: a constant, then terms that rise with the estimate."""
    gaps = np.isnan(signals)
    filled = fitted.fill(Task(signals, ~gaps, gaps))
    lean, spread = filled.mean[gaps] - 0.5, np.maximum(filled.std[gaps], 0.05)
    ramps = np.clip(lean[:, None], _KNOTS[:-1], _KNOTS[1:]) - np.clip(0, _KNOTS[:-1], _KNOTS[1:])
    return np.column_stack([np.ones(len(lean)), lean, lean / spread, ramps])


def _logistic(features: Floats, labels: Floats) -> Floats:
    """Logistic regression, with a weak prior that keeps separable trials from certainty."""
    precision = 0.1  # of that prior

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = features @ weights
        value = np.logaddexp(0, odds).sum() - labels @ odds + precision / 2 * weights @ weights
        gradient = features.T @ (expit(odds) - labels) + precision * weights
        return value / len(odds), gradient / len(odds)

    # No slope is negative, so a higher estimate never gives a lower probability.
    bounds = [(None, None)] + [(0, None)] * (features.shape[1] - 1)
    return np.asarray(minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-9).x)
