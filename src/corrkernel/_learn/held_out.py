"""Run a predictor on held-out trials, and score it beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Array, Bools, Floats
from corrkernel._base.parallel import thread_map
from corrkernel._learn.baselines import baselines
from corrkernel._learn.trials import EMPTY_STEPS, Fold, sampled
from corrkernel._prior import transforms
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.predictor import Estimate, Predictor
from corrkernel._solve.tiling import Tiling

_RUN = 6  # steps that are sampled together


class Row(NamedTuple):
    """Held-out scores under one kind of gap, in the user's units."""

    regime: str
    in_time: bool  # whether neighbouring steps were used
    cells: int
    rmse: float
    mae: float
    coverage: float  # of 95% intervals
    baselines: dict[str, float]  # RMSE


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Estimates of held-out cells, and their true values."""

    regimes: Array
    truth: Floats
    estimate: Estimate
    baselines: dict[str, Floats]

    @property
    def errors(self) -> Floats:
        return self.truth - self.estimate.mean

    def loss(self, transform: str = "none", power: int = 2) -> float:
        """RMSE, or MAE for `power` 1, as a geometric mean over the regimes but empty steps."""
        truth, mean = (transforms.inverse(transform, v) for v in (self.truth, self.estimate.mean))
        errors = np.abs(truth - mean) ** power
        regimes = [regime for regime in set(self.regimes.tolist()) if regime != EMPTY_STEPS]
        logs = sorted(np.log(errors[self.regimes == regime].mean() + 1e-300) for regime in regimes)
        return float(np.exp(np.mean(logs) / power)) if logs else 0.0

    def calibration(self, unit: float, cells: Bools | None = None) -> Calibration:
        """Error bars learned from these cells, or from all."""
        chosen = np.ones(len(self.truth), bool) if cells is None else cells
        return Calibration.learn(self.estimate.at(chosen), self.errors[chosen], unit)

    def rows(self, unit: float, transform: str, in_time: bool) -> list[Row]:
        """Scores by regime. Each cell's interval is calibrated on the other half of the cells."""
        count = len(self.truth)
        half, covered = np.arange(count) * 2 // max(1, count) == 0, np.zeros(count, bool)
        for part in half, ~half:
            calibration = self.calibration(unit, ~part)
            reach = calibration.width(0.95) * calibration.std(self.estimate.at(part))
            covered[part] = np.abs(self.errors[part]) <= reach

        def errors(estimates: Floats, cells: Bools) -> Floats:
            truth = transforms.inverse(transform, self.truth[cells])
            return transforms.inverse(transform, estimates[cells].T) - truth

        def rmse(estimates: Floats, cells: Bools) -> float:
            """Of several columns, the best: a baseline is shown at its best rank."""
            with np.errstate(over="ignore"):
                return float(np.sqrt((errors(estimates, cells) ** 2).mean(axis=-1).min()))

        rows = []
        for regime in dict.fromkeys(self.regimes.tolist()):
            cells, mean = self.regimes == regime, self.estimate.mean
            others = {name: rmse(values, cells) for name, values in self.baselines.items()}
            mae, coverage = float(np.abs(errors(mean, cells)).mean()), float(covered[cells].mean())
            count = int(cells.sum())
            rows.append(Row(regime, in_time, count, rmse(mean, cells), mae, coverage, others))
        return rows


def hold_out(
    predictor: Predictor,
    folds: Sequence[Fold],
    tiling: Tiling,
    patches: int,
    compare: bool = False,
    label: str = "",
) -> HeldOut:
    """Estimate about `patches` random patches of the trials: the same for every predictor."""

    def run(number: int) -> list[HeldOut]:
        rng, spectrum, found = np.random.default_rng(number), folds[number].spectrum(), []
        trials = folds[number].trials()
        share = patches / len(folds) / sum(trial.weight for trial in trials)
        for trial in trials:
            task = sampled(trial.task, tiling, _RUN, int(share * trial.weight + rng.random()), rng)
            truth = task.values[task.wanted]
            if len(truth):
                others = baselines(spectrum, tiling.positions, task) if compare else {}
                estimate = predictor.estimate(spectrum, task)
                found.append(
                    HeldOut(np.full(len(truth), trial.regime, object), truth, estimate, others)
                )
        return found

    parts = [part for found in thread_map(run, range(len(folds)), label) for part in found]
    if not parts:
        return HeldOut(np.empty(0, object), np.empty(0), Estimate(*np.empty((4, 0))), {})
    return HeldOut(
        np.concatenate([part.regimes for part in parts]),
        np.concatenate([part.truth for part in parts]),
        Estimate(*np.hstack([part.estimate for part in parts])),
        {name: np.concatenate([p.baselines[name] for p in parts]) for name in parts[0].baselines},
    )
