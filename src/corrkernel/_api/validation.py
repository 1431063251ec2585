"""How well a model did on data that it had not seen."""

import textwrap
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from corrkernel._learn.baselines import CYCLE, MEAN
from corrkernel._learn.held_out import STAGES, UNCORRECTED, WITHOUT_TIME
from corrkernel._learn.new_places import LEFT_OUT
from corrkernel._learn.trials import OWN_GAPS
from corrkernel._learn.user_split import USERS_CELLS
from corrkernel._show.tables import ReportTable
from corrkernel._solve.fitted import Forecast, GapScore

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from corrkernel._show.panels import Panel

_ASKED_FOR = (LEFT_OUT, USERS_CELLS)  # kinds of gap that the call itself chose
_WIDTH = 100  # of the printed tables
_MENTIONED = 0.05  # the share of the gaps from which those that were not tried are mentioned
UNTESTED = "The archive is too small to hold anything out: the error bars are untested."
_ALONE, _IN_TIME, _CORRECTED = "each signal alone", "with time", "with the correction"

_TELLING_CELLS = 50  # a score on fewer is much a matter of chance
_FAR_BETTER, _EXACT = 1.5, 1e-3  # ratios of errors


class Figures(NamedTuple):
    """The scores of one variable, in its own units."""

    rmse: float
    mae: float
    coverage: float
    baselines: dict[str, float]

    @property
    def best_baseline(self) -> tuple[str, float]:
        """The name and the RMSE of the simple method that did best."""
        return min(self.baselines.items(), key=lambda pair: pair[1])


