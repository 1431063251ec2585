"""Choose each variable's transform, and bring several variables to one scale."""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Floats
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.held_out import Scorer
from corrkernel._learn.trial_sets import trial_sets
from corrkernel._learn.tuning import tune
from corrkernel._prior import transforms
from corrkernel._prior.parameters import Sites
from corrkernel._prior.variables import Variables
from corrkernel._solve.predictor import LocalisedPredictor

AUTO = "auto"


def open_archive(
    values: Floats, times: Floats | None, sites: Sites, variables: Variables, rank: int | None
) -> Archive:
    """The archive under the transforms that predict best in the user's units.

    Each transform is tried once, on all the variables that it may suit together. A helper has no
    error to judge by, and stays as it is.
    """
    options = []
    for number, variable in enumerate(variables.each):
        names = [variable.transform]
        if variable.transform == AUTO:
            own = values[:, variables.of_site == number]
            names = transforms.candidates(own) if variable.target and own.size else ["none"]
        options.append(names)

    def under(names: list[str]) -> Archive:
        scaled = _scaled(variables, names, values)
        return Archive(scaled.forward(values), times, sites, scaled, rank)

    if (trials := max(map(len, options))) == 1:
        return under([names[0] for names in options])
    tried = [[names[: trial + 1][-1] for names in options] for trial in range(trials)]
    errors, widths = np.array([_losses(under(names)) for names in tried]).T.transpose(0, 2, 1)
    # If transforms help, the one with the likeliest error bars is taken from all that do.
    worthwhile = (errors < errors[0]) & (errors.min(axis=0) < policy.WORTHWHILE * errors[0])
    best = np.where(worthwhile, widths, np.inf).argmin(axis=0)
    return under([tried[trial][number] for number, trial in enumerate(best)])


def _scaled(variables: Variables, names: list[str], values: Floats) -> Variables:
    """The variables under these transforms and, if there are several, each of unit variance."""
    each = [
        variable._replace(transform=name)
        for variable, name in zip(variables.each, names, strict=True)
    ]
    for number, variable in enumerate(each if len(each) > 1 else []):
        own = transforms.forward(variable.transform, values[:, variables.of_site == number])
        if (own := own[:, np.isfinite(own).any(axis=0)]).size:
            scale = np.sqrt(np.nanvar(own, axis=0).mean()) or np.nanstd(own) or 1.0
            each[number] = variable._replace(centre=float(np.nanmean(own)), scale=float(scale))
    return replace(variables, each=tuple(each))


def _losses(archive: Archive) -> list[tuple[float, float]]:
    """Each variable's held-out error after a short tuning, and the width of its error bars.

    The error lies between the MAE and the RMSE. A transform gives medians, which cost RMSE as long
    as the errors are large. Later stages make those of a series far smaller than they are here,
    so it is judged by the MAE alone.
    """
    count, sites = archive.observed.shape
    in_time = archive.task.times is not None
    probe = policy.series_probe(count, sites, None) if in_time else policy.LONE_PROBE
    parameters = tune(archive, archive.guess, probe, 2 * policy.ROUGH, "Choosing a transform")
    predictor = LocalisedPredictor(archive.sites, parameters, probe)
    scorer = Scorer.of(archive, archive.guess)
    held = scorer.hold_out(
        predictor, trial_sets(archive, probe.window), policy.scored_patches(sites)
    )
    parts = (held.at(held.variables.of_site == n) for n in range(len(archive.variables.each)))
    return [(np.sqrt(p.loss(1) * p.loss(1 if in_time else 2)), p.width()) for p in parts]
