"""How much of a change to held-out estimates to take, and whether it gains beyond chance."""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._learn.held_out import HeldOut

_STRETCHES = 20  # of time, whose errors count as independent
_LEAST_GAIN, _MARGIN = 0.005, 1.5  # as a share of the error, and in standard errors


def best_share(held: HeldOut, change: Floats, shares: tuple[float, ...]) -> float:
    """Which of these `shares` of the `change` leaves the least error, or zero if none gains."""
    ratios = [error_left(held, share * change) for share in shares]
    return shares[int(np.argmin(ratios))] if min(ratios) <= 1 - _LEAST_GAIN else 0.0


def gains(held: HeldOut, change: Floats) -> bool:
    """Whether the `change` lowers the error by more than chance would."""
    return error_left(held, change) + _MARGIN * _standard_error(held, change) < 1


def error_left(held: HeldOut, change: Floats) -> float:
    """The share of the error that is left after a `change`, between that of MAE and of RMSE."""
    changed = replace(held, estimate=held.estimate._replace(mean=held.estimate.mean + change))
    before, after = (each.loss(1) * each.loss(2) for each in (held, changed))
    return float(np.sqrt(after / before)) if before else 1.0


def _standard_error(held: HeldOut, change: Floats) -> float:
    """That of `error_left`, by the jackknife over stretches of time."""
    stretch = (held.times * _STRETCHES / (held.times.max() + 1)).astype(np.intp)
    others = stretch != np.unique(stretch)[:, None]
    ratios = [error_left(held.at(cells), change[cells]) for cells in others]
    return float(np.sqrt((len(ratios) - 1) * np.var(ratios))) if len(ratios) > 2 else np.inf
