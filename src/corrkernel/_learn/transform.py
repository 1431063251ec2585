"""Choose each variable's transform, and bring several variables to one scale."""

import numpy as np
from scipy.special import ndtri

from corrkernel._base.arrays import Floats
from corrkernel._learn import policy
from corrkernel._learn.archive import Archive
from corrkernel._learn.held_out import Scorer
from corrkernel._learn.trial_sets import trial_sets
from corrkernel._learn.tuning import tune
from corrkernel._prior import transforms
from corrkernel._prior.directions import prevailing
from corrkernel._prior.parameters import Sites
from corrkernel._prior.transforms import CIRCULAR, INTERMITTENT
from corrkernel._prior.variables import Variables
from corrkernel._solve.predictor import LocalisedPredictor
from corrkernel._solve.task import Task

AUTO = "auto"
_POWERS = ("none", "sqrt", "log")  # each compresses more than the one before
_OFTEN = 0.05  # the share of zeros beyond which they are a state of their own, such as "dry"


def open_archive(
    values: Floats,
    noise: Floats | None,
    times: Floats | None,
    sites: Sites,
    variables: Variables,
    rank: int | None,
) -> Archive:
    """The archive under the transforms that predict best in the user's units.

    Each transform is tried once, on all the variables that it may suit together. A helper has no
    error to judge by, and follows the targets.
    """
    options = []
    for number, variable in enumerate(variables.each):
        names = [variable.transform]
        if variable.transform == AUTO:
            its_sites = variables.of_site == number
            own = values if its_sites.all() else values[:, its_sites]
            names = _candidates(own, variable.target) if own.size else ["none"]
        options.append(names)
    of_helpers = {n: options[n] for n, variable in enumerate(variables.each) if not variable.target}
    options = [names[:1] if n in of_helpers else names for n, names in enumerate(options)]

    def under(names: list[str]) -> Archive:
        names = _with_helpers(names, of_helpers)
        scaled, seen = _measured(variables, names, values), np.isfinite(values)
        variance = None if noise is None else scaled.noise_variance(values, noise)
        given = Task(scaled.forward(values), seen, seen, times, variance, scaled.circles)
        return Archive(given, sites, scaled, rank)

    if (trials := max(map(len, options))) == 1:
        return under([names[0] for names in options])
    tried = [[names[: trial + 1][-1] for names in options] for trial in range(trials)]
    errors, widths = np.array([_losses(under(names)) for names in tried]).T.transpose(0, 2, 1)
    # If a transform lowers the error, and clearly improves that or the error bars, the one with the
    # likeliest error bars is taken from all that lower it.
    lower = errors < errors[0]
    clear = (errors < policy.WORTHWHILE * errors[0]) | (widths < policy.WORTHWHILE * widths[0])
    best = np.where(lower & (lower & clear).any(axis=0), widths, np.inf).argmin(axis=0)
    return under([tried[trial][number] for number, trial in enumerate(best)])


def _with_helpers(names: list[str], options: dict[int, list[str]]) -> list[str]:
    """These transforms, with each helper's as strong as any target's if its `options` allow that.

    A power law then stays a straight line. A logarithm that followed a skewed helper as it is would
    grow exponentially in a flood.
    """
    of_targets = [name for number, name in enumerate(names) if number not in options]
    strongest = max((_POWERS.index(name) for name in of_targets if name in _POWERS), default=0)
    allowed, found = _POWERS[: strongest + 1], names.copy()
    for number, own in options.items():
        found[number] = next((name for name in own[::-1] if name in allowed), own[0])
    return found


def _candidates(values: Floats, target: bool) -> list[str]:
    """The transforms worth a trial: only "none" unless the data are often zero, or skewed."""
    seen = np.isfinite(values)
    # Far from zero every transform is nearly linear.
    if not 0 <= np.nanmin(values) <= values.mean(where=seen) / 2:
        return ["none"]
    known = values[seen]
    if np.mean(known == 0) > _OFTEN:
        return ["none", INTERMITTENT if target else "sqrt"]
    centred = known[:: 1 + len(known) // 10**6] - known.mean()
    if not np.mean((centred / (centred.std() or 1)) ** 3) > 1:
        return ["none"]
    return ["none", "sqrt", "log"] if known.min() > 0 else ["none", "sqrt"]


def _measured(variables: Variables, names: list[str], values: Floats) -> Variables:
    """The variables under these transforms and, if there are several, each of unit variance."""
    each, bearings = [], np.zeros(values.shape[1])
    for number, (stated, name) in enumerate(zip(variables.each, names, strict=True)):
        variable, sites = stated._replace(transform=name), variables.of_site == number
        own = values if sites.all() else values[:, sites]
        if np.any(own < variable.least):
            variable = variable._replace(least=-np.inf)
        if np.any(own > variable.most):
            variable = variable._replace(most=np.inf)
        if name == CIRCULAR:
            bearing, bearings[sites] = prevailing(own, variable.turn)
            least = -variable.turn / 2 if np.any(own < 0) else 0.0
            variable = variable._replace(bearing=bearing, least=least)
        elif name == INTERMITTENT:
            variable = variable._replace(dry=_dry_root(transforms.forward(name, own)))
        if len(names) > 1:
            own = variable.forward(own, bearings[sites])
            if (own := own[:, np.isfinite(own).any(axis=0)]).size:
                scale = np.sqrt(np.nanvar(own, axis=0).mean()) or np.nanstd(own) or 1.0
                variable = variable._replace(centre=float(np.nanmean(own)), scale=float(scale))
        each.append(variable)
    return Variables(tuple(each), variables.of_site, bearings if CIRCULAR in names else None)


def _dry_root(roots: Floats) -> float:
    """The mean below zero of a Gaussian with these positive `roots` and this share of zeros."""
    wet, dry = roots[roots > 0], np.count_nonzero(roots == 0)
    if not len(wet) or not dry:
        return 0.0
    share = dry / (dry + len(wet))
    edge = ndtri(share)
    density = np.exp(-(edge**2) / 2) / np.sqrt(2 * np.pi)
    return float(-wet.mean() * (density / share + edge) / (density / (1 - share) - edge))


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
