"""The probability of each missing pixel of a 0/1 signal (section 2.3, appendix D).

The regularization network's estimate of a 0/1 pixel is the best linear one, but no probability:
it leaves [0, 1], and is too timid in between. A logistic link makes it one. The link is learned
on signals held out of the kernel, seen through the gaps of the signals to be filled.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from corrkernel._base.arrays import Floats, Ints
from corrkernel._core.learning import Options, learn, sample_rows
from corrkernel._core.predictor import Task

_FEWEST_SIGNALS = 10
_TRIAL_CELLS = 100_000
_MOST_TRIALS = 400


def pixel_probabilities(
    archive: Floats, signals: Floats, positions: Floats, groups: Ints
) -> Floats:
    """P(pixel = 1) at the gaps of `signals`. Both arrays are (signals, sites), with NaN gaps."""
    archive = archive[~np.isnan(archive).all(axis=1)]
    archive = archive[sample_rows(*archive.shape)]
    if len(archive) < _FEWEST_SIGNALS:
        raise ValueError(
            f"The archive has {len(archive)} signals with data. Give at least {_FEWEST_SIGNALS}, "
            "as some are held out to calibrate the probabilities."
        )
    out, gaps = signals.copy(), np.isnan(signals)
    if not gaps.any():
        return out
    rest, held = np.split(archive, [len(archive) - len(archive) // 4])
    if not (np.fmax.reduce(rest) > np.fmin.reduce(rest)).any():
        raise ValueError("Too few of the archive's signals differ. Give more varied ones.")

    def evidence(known: Floats, values: Floats) -> Floats:
        """What the link sees of each gap of `values`, under the kernel of `known`."""
        missing = np.isnan(values)
        fitted = learn(known, None, positions, groups, Options(transform="none"))
        filled = fitted.fill(Task(values, ~missing, missing), label="Filling")
        prior = logit((np.nansum(known, axis=0) + 0.5) / (np.isfinite(known).sum(axis=0) + 1))
        lean, spread = filled.mean[missing] - 0.5, np.maximum(filled.std[missing], 0.05)
        return np.column_stack(
            [np.ones(len(lean)), lean, lean / spread, prior[np.nonzero(missing)[1]]]
        )

    masks = gaps[gaps.any(axis=1)]
    trials = int(np.clip(_TRIAL_CELLS // masks.sum(axis=1).mean(), 20, _MOST_TRIALS))
    hidden = masks[np.random.default_rng(0).integers(len(masks), size=trials)]
    truth = held[np.arange(trials) * len(held) // trials]
    given = np.where(hidden, np.nan, truth)
    answers = truth[np.isnan(given)]
    scored = np.isfinite(answers)
    if not scored.any():
        raise ValueError("The archive's last signals never show the missing pixels. Add others.")
    weights = _logistic(evidence(rest, given)[scored], answers[scored])
    out[gaps] = expit(evidence(archive, signals) @ weights)
    return out


def _logistic(features: Floats, labels: Floats) -> Floats:
    """Logistic regression, with a weak prior that keeps separable trials from certainty."""

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = features @ weights
        value = np.logaddexp(0, odds).sum() - labels @ odds + 0.05 * weights @ weights
        return value / len(odds), (features.T @ (expit(odds) - labels) + 0.1 * weights) / len(odds)

    return np.asarray(minimize(loss, np.zeros(features.shape[1]), jac=True, tol=1e-7).x)
