"""Placing sensors, and the plan that results."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

import numpy as np
import pandas as pd

from corrkernel._api.types import ModelT, PerSite, SiteSet
from corrkernel._archive.labels import listing
from corrkernel._archive.site_sets import area_shares, per_site, site_list
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.checks import number, whole
from corrkernel._base.warning import warn
from corrkernel._place import MOST_SENSORS, ExpectedErrors, Rules, Search
from corrkernel._run.fill import checked_noise
from corrkernel._run.parts import ModelParts

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Placement(Generic[ModelT]):
    """Where to measure. Sensors already installed come first, then the new ones, best first.

    Errors are in the data's units, over the region of interest, for signals rebuilt one at a time.

    Attributes
    ----------
    model : Model
    indices : array of int, of shape (sensors,)
        Flat C-order indices into the whole grid.
    expected_rmse : array of shape (sensors,)
        The RMSE to expect with the first 1, 2, ... of the sensors.
    rmse_if_lost : array of shape (sensors,)
        The RMSE to expect with all the sensors but that one.
    installed : array of bool, of shape (sensors,)
        True for the sensors that were there already.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> plan = ck.fit(archive).place(3)
    >>> bool(plan.expected_rmse[2] < plan.expected_rmse[0])
    True
    """

    model: ModelT
    indices: Ints
    expected_rmse: Floats
    rmse_if_lost: Floats
    installed: Bools
    _costs: Floats | None  # of each sensor
    _unobserved_rmse: float  # with no sensor at all
    _parts: ModelParts

    @property
    def sites(self) -> pd.DataFrame:
        """A row per sensor: its flat index, its name or coordinates, and the arrays above.

        With costs there is also a column ``cost``, which is zero for installed sensors.
        """
        own: dict[str, Any] = {"installed": self.installed}
        if self._costs is not None:
            own["cost"] = self._costs
        own |= {"expected_rmse": self.expected_rmse, "rmse_if_lost": self.rmse_if_lost}
        table = self._parts.grid.describe(self.indices)
        if "index" not in table:
            table.insert(0, "index", self.indices)
        return table.assign(**own)

    def plot(self, *, figure: "Figure | None" = None) -> "Figure":
        """Draw the sensors on a map, and the expected error against their number.

        Returns
        -------
        Figure
            `figure`, or a new one of pyplot's.

        Examples
        --------
        >>> plan.plot().savefig("sensors.png")
        """
        from corrkernel._show import panels, pictures

        drawn = pictures.of_placement(self._parts, self.indices, self.expected_rmse)
        return panels.compose(drawn, figure)

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        old = int(self.installed.sum())
        text = f"{len(self) - old:,} sensor{'s' * (len(self) - old != 1)}"
        text += f" beside {old:,} installed" if old else ""
        text += "" if self._costs is None else f", costing {self._costs.sum():g}"
        return (
            f"<Placement of {text}: expected RMSE {self.expected_rmse[-1]:.4g}, "
            f"against {self._unobserved_rmse:.4g} with none>"
        )


class SiteArguments(NamedTuple):
    """The arguments of `Model.place` that name sites, or give a value for each."""

    costs: PerSite | None
    allowed: SiteSet | None
    forbidden: SiteSet | None
    installed: SiteSet | None
    region: SiteSet | None
    noise: PerSite | None


def place(
    model: ModelT,
    parts: ModelParts,
    given: SiteArguments,
    spacing: float,
    n: int | None,
    target_rmse: float | None,
    budget: float | None,
) -> Placement[ModelT]:
    """`Model.place`, for the one goal that is not None."""
    rules = _rules(parts, given, spacing)
    weights = area_shares(parts.grid, parts.inside, given.region)
    forecast = ExpectedErrors(parts.fitted, weights, _noise(parts, given.noise, rules))
    if n is not None:
        sensors = _by_count(forecast, rules, whole(n, "n", least=0 if len(rules.installed) else 1))
    elif target_rmse is not None:
        sensors = _by_target(forecast, rules, number(target_rmse, "target_rmse", least=0))
    else:
        sensors = _by_budget(forecast, rules, number(budget, "budget", least=0))
    old = np.arange(len(sensors)) < len(rules.installed)
    curve = forecast.rmse(sensors)
    return Placement(
        model,
        np.flatnonzero(parts.inside)[sensors],
        curve[1:],
        forecast.rmse_without(sensors),
        old,
        None if given.costs is None else np.where(old, 0.0, rules.costs[sensors]),
        float(curve[0]),
        parts,
    )


def unobserved_rmse(plan: Placement[ModelT]) -> float:
    """The RMSE to expect with no sensor at all, for the report."""
    return plan._unobserved_rmse  # noqa: SLF001


def _rules(model: ModelParts, given: SiteArguments, spacing: float) -> Rules:
    """Where sensors may go and what they cost, on the sites of the domain."""
    grid, inside = model.grid, model.inside
    costs, allowed, forbidden, installed, _, _ = given
    prices = per_site(1.0 if costs is None else costs, grid, inside, "costs")[inside]
    if (prices < 0).any():
        raise ValueError(f"The costs must not be negative, but the least is {np.nanmin(prices):g}.")
    free = np.ones(grid.size, bool)
    if allowed is not None:
        free = np.isin(np.arange(grid.size), site_list(allowed, grid, inside, "allowed sites"))
    if forbidden is not None:
        free[site_list(forbidden, grid, inside, "forbidden sites")] = False
    old = site_list([] if installed is None else installed, grid, inside, "installed sensors")
    if not inside[old].all():
        raise ValueError(
            f"The installed sensors at the flat indices {listing(old[~inside[old]])} are outside "
            "the model's domain. Leave them out; see `model.mask`."
        )
    _check_limit(len(old), "installed sensors")
    positions = model.fitted.sites.positions
    # `site_positions` gives these groups to the x, y and z of the globe alone.
    on_globe = list(model.fitted.sites.groups[:3]) == [0, 0, 1]
    return Rules(
        allowed=free[inside] & np.isfinite(prices),
        installed=np.searchsorted(np.flatnonzero(inside), old),
        costs=np.where(np.isfinite(prices), prices, 0.0),
        positions=positions[:, :3] if on_globe else positions,
        spacing=number(spacing, "spacing", least=0),
    )


def _noise(model: ModelParts, noise: Any, rules: Rules) -> Floats:
    inside, used = model.inside, rules.allowed.copy()
    used[rules.installed] = True
    deviations = per_site(0.0 if noise is None else noise, model.grid, inside, "noise")[inside]
    return checked_noise(deviations, used, "site that has a sensor or may get one")


def _check_limit(count: int, things: str) -> None:
    if count > MOST_SENSORS:
        raise ValueError(
            f"{count:,} {things} are past the limit of {MOST_SENSORS:,}. Plan one region at a time."
        )


def _by_count(forecast: ExpectedErrors, rules: Rules, count: int) -> Ints:
    _check_limit(count, "sensors")
    if count > (room := int(rules.open_sites().sum())):
        raise ValueError(
            f"{count:,} sensors need as many sites, but only {room:,} of the domain's "
            f"{len(rules.allowed):,} are allowed and clear of installed sensors. Ask for fewer, or "
            "allow more sites."
        )
    sensors = Search(forecast, rules).by_count(count)
    if (found := len(sensors) - len(rules.installed)) < count:
        raise ValueError(
            f"With a spacing of {rules.spacing:g}, room was found for only {found:,} new sensors, "
            f"not {count:,}. Ask for fewer, or lower the spacing."
        )
    return sensors


def _by_target(forecast: ExpectedErrors, rules: Rules, target: float) -> Ints:
    sensors = Search(forecast, rules).by_target(target)
    if not len(sensors):
        raise ValueError("No site of the domain may take a sensor. Allow some sites.")
    if (best := forecast.rmse(sensors)[-1]) > target:
        new = len(sensors) - len(rules.installed)
        why = "the limit" if new == MOST_SENSORS else "all that the constraints leave room for"
        raise ValueError(
            f"The target RMSE {target:g} is out of reach: {new:,} new sensors, which is {why}, "
            f"give {best:.4g}. Raise the target, lower the noise, or relax the constraints."
        )
    return sensors


def _by_budget(forecast: ExpectedErrors, rules: Rules, budget: float) -> Ints:
    prices = rules.costs[rules.open_sites()]
    if not len(prices):
        raise ValueError("No site of the domain may take a new sensor. Allow some sites.")
    sensors = Search(forecast, rules).by_budget(budget)
    if (new := len(sensors) - len(rules.installed)) == 0:
        raise ValueError(
            f"The budget of {budget:g} buys no sensor: the cheapest site costs {prices.min():g}."
        )
    if new == MOST_SENSORS:
        warn(f"The plan stops at the limit of {MOST_SENSORS:,} sensors.")
    return sensors
