"""Find readings that the readings around them contradict.

A reading is suspect only if it fails two tests. The first estimates it from nearly all the others,
so a real front or peak, which its neighbours share, passes. A good reading beside a spike fails
that one, so the second estimates it again without any that failed. The second also widens its
error bars where the surroundings are stormy.

Several spikes can make a whole signal fail the first test, and so leave the second with error bars
wide enough to admit them. The second therefore runs as a forward search: it admits the plainly good
readings first, and judges the rest by those.
"""

from dataclasses import replace

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.progress import track
from corrkernel._solve.fitted import Fitted

_GROUPS = 5  # of readings, each of which is estimated from the others
# A reading fails beyond this many half-widths of this interval: 6.6 deviations of a Gaussian, and
# more where errors have heavy tails. Spikes in an archive hardly move so narrow an interval.
_FACTOR, _LEVEL = 4.0, 0.9
_PLAINLY_GOOD = 1.0  # the factor with which the forward search starts
_APPEALS = 3  # further rounds at most. Each reading that passes speaks for the rest of a peak


def suspects(
    fitted: Fitted, values: Floats, times: Floats | None, noise: Floats | None, causal: bool = False
) -> Bools:
    """The suspect readings of the targets, and any that the model's transform cannot take."""
    impossible = fitted.variables.refuses(values)
    task = fitted.task(np.where(impossible, np.nan, values), times, noise)
    tested, group = task.seen & fitted.variables.targets, fitted.sites.ranks[None]
    if fitted.timing and task.times is not None:
        steps = np.round(fitted.timing.counted(task.times))
        group = group + 2 * steps.astype(np.intp)[:, None]

    def failing(cells: Bools, factor: float, steady: bool) -> Bools:
        if not cells.any():
            return cells
        filled = fitted.fill(
            replace(task, seen=task.seen & ~cells, wanted=cells), causal, "", steady
        )
        reach = factor * filled.widths(_LEVEL) * np.sqrt(filled.std**2 + task.variances)
        return cells & (np.abs(fitted.variables.miss(task.values, filled.mean)) > reach)

    failed = np.zeros_like(tested)
    for number in track(range(_GROUPS), "Looking for suspect readings", _GROUPS):
        failed |= failing(tested & (group % _GROUPS == number), _FACTOR, steady=True)
    failed = failing(failed, _PLAINLY_GOOD, steady=False)
    for _ in range(_APPEALS):
        upheld = failing(failed, _FACTOR, steady=False)
        if np.array_equal(upheld, failed):
            break
        failed = upheld
    return impossible | failed
