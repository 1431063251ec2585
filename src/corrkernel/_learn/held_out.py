"""Run a predictor on held-out trials, and score it beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corrkernel._base.arrays import Array, Bools, Floats
from corrkernel._base.parallel import thread_map
from corrkernel._learn import policy
from corrkernel._learn.baselines import baselines
from corrkernel._learn.splits import Role, Roles
from corrkernel._learn.trials import EMPTY_STEPS, TrialSet, sampled
from corrkernel._prior import transforms
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.fitted import Calibrated, GapScore
from corrkernel._solve.predictor import Predictor
from corrkernel._solve.task import Estimate
from corrkernel._solve.tiling import Tiling

_RUN = 6  # steps that are sampled together


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Estimates of held-out cells, and their true values."""

    regimes: Array
    roles: Roles
    truth: Floats
    estimate: Estimate
    baselines: dict[str, Floats]

    def errors(self, transform: str, cells: Bools, estimates: Floats | None = None) -> Floats:
        """In the user's units: of the predictor, or a row for each column of other `estimates`."""
        found = (self.estimate.mean if estimates is None else estimates)[cells].T
        return transforms.inverse(transform, found) - transforms.inverse(
            transform, self.truth[cells]
        )

    def loss(self, transform: str = "none", power: int = 2) -> float:
        """RMSE, or MAE for `power` 1, as a geometric mean over the regimes but empty steps.

        A regime counts by the square root of its cells, so that a rare one cannot decide.
        """
        masks = [self.regimes == name for name in sorted({*self.regimes} - {EMPTY_STEPS})]
        logs = [np.log(np.mean(np.abs(self.errors(transform, m)) ** power) + 1e-300) for m in masks]
        weights = [np.sqrt(mask.sum()) for mask in masks]
        return float(np.exp(np.average(logs, weights=weights) / power)) if logs else 0.0

    def scores(self, calibration: Calibration, transform: str, in_time: bool) -> list[GapScore]:
        """Scores by regime, on the cells that are kept for the report."""
        reach = calibration.width(0.95) * calibration.std(self.estimate)
        covered, reported = (
            np.abs(self.truth - self.estimate.mean) <= reach,
            self.roles == Role.REPORT,
        )

        def rmse(cells: Bools, estimates: Floats | None = None) -> float:
            """Of several columns, the best: a baseline is shown at its best rank."""
            with np.errstate(over="ignore"):
                squares = self.errors(transform, cells, estimates) ** 2
            return float(np.sqrt(squares.mean(axis=-1).min()))

        scores = []
        for regime in dict.fromkeys(self.regimes.tolist()):
            if (cells := reported & (self.regimes == regime)).any():
                others = {name: rmse(cells, values) for name, values in self.baselines.items()}
                own = (
                    rmse(cells),
                    np.abs(self.errors(transform, cells)).mean(),
                    covered[cells].mean(),
                )
                scores.append(GapScore(regime, in_time, int(cells.sum()), *map(float, own), others))  # type: ignore[call-arg, arg-type]
        return scores


def hold_out(
    predictor: Predictor,
    sets: Sequence[TrialSet],
    tiling: Tiling,
    patches: int,
    roles: Sequence[Role] = (Role.TUNE,),
    label: str = "",
) -> HeldOut:
    """Estimate about `patches` random patches of the trials: the same for every predictor."""

    def run(number: int) -> list[HeldOut]:
        rng, moments, found = policy.generator(5, number), None, []
        for trial, count in sets[number].shares(patches, roles, rng):
            task = sampled(trial.task, tiling, _RUN, count, rng)
            if len(truth := task.values[task.wanted]):
                moments = moments or sets[number].moments()
                others = baselines(moments, tiling.positions, task) if Role.REPORT in roles else {}
                regimes, estimate = (
                    np.full(len(truth), trial.regime, object),
                    predictor.estimate(moments, task),
                )
                found.append(HeldOut(regimes, trial.roles[task.wanted], truth, estimate, others))
        return found

    parts = [part for found in thread_map(run, range(len(sets)), label) for part in found]
    if not parts:
        nothing = np.empty(0, object), np.empty(0, np.int8), np.empty(0)
        return HeldOut(*nothing, Estimate(*np.empty((4, 0))), {})
    return HeldOut(
        np.concatenate([part.regimes for part in parts]),
        np.concatenate([part.roles for part in parts]),
        np.concatenate([part.truth for part in parts]),
        Estimate(*np.hstack([part.estimate for part in parts])),
        {name: np.concatenate([p.baselines[name] for p in parts]) for name in parts[0].baselines},
    )


def calibrate(
    predictor: Predictor,
    sets: Sequence[TrialSet],
    tiling: Tiling,
    patches: int,
    variance: float,
    transform: str,
) -> tuple[Calibrated, list[GapScore]]:
    """Learn a predictor's error bars on one set of cells, and score both on another."""
    held = hold_out(predictor, sets, tiling, patches, (Role.CALIBRATE, Role.REPORT), "Validating")
    unit = float(held.estimate.prior.mean()) if held.estimate.prior.any() else variance
    cells = held.roles == Role.CALIBRATE
    calibration = Calibration.learn(held.estimate.at(cells), held.errors("none", cells), unit)
    return Calibrated(predictor, calibration), held.scores(
        calibration, transform, predictor.window > 0
    )
