"""How well a model did on data that it had not seen."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from corrkernel._learn.baselines import CYCLE, MEAN
from corrkernel._learn.series import UNCORRECTED
from corrkernel._learn.trials import OWN_GAPS
from corrkernel._solve.fitted import GapScore

_WIDTH = 100  # of the printed tables
_ALONE, _IN_TIME, _CORRECTED = "each signal alone", "with time", "with the correction"


class Figures(NamedTuple):
    """The scores of one variable, in its own units."""

    rmse: float
    mae: float
    coverage: float
    baselines: dict[str, float]


class Validation:
    """Held-out error and coverage, beside simple baselines on the same cells.

    The single figures are for the archive's own kind of gap or, if it is complete, for a mix of
    densities and shapes. With several targets each is a dict by variable, in that variable's
    units. Print the object to see what each part of the model gained.

    Attributes
    ----------
    rmse, mae : float
        Errors in the data's units.
    coverage : float
        The share of held-out cells inside their 95% intervals.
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
    baselines: dict[str, float] | dict[Hashable, dict[str, float]]

    def __init__(self, rows: Sequence[GapScore], targets: Sequence[Hashable] = ()) -> None:
        self._rows = {name: [row for row in rows if row.variable == str(name)] for name in targets}
        self._rows = self._rows or {"": list(rows)}
        each = {name: _figures(_headline(own)) for name, own in self._rows.items()}
        self._first = next(iter(each.values()))
        for field in Figures._fields:
            values = {name: getattr(figures, field) for name, figures in each.items()}
            setattr(self, field, values if len(each) > 1 else getattr(self._first, field))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each kind of gap: cells, rmse, mae, coverage, and each baseline's RMSE.

        With several targets, the index has the levels ``variable`` and ``gaps``.
        """
        tables = {name: _table(rows) for name, rows in self._rows.items()}
        if len(tables) == 1:
            return next(iter(tables.values()))
        return pd.concat(tables, names=["variable", "gaps"])

    def __str__(self) -> str:
        scored = {name: rows for name, rows in self._rows.items() if rows}
        if not scored:
            return "The archive is too small to hold anything out: the error bars are untested."
        if len(self._rows) > 1:
            return _by_part(scored)
        (rows,) = scored.values()
        return f"{_by_gap(rows)}\n\n{_by_part(scored)}"

    def __repr__(self) -> str:
        texts = []
        for name, rows in self._rows.items():
            rmse, _, coverage, baselines = _figures(_headline(rows))
            others = ", ".join(f"{method} {error:.4g}" for method, error in baselines.items())
            start = f"{name}: " * (len(self._rows) > 1)
            texts.append(f"{start}RMSE {rmse:.4g} ({others}), 95% coverage {coverage:.1%}")
        return f"<Validation: {'; '.join(texts)}>"


def first_figures(validation: Validation) -> Figures:
    """Those of the first target, for the places that show one variable."""
    return validation._first  # noqa: SLF001


def _headline(rows: list[GapScore]) -> list[GapScore]:
    """The rows that the single figures pool."""
    own = [row for row in rows if row.regime == OWN_GAPS]
    return own[-1:] or [row for row in rows if not row.in_time] or rows


def _pooled(values: Iterable[float], power: int = 1) -> float:
    powers = np.power(list(values), power)
    return float(powers.mean() ** (1 / power)) if powers.size else np.nan


def _figures(rows: list[GapScore]) -> Figures:
    names = [name for name in (rows[0].baselines if rows else ()) if name != UNCORRECTED]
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
            **row.baselines,
        }
        for row in rows
    }
    return pd.DataFrame.from_dict(scores, orient="index")


def _by_gap(rows: list[GapScore]) -> str:
    """Each kind of gap, beside the simple method that did best on it."""
    lines = {}
    for label, row in zip(_table(rows).index, rows, strict=True):
        others = _figures([row]).baselines
        rival = min(others, key=others.__getitem__)
        lines[label] = f"{row.rmse:.4g}", f"{row.coverage:.1%}", f"{others[rival]:.4g}", rival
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
    table.index = [f"simple: {name}" if name in simple else name for name in table.index]
    table.loc["95% coverage"] = [f"{coverage:.1%}" for _, coverage in each.values()]
    own = any(row.regime == OWN_GAPS for rows in scored.values() for row in rows)
    where = OWN_GAPS if own else "a mix of gaps"
    text = table.to_string(line_width=_WIDTH)
    return f"Held-out RMSE as each part is added, and of simple methods, on {where}\n{text}"


def _gains(rows: list[GapScore]) -> tuple[dict[str, float], float]:
    """The RMSE of the parts and the baselines, on the same kinds of gap; and the last coverage."""
    regimes = {row.regime for row in _headline(rows)}
    timed = [row for row in rows if row.in_time and row.regime in regimes]
    regimes = {row.regime for row in timed} or regimes
    alone = [row for row in rows if not row.in_time and row.regime in regimes]
    final = _figures(timed or alone)
    errors = final.baselines | ({_ALONE: _figures(alone).rmse} if alone else {})
    if timed and UNCORRECTED in timed[0].baselines:
        errors[_IN_TIME] = _pooled((row.baselines[UNCORRECTED] for row in timed), 2)
        errors[_CORRECTED] = final.rmse
    elif timed:
        errors[_IN_TIME] = final.rmse
    return errors, final.coverage
