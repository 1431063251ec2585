"""Choose sensors: add the best one at a time, then move each while that lowers the error."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.progress import report, track
from corrkernel._place.forecast import ExpectedErrors
from corrkernel._place.network import Network

MOST_SENSORS = 4000
_POOL = 4096  # with more candidates or scored sites than this, even samples stand for them
# On a grid so large that any pool is a thin sample, this many sites to a sensor will do. The work
# grows with the square of the pool.
_LARGE_GRID, _POOL_PER_SENSOR, _LEAST_POOL = 8 * _POOL, 12, 1200
_WORTH_A_MOVE = 1e-4  # of what the sensor contributes
_MOVING_WORK = 3e10  # matrix entries that the moves of one search may visit
_ROUNDING = 1 + 1e-9  # of a sum of costs


@dataclass(frozen=True, eq=False)
class Rules:
    """Where sensors may go. Arrays are over the sites."""

    allowed: Bools
    installed: Ints
    costs: Floats
    positions: Floats
    spacing: float  # the least distance from a new sensor to any other

    @cached_property
    def _least(self) -> float:
        """The spacing, less what rounding the positions can have taken from a distance."""
        return max(0.0, self.spacing - 2**-25 * float(np.ptp(self.positions, axis=0).max()))

    def near(self, site: int, among: Ints) -> Bools:
        """Which of the sites `among` a sensor at `site` rules out, itself included."""
        if not self._least:
            return np.asarray(among == site)
        apart = np.linalg.norm(self.positions[among] - self.positions[site], axis=1)
        return np.asarray(apart < self._least)

    def open_sites(self) -> Bools:
        """The sites that a first new sensor could take."""
        free = self.allowed.copy()
        free[self.installed] = False
        if self.spacing and len(self.installed):
            apart = cKDTree(self.positions[self.installed]).query(self.positions)[0]
            free &= apart >= self._least
        return free

    def packing(self) -> Ints:
        """Many sites that keep the spacing: the best of a first fit along each axis."""
        tree, found = cKDTree(self.positions), []
        for axis in range(self.positions.shape[1]):
            free, taken = self.open_sites(), []
            for site in np.lexsort(np.roll(self.positions, axis, axis=1).T):
                if free[site]:
                    taken.append(site)
                    free[tree.query_ball_point(self.positions[site], self._least)] = False
            found.append(np.array(taken, np.intp))
        return max(found, key=len)


class Search:
    """Plans under one forecast and one set of rules. Each is a list of sites, best first.

    The installed sensors lead every plan.
    """

    def __init__(self, forecast: ExpectedErrors, rules: Rules) -> None:
        self._forecast, self._rules, self._open = forecast, rules, rules.open_sites()
        self._work = _MOVING_WORK

    def by_count(self, count: int) -> Ints:
        """`count` new sensors, or the most for which the spacing was found to leave room."""
        if not count:
            return self._rules.installed
        self._start(count)
        self._grow(count)
        if len(self._new) < count:  # the best sites, taken first, waste room
            packed = self._rules.packing()
            if len(packed) < count:
                return max(self._plan(), np.append(self._rules.installed, packed), key=len)
            self._start(count, packed)
            self._grow(count, among=np.isin(self._sites, packed))
        self._improve()
        return self._ranked()

    def by_budget(self, budget: float) -> Ints:
        """Sensors that cost `budget` at most.

        Buying by gain per cost can miss one dear site that beats all the cheap ones, so buying by
        gain alone is tried too.
        """
        self._open &= self._rules.costs <= budget * _ROUNDING
        costs, plans = np.sort(self._rules.costs[self._open]), []
        most = int((np.cumsum(costs) <= budget * _ROUNDING).sum())
        if not most:
            return self._rules.installed
        for thrifty in (True, False) if np.ptp(costs) else (True,):
            self._work = _MOVING_WORK / 2
            self._start(min(most, MOST_SENSORS))
            self._grow(MOST_SENSORS, budget, thrifty)
            self._improve(budget)
            self._grow(MOST_SENSORS, budget, thrifty)
            plans.append((self._network.error(), self._ranked()))
        return min(plans, key=lambda plan: plan[0])[1]

    def by_target(self, target: float) -> Ints:
        """Few or cheap sensors whose expected RMSE is within `target`, or else all that fit."""
        installed = len(self._rules.installed)
        if not self._open.any() or (installed and self._meets(self._rules.installed, target)):
            return self._rules.installed
        self._start(0)
        while True:
            wanted = min(MOST_SENSORS, max(8, len(self._new) * 3 // 2))
            self._grow(wanted, thrifty=True)
            curve = self._forecast.rmse(self._plan())
            if curve[-1] <= target:
                break
            if len(self._new) < wanted or wanted == MOST_SENSORS:
                return self._plan()
        spare = self._new[max(1, int(np.argmax(curve <= target)) - installed) :]
        for sensor in spare:
            self._remove(sensor)
        # A long plan is scored on fewer folds, so the shortened one may miss the target.
        while spare and not self._meets(self._plan(), target):
            self._add(spare.pop(0))
        best = list(self._new)
        while self._new and self._work > 0:  # moves may save sensors
            self._work -= 5000 * len(self._new) ** 2  # about what the forecast costs
            self._improve(self._costs[self._new].sum())
            if not self._meets(self._plan(), target):
                break
            best = list(self._new)
            self._remove(min(best, key=lambda s: self._network.loss(s) / self._prices[s]))
        return self._ranked(best)

    def _meets(self, plan: Ints, target: float) -> bool:
        return bool(self._forecast.rmse(plan)[-1] <= target)

    def _start(self, count: int, also: Ints | None = None) -> None:
        """Begin with the installed sensors, on a pool of sites with room for `count` more."""
        forecast, rules, size = self._forecast, self._rules, _POOL
        if count and len(self._open) > _LARGE_GRID:
            size = min(size, max(_LEAST_POOL, _POOL_PER_SENSOR * (count + len(rules.installed))))
        size = max(size, count * 3 // 2)
        stake = forecast.importance * forecast.prior
        scored, chance = forecast.sample(stake, size)
        # Sites outside the region can tell of it too, and cheap ones are likelier to be bought.
        promise = np.where(stake > 0, stake, 0.1 * stake.mean()) + 1e-9 * stake.mean()
        prices = rules.costs + 1e-9 * (rules.costs[self._open].mean() or 1.0)
        candidates = forecast.sample(np.where(self._open, promise / prices, 0.0), size)[0]
        parts = [scored, candidates, rules.installed, *([] if also is None else [also])]
        sites = self._sites = np.unique(np.concatenate(parts))
        self._weights = np.zeros(len(sites))
        self._weights[np.searchsorted(sites, scored)] = forecast.importance[scored] / chance
        self._costs, self._prices = rules.costs[sites], prices[sites]
        self._reset()

    def _reset(self) -> None:
        sites, forecast = self._sites, self._forecast
        self._network = Network(
            forecast.kernel.block(sites, sites), self._weights, forecast.noise[sites]
        )
        self._unobserved = self._network.error()
        self._new: list[int] = []
        self._blocks = (~self._open[sites]).astype(np.intp)  # reasons against each site
        for sensor in np.searchsorted(sites, self._rules.installed):
            self._network.toggle(sensor)

    def _plan(self) -> Ints:
        return np.append(self._rules.installed, self._sites[self._new])

    def _near(self, sensor: int) -> Bools:
        return self._rules.near(self._sites[sensor], self._sites)

    def _add(self, sensor: int) -> None:
        self._network.toggle(sensor)
        self._new.append(sensor)
        self._blocks += self._near(sensor)

    def _remove(self, sensor: int) -> None:
        self._network.toggle(sensor)
        self._new.remove(sensor)
        self._blocks -= self._near(sensor)

    def _affordable(self, budget: float) -> Bools:
        return np.asarray(self._costs + self._costs[self._new].sum() <= budget * _ROUNDING)

    def _grow(
        self, count: int, budget: float = np.inf, thrifty: bool = False, among: Bools | bool = True
    ) -> None:
        """Add the site of most gain, per cost if `thrifty`, until there are `count` or no room."""
        while len(self._new) < count:
            report("Placing sensors", len(self._new), count)
            free = np.flatnonzero((self._blocks == 0) & self._affordable(budget) & among)
            if not len(free):
                break
            merit = self._network.gains()[free] / (self._prices[free] if thrifty else 1.0)
            self._add(int(free[merit.argmax()]))
        report("Placing sensors", count, count)

    def _improve(self, budget: float = np.inf) -> None:
        """Move each sensor in turn to its best site, until none moves or the work is spent."""
        network, moved = self._network, True
        # Once next to nothing is left to explain, rounding would decide the moves.
        while moved and network.error() > 1e-7 * self._unobserved:
            moved = False
            for sensor in track(list(self._new), "Moving sensors", len(self._new)):
                free = (self._blocks == self._near(sensor)) & ~network.chosen
                free &= self._affordable(budget + self._costs[sensor])
                if self._work < 0 or not free.any():
                    continue
                falls = np.where(free, network.moves(sensor), -np.inf)
                pays = falls.max() > _WORTH_A_MOVE * abs(network.loss(sensor))
                self._work -= (3 if pays else 1) * max(len(free), 1000) ** 2
                if pays:
                    self._remove(sensor)
                    self._add(int(falls.argmax()))
                    moved = True

    def _ranked(self, sensors: list[int] | None = None) -> Ints:
        """The plan in the order in which its sensors, taken one at a time, gain the most."""
        among = np.isin(np.arange(len(self._sites)), self._new if sensors is None else sensors)
        self._reset()
        self._grow(int(among.sum()), among=among)
        return self._plan()