class Validation:
    """Held-out error and coverage, beside simple baselines on the same cells.

    The single figures are for the archive's own kind of gap or, if it is complete, for a mix of
    densities and shapes. After a fill at new places they are for whole stations left out, and from
    `validate` for the cells that were hidden. With several targets each is a dict by variable, in
    that variable's units. Print the object to see what each part of the model gained.

    Attributes
    ----------
    rmse, mae : float
        Errors in the data's units.
    coverage : float
        The share of held-out cells inside their 95% intervals.
    expected_rmse : float
        The error to expect in the gaps that this archive really has, which may be longer or wider
        than those held out. It is NaN if the archive has none.
    baselines : dict
        RMSE of the mean, of inverse-distance interpolation of the anomaly and of gappy POD at its
        best rank. Where there are times, also of linear interpolation in time, of the mean cycle,
        and of the two together.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(30, 8)).cumsum(axis=1)
    >>> validation = ck.fit(archive).validation
    >>> validation.rmse < validation.baselines["mean"]
    True
    """

    rmse: float | dict[Hashable, float]
    mae: float | dict[Hashable, float]
    coverage: float | dict[Hashable, float]
    expected_rmse: float | dict[Hashable, float]
    baselines: dict[str, float] | dict[Hashable, dict[str, float]]

    def __init__(
        self,
        rows: Sequence[GapScore],
        targets: Sequence[Hashable] = (),
        forecasts: Sequence[Forecast] = (),
    ) -> None:
        self._rows = {name: [row for row in rows if row.variable == str(name)] for name in targets}
        self._rows = self._rows or {"": list(rows)}
        each = figures_of(self)
        first = next(iter(each.values()))
        for field in Figures._fields:
            values = {name: getattr(figures, field) for name, figures in each.items()}
            setattr(self, field, values if len(each) > 1 else getattr(first, field))
        self._forecasts = list(forecasts)
        errors = {forecast.variable: forecast.rmse for forecast in forecasts}
        expected = {name: errors.get(str(name), np.nan) for name in self._rows}
        self.expected_rmse = expected if len(each) > 1 else next(iter(expected.values()))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each kind of gap: cells, rmse, mae, coverage, and each baseline's RMSE.

        With several targets, the index has the levels ``variable`` and ``gaps``.
        """
        tables = {name: _table(rows) for name, rows in self._rows.items()}
        if len(tables) == 1:
            return next(iter(tables.values()))
        return pd.concat(tables, names=["variable", "gaps"])

    def plot(self, *, figure: "Figure | None" = None) -> "Figure":
        """Draw the error beside the baselines, and the error and coverage by distance to data.

        Of several targets, the first that has held-out cells is drawn.

        Returns
        -------
        Figure
            `figure`, or a new one of pyplot's.

        Examples
        --------
        >>> validation.plot().savefig("validation.png")
        """
        from corrkernel._show import panels

        if not (drawn := validation_panels(self)):
            raise ValueError(UNTESTED)
        return panels.compose(drawn, figure)

    def __str__(self) -> str:
        scored = {name: rows for name, rows in self._rows.items() if rows}
        if not scored:
            return UNTESTED
        usual = {
            n: [row for row in rows if row.regime not in _ASKED_FOR] for n, rows in scored.items()
        }
        usual = {name: rows for name, rows in usual.items() if rows}
        listed = [row for rows in scored.values() for row in rows]
        listed = [row for row in listed if len(self._rows) == 1 or row.regime in _ASKED_FOR]
        tables = [_by_gap(listed, len(self._rows) > 1)] if listed else []
        tables += [_by_part(usual)] if usual else []
        return "\n\n".join(tables) + _expected(self._forecasts)

    def _repr_html_(self) -> str:
        from corrkernel._show.templates import view

        table = shown_table(self)
        notes = [_expected(self._forecasts).strip() if table else UNTESTED]
        return view("Validation", headline_facts(self), table, list(filter(None, notes)))

    def __repr__(self) -> str:
        texts = []
        for name, (rmse, _, coverage, baselines) in _scored(self).items():
            others = ", ".join(f"{method} {error:.4g}" for method, error in baselines.items())
            start = f"{name}: " * (len(self._rows) > 1)
            texts.append(f"{start}RMSE {rmse:.4g} ({others}), 95% coverage {coverage:.1%}")
        return f"<Validation: {'; '.join(texts)}>"


def figures_of(validation: Validation) -> dict[Hashable, Figures]:
    """The figures of each target."""
    return {name: _figures(rows) for name, rows in _headlines(validation).items()}


def beaten(validation: Validation) -> dict[Hashable, Figures]:
    """The targets on which a simple method did far better, in gaps like the archive's own.

    One that it fills exactly, such as a constant, does not count.
    """
    telling = {
        name: _figures(rows)
        for name, rows in _headlines(validation).items()
        if [row.regime for row in rows if row.cells >= _TELLING_CELLS] == [OWN_GAPS]
    }
    return {
        name: own
        for name, own in telling.items()
        if _EXACT * own.rmse < own.best_baseline[1] < own.rmse / _FAR_BETTER
    }


def _scored(validation: Validation) -> dict[Hashable, Figures]:
    """The figures of the targets that had held-out cells, or else of all."""
    figures = figures_of(validation)
    return {name: own for name, own in figures.items() if not np.isnan(own.rmse)} or figures


def first_figures(validation: Validation) -> tuple[Hashable, Figures]:
    """The first scored target and its figures, for the places that show one variable."""
    return next(iter(_scored(validation).items()))


def headline_facts(validation: Validation, units: str | None = None) -> dict[str, str]:
    """The first scored target's figures, as a notebook and the report show them."""
    name, figures = first_figures(validation)
    units = units if name == next(iter(figures_of(validation))) else None
    if np.isnan(figures.rmse):
        return {}
    expected, (rival, rival_rmse), of = validation.expected_rmse, figures.best_baseline, ""
    if isinstance(expected, dict):
        expected, of = expected[name], f" of {name}"
    errors = {
        f"Held-out RMSE{of}": figures.rmse,
        f"Best simple method: {rival}": rival_rmse,
        "Expected RMSE in the real gaps": expected,
    }
    facts = {k: f"{v:.4g} {units or ''}".strip() for k, v in errors.items() if not np.isnan(v)}
    return facts | {"Truth inside the 95% intervals": f"{figures.coverage:.1%}"}


def shown_table(validation: Validation) -> ReportTable | None:
    """`Validation.table` as a notebook and the report show it, if anything was held out."""
    if (table := validation.table).empty:
        return None
    table.insert(2, "95% coverage", table.pop("coverage").map("{:.1%}".format))
    table = table.drop(columns="mae").rename(columns={"rmse": "corrkernel"})
    names = None if table.index.nlevels > 1 else "gaps"
    return ReportTable.of("RMSE on held-out cells", table.reset_index(names=names))


def validation_panels(validation: Validation) -> list["Panel"]:
    """The pictures of the first target of which anything was held out."""
    from corrkernel._show import pictures

    rows: list[GapScore] = next(filter(None, _headlines(validation).values()), [])
    figures, bands = _figures(rows), [band for row in rows for band in row.by_distance]
    return pictures.of_validation(figures.rmse, figures.baselines, bands) if rows else []


def _headlines(validation: Validation) -> dict[Hashable, list[GapScore]]:
    return {name: _headline(rows) for name, rows in validation._rows.items()}  # noqa: SLF001


