"""Run a predictor on held-out trials, and score it beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from corrkernel._base.arrays import Array, Bools, Floats, cells_of
from corrkernel._base.parallel import serial, thread_map
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.baselines import baselines
from corrkernel._learn.calibrating import calibrate
from corrkernel._learn.distances import distances, gap_score, rms
from corrkernel._learn.splits import Role, Roles
from corrkernel._learn.trials import EMPTY_STEPS, Trial, TrialSet, sampled
from corrkernel._learn.unseen import kept_apart
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters
from corrkernel._prior.variables import Variables
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.correction import CorrectedPredictor
from corrkernel._solve.fitted import Calibrated, GapScore
from corrkernel._solve.predictor import LocalisedPredictor, Predictor, nested
from corrkernel._solve.response import RespondingPredictor
from corrkernel._solve.task import Estimate, Task
from corrkernel._solve.tiling import Tiling

# Earlier stages of a predictor. Their errors are kept with the baselines', on the same cells.
STAGES = UNCORRECTED, WITHOUT_TIME = "without correction", "without time"


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Estimates of held-out cells, and their true values. Every field has an entry for each."""

    regimes: Array
    roles: Roles
    variables: Variables
    truth: Floats
    estimate: Estimate
    baselines: dict[str, Floats]
    apart: Floats  # (2, cells): their `distances` from the data, if they report
    times: Floats  # zero for lone signals

    def at(self, cells: Bools) -> "HeldOut":
        """Some of the cells."""
        others = {name: values[cells] for name, values in self.baselines.items()}
        labels = self.regimes[cells], self.roles[cells], self.variables.at(np.flatnonzero(cells))
        places = self.apart[:, cells], self.times[cells]
        return HeldOut(*labels, self.truth[cells], self.estimate.at(cells), others, *places)

    def error(self, power: int = 2, estimates: Floats | None = None) -> float:
        """RMSE in the user's units, or MAE for `power` 1: of the predictor or other `estimates`.

        Of several columns of those it is the least, so that a baseline is shown at its best rank.
        """
        found = (self.estimate.mean if estimates is None else estimates).T
        with np.errstate(over="ignore"):
            errors = np.abs(self.variables.errors(self.truth, found))
            return float((errors**power).mean(axis=-1).min() ** (1 / power))

    def width(self) -> float:
        """The geometric mean of the error bars in the user's units, once scaled to the errors.

        They are measured at the true values, so the lower it is, the higher the likelihood.
        """
        if not len(self.truth):
            return 0.0
        std = np.sqrt(self.estimate.variance)
        std *= rms(self.variables.miss(self.truth, self.estimate.mean) / std)
        return (
            float(np.exp(np.log(self.variables.spread(self.truth, std / 10) + 1e-300).mean())) * 10
        )

    def groups(self) -> list[tuple[str, int, "HeldOut"]]:
        """The cells of each regime and each variable."""
        keys = dict.fromkeys(
            zip(self.regimes.tolist(), self.variables.of_site.tolist(), strict=True)
        )
        return [
            (regime, number, self.at((self.regimes == regime) & (self.variables.of_site == number)))
            for regime, number in keys
        ]

    def loss(self, power: int = 2) -> float:
        """The geometric mean of `error` over the variables and the regimes but empty steps.

        Each counts by the square root of its cells, so that a rare one cannot decide.
        """
        parts = [part for regime, _, part in self.groups() if regime != EMPTY_STEPS]
        logs = [np.log(part.error(power) + 1e-300) for part in parts]
        weights = [np.sqrt(len(part.truth)) for part in parts]
        return float(np.exp(np.average(logs, weights=weights))) if parts else 0.0

    def expected_loss(self) -> float:
        """The `loss` that the predictor's own variances foretell. It needs no true values."""
        return replace(self, truth=self.estimate.mean + np.sqrt(self.estimate.variance)).loss()

    def scores(self, calibration: Calibration, in_time: bool) -> list[GapScore]:
        """A score for each regime and each variable."""
        scores = []
        for regime, number, part in self.groups():
            centre, reach = calibration.interval(part.estimate, number)
            covered = np.abs(part.variables.miss(part.truth, centre)) <= reach
            others = {name: part.error(2, values) for name, values in part.baselines.items()}
            with np.errstate(over="ignore"):
                errors, name = (
                    part.variables.errors(part.truth, centre),
                    self.variables.each[number].name,
                )
                scores.append(gap_score(regime, name, errors, covered, part.apart, others, in_time))
        return scores


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictors on an archive, all on the same patches."""

    archive: Archive
    tiling: Tiling
    lone: Predictor | None = None  # beside which a report shows what time gains

    @classmethod
    def of(cls, archive: Archive, parameters: KernelParameters) -> Self:
        """With patches that are about round under these `parameters`."""
        return cls(archive, LocalisedPredictor(archive.sites, parameters, policy.LONE_PROBE).tiling)

    def hold_out(self, predictor: Predictor, sets: Sequence[TrialSet], patches: int) -> HeldOut:
        """Estimate the tuning cells of about `patches` random patches of the trials."""
        return self.compare([predictor], sets, patches)[0]

    def compare(
        self,
        predictors: Sequence[Predictor],
        sets: Sequence[TrialSet],
        patches: int,
        label: str = "",
        roles: Sequence[Role] = (Role.TUNE,),
        reports: bool = False,
    ) -> list[HeldOut]:
        """`hold_out` for each predictor, on the patches that have cells of these `roles`.

        Only if it `reports` are the cells of `Role.REPORT` estimated, and the baselines with them.
        """
        variables, space = self.archive.variables, self.tiling.space
        places = kept_apart(space.positions, variables.of_site)

        def estimate(predictor: Predictor, moments: Moments, trial: Trial, task: Task) -> HeldOut:
            others, apart = {}, np.full((2, np.count_nonzero(task.wanted)), np.inf)
            if reports:
                others = baselines(moments, places, space.order, task)
                apart = distances(space.positions, space.order, variables.of_site, task)
            if reports and self.lone:
                others[WITHOUT_TIME] = self.lone.estimate(moments, task).mean
            if isinstance(predictor, CorrectedPredictor):
                plain, found = predictor.before_and_after(moments, task)
                others = {UNCORRECTED: plain.mean} | others
            else:
                found = predictor.estimate(moments, task)
            for stage in nested(predictor) if reports else ():
                if isinstance(stage, RespondingPredictor):  # which counts as part of the correction
                    others[UNCORRECTED] = stage.gaussian.estimate(moments, task).mean
            # The truth is a reading, and errs too.
            found = found._replace(variance=found.variance + task.variances[task.wanted])
            truth, (steps, sites) = task.values[task.wanted], cells_of(task.wanted)
            labels = np.full(len(truth), trial.regime, object), trial.roles[task.wanted]
            times = np.zeros(len(steps)) if task.times is None else task.times[steps]
            return HeldOut(*labels, variables.at(sites), truth, found, others, apart, times)

        def run(number: int) -> list[list[HeldOut]]:
            rng = policy.generator(policy.Stream.SCORED_PATCHES, number)
            run = policy.scored_run(len(places))
            shares = sets[number].shares(patches, roles, rng)
            tasks = [
                (trial, sampled(trial.task, self.tiling, run, count, rng))
                for trial, count in shares
            ]
            for trial, task in () if reports else tasks:
                task.wanted[trial.roles == Role.REPORT] = False
            if not (tasks := [(trial, task) for trial, task in tasks if task.wanted.any()]):
                return []
            moments = sets[number].moments()
            return [
                [estimate(p, moments, trial, task) for p in predictors] for trial, task in tasks
            ]

        window = max(predictor.window for predictor in predictors)
        with serial(when=policy.too_small_for_threads(len(places), window)):
            found = [each for of_set in thread_map(run, range(len(sets)), label) for each in of_set]
        return [_joined([each[n] for each in found], variables) for n in range(len(predictors))]

    def validate(
        self, predictor: Predictor, sets: Sequence[TrialSet], patches: int, reports: bool = True
    ) -> HeldOut:
        """The cells that calibrate and, if it `reports`, those that do."""
        roles = Role.CALIBRATE, Role.REPORT
        return self.compare([predictor], sets, patches, "Validating", roles, reports)[0]

    def calibrated(self, predictor: Predictor, held: HeldOut) -> tuple[Calibrated, list[GapScore]]:
        """Learn a predictor's error bars on one set of cells, and score both on another.

        Once scored, the bars are learned again from both sets. The cells of a gap err together, so
        one set holds few independent errors, and chance alone can move its bars by a tenth.
        """
        scored = self.calibration(held, (Role.CALIBRATE,))
        scores = held.at(held.roles == Role.REPORT).scores(scored, predictor.window > 0)
        return Calibrated(predictor, self.calibration(held, (Role.CALIBRATE, Role.REPORT))), scores

    def calibration(self, held: HeldOut, roles: Sequence[Role]) -> Calibration:
        """The error bars that fit the cells of these `roles`."""
        prior, cells = held.estimate.prior, held.at(np.isin(held.roles, roles))
        unit = float(prior.mean()) if prior.any() else self.archive.sites.variance
        return calibrate(cells.estimate, cells.truth, cells.variables, unit)


def _joined(parts: list[HeldOut], variables: Variables) -> HeldOut:
    if not parts:
        nothing = np.empty(0, object), np.empty(0, np.int8), variables.at(np.empty(0, np.intp))
        places = np.empty((2, 0)), np.empty(0)
        return HeldOut(*nothing, np.empty(0), Estimate(*np.empty((5, 0))), {}, *places)
    return HeldOut(
        np.concatenate([part.regimes for part in parts]),
        np.concatenate([part.roles for part in parts]),
        Variables(variables.each, np.concatenate([part.variables.of_site for part in parts])),
        np.concatenate([part.truth for part in parts]),
        Estimate(*np.hstack([np.broadcast_arrays(*part.estimate) for part in parts])),
        {name: np.concatenate([p.baselines[name] for p in parts]) for name in parts[0].baselines},
        np.hstack([part.apart for part in parts]),
        np.concatenate([part.times for part in parts]),
    )
