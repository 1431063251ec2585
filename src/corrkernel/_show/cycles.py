"""The cycles of a model's mean, each over one turn."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from corrkernel._archive.times import DAY
from corrkernel._base.arrays import Floats
from corrkernel._prior.mean import Cycle, Mean
from corrkernel._prior.variables import Variables
from corrkernel._run.parts import ModelParts
from corrkernel._show import charts
from corrkernel._show.canvases import quantity
from corrkernel._show.panels import Panel
from corrkernel._solve.fitted import Timing

_POINTS = 337  # on a turn: half-hours of a week
_MOST_SITES = 2000
_FIRST_MONDAY = 4 * DAY  # after the origin of times
# The label of the axis, the seconds in its unit, and when a turn starts.
_CALENDAR = {
    "year": ("day of the year", DAY, 0.0),
    "week": ("days from Monday", DAY, _FIRST_MONDAY),
    "day": ("hour of the day", DAY / 24, 0.0),
    "tide": ("hours", DAY / 24, 0.0),
}


def of_cycles(model: ModelParts) -> list[Panel]:
    """A panel for each cycle of the first target: its mean over the sites, and their spread."""
    if not (timing := model.fitted.timing):
        return []
    sites = np.flatnonzero(model.fitted.variables.of_site == 0)
    sites = sites[:: 1 + len(sites) // _MOST_SITES]
    mean, variables = timing.folds.moments.mean.at(sites), model.fitted.variables.at(sites)
    cycles, panels = [part for part in mean.parts if isinstance(part, Cycle) and not part.year], []
    # The weekend repeats only after a week, and a week is drawn with its days.
    turns = {
        ("week", 7 * c.period) if c.name == "weekend" else (c.name, c.period): None for c in cycles
    }
    shown = {(name, round(period, 6)): period for name, period in turns} if len(sites) else {}
    for (name, _), period in shown.items():
        label, unit, start = _CALENDAR.get(name, ("steps", timing.step, timing.origin))
        along = np.linspace(0, period, _POINTS)
        times = along + (start - timing.origin) / timing.step
        kin = ("week", "weekend", "day") if name == "week" else ()
        own = [c for c in cycles if c.name in kin or (c.name, c.period) == (name, period)]
        values = variables.inverse(_with_only(mean, own)(times))
        title = f"Cycle of the {name}" if name in _CALENDAR else f"Cycle of {name}"
        panels.append(
            charts.cycle(title, along * timing.step / unit, values, label, quantity(model.grid))
        )
    seasonal = [part for part in mean.parts if isinstance(part, Cycle) and part.year and len(sites)]
    units = quantity(model.grid)
    return panels + [_by_season(part, mean, variables, timing, units) for part in seasonal]


def _by_season(part: Cycle, mean: Mean, variables: Variables, timing: Timing, label: str) -> Panel:
    """The day, with the `part` by which it changes, at four times of the year."""
    usual = [each for each in mean.parts if isinstance(each, Cycle) and each.name == "day"]
    days = _with_only(mean, [part, *usual])
    curves = {
        name: variables.inverse(days(times)).mean(axis=1)
        for name, times in _days_of_seasons(part, timing)
    }
    hours = np.linspace(0, 24, _POINTS)
    return charts.cycles("The day by season", hours, curves, "hour of the day", label)


def _days_of_seasons(part: Cycle, timing: Timing) -> Iterator[tuple[str, Floats]]:
    """The names and the times of four days, spread over the seasons that the archive has."""
    assert part.year
    for share in (np.arange(4) + 0.5) / 4:
        midnight = (timing.origin + share * min(part.span, part.year) * timing.step) // DAY * DAY
        number = 1 + int(midnight % (part.year * timing.step) / DAY)
        yield f"day {number}", timing.counted(midnight + np.linspace(0, DAY, _POINTS))


def _with_only(mean: Mean, parts: list[Cycle]) -> Mean:
    widths = [part.functions(np.zeros(1)).shape[1] for part in mean.parts]
    kept: Floats = np.repeat([part in parts for part in mean.parts], widths).astype(float)
    return replace(mean, loadings=mean.loadings * kept)