def _expected(forecasts: list[Forecast]) -> str:
    """A paragraph on the archive's real gaps, if it has any."""
    if not forecasts:
        return ""
    errors = ", ".join(
        f"{each.rmse:.4g}" + f" in {each.variable}" * (len(forecasts) > 1) for each in forecasts
    )
    cells = sum(each.cells for each in forecasts)
    text = f"Expected RMSE in the archive's {cells:,} missing cells: {errors}."
    if (untried := forecasts[0].untried) >= _MENTIONED:
        text += (
            f" Nothing held out resembles {untried:.0%} of them, so there the figure and the error "
            "bars rest on the model alone."
        )
    return "\n\n" + textwrap.fill(text, _WIDTH)


def _headline(rows: list[GapScore]) -> list[GapScore]:
    """The rows that the single figures pool."""
    own = [row for row in rows if row.regime in (OWN_GAPS, *_ASKED_FOR)]
    return own[-1:] or [row for row in rows if not row.in_time] or rows


def _pooled(values: Iterable[float], power: int = 1) -> float:
    powers = np.power(list(values), power)
    return float(powers.mean() ** (1 / power)) if powers.size else np.nan


def _figures(rows: list[GapScore]) -> Figures:
    names = [name for name in (rows[0].baselines if rows else ()) if name not in STAGES]
    return Figures(
        _pooled((row.rmse for row in rows), 2),
        _pooled(row.mae for row in rows),
        _pooled(row.coverage for row in rows),
        {name: _pooled((row.baselines[name] for row in rows), 2) for name in names},
    )


def _table(rows: list[GapScore]) -> pd.DataFrame:
    scores = {
        row.regime + (", using time" if row.in_time else ""): {
            "cells": row.cells,
            "rmse": row.rmse,
            "mae": row.mae,
            "coverage": row.coverage,
            **{name: error for name, error in row.baselines.items() if name != WITHOUT_TIME},
        }
        for row in rows
    }
    return pd.DataFrame.from_dict(scores, orient="index")


def _by_gap(rows: list[GapScore], several: bool) -> str:
    """Each kind of gap, beside the simple method that did best on it."""
    lines = {}
    for row in rows:
        label = f"{row.variable}: " * several + _table([row]).index[0]
        rival, rival_rmse = _figures([row]).best_baseline
        lines[label] = f"{row.rmse:.4g}", f"{row.coverage:.1%}", f"{rival_rmse:.4g}", rival
    columns = ["corrkernel", "coverage", "simple", "method"]
    text = pd.DataFrame.from_dict(lines, orient="index", columns=columns).to_string()
    return f"Held-out RMSE, coverage of the 95% intervals, and the best simple method\n{text}"


def _by_part(scored: dict[Hashable, list[GapScore]]) -> str:
    """A column for each variable: its error as each part is added, and that of simple methods."""
    each = {str(name)[: _WIDTH // 2] or "RMSE": _gains(rows) for name, rows in scored.items()}
    order = [MEAN, CYCLE, _ALONE, _IN_TIME, _CORRECTED]
    parts = pd.DataFrame({name: errors for name, (errors, _) in each.items()})
    simple = [name for name in parts.index if name not in order]
    table = parts.reindex([name for name in order if name in parts.index] + simple)
    table = table.map(lambda error: "-" if np.isnan(error) else f"{error:.4g}")
    names = {name: f"simple: {name}" for name in simple}
    table = table.rename(index=names)
    table.loc["95% coverage"] = [f"{coverage:.1%}" for _, coverage in each.values()]
    own = any(row.regime == OWN_GAPS for rows in scored.values() for row in rows)
    where = OWN_GAPS if own else "a mix of gaps"
    text = table.to_string(line_width=_WIDTH)
    fewest = min(sum(row.cells for row in _headline(rows)) for rows in scored.values())
    if fewest < _TELLING_CELLS:
        text += f"\nAs few as {fewest} cells could be scored, so figures and error bars are rough."
    return f"Held-out RMSE as each part is added, and of simple methods, on {where}\n{text}"


def _gains(rows: list[GapScore]) -> tuple[dict[str, float], float]:
    """The RMSE of the parts and the baselines, on the same cells; and the last coverage."""
    regimes = {row.regime for row in _headline(rows)}
    timed = [row for row in rows if row.in_time and row.regime in regimes]
    shown = timed or [row for row in rows if row.regime in regimes]
    final, kept = _figures(shown), shown[0].baselines
    errors = final.baselines | {
        label: _pooled((row.baselines[stage] for row in shown), 2)
        for stage, label in ((WITHOUT_TIME, _ALONE), (UNCORRECTED, _IN_TIME))
        if stage in kept
    }
    last = _CORRECTED if UNCORRECTED in kept else _IN_TIME if timed else _ALONE
    return errors | {last: final.rmse}, final.coverage
