"""What the report says about each model and result, in plain words."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from corrkernel._api import pictures
from corrkernel._api.code import Code
from corrkernel._api.lazy_output import Tally
from corrkernel._api.model import Model
from corrkernel._api.placement import Placement
from corrkernel._api.reconstruction import Reconstruction
from corrkernel._show.panels import Panel

_MOST_ROWS = 50
_FAIR_COVERAGE = 0.90, 0.98


class Table(NamedTuple):
    """Cells of text."""

    caption: str
    header: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, caption: str, frame: pd.DataFrame) -> "Table":
        if len(frame) > _MOST_ROWS:
            caption += f" (the first {_MOST_ROWS} of {len(frame):,})"
        rows = frame.head(_MOST_ROWS).astype(object).to_numpy().tolist()
        return cls(caption, list(map(str, frame.columns)), [list(map(_cell, row)) for row in rows])


@dataclass(frozen=True)
class Section:
    """A heading of the report, and all that stands under it."""

    title: str
    text: str
    facts: dict[str, str]
    panels: list[Panel] = field(default_factory=list)
    table: Table | None = None
    warnings: list[str] = field(default_factory=list)


def of_model(model: Model) -> Section:
    """What the model learned."""
    fitted = model._fitted
    facts = {
        "Signals learned from": f"{fitted.signals:,}",
        "Sites": f"{model._inside.sum():,}",
        "Components": f"{fitted.spectrum.rank:,}",
        "Transform": model.transform,
        "Steps that inform a step": f"{model.window} on either side" if model.window else "none",
    }
    text = (
        "The components are the patterns in which the archive varies most. The kernel shows how "
        "far a reading at one site informs the others."
    )
    return Section("The model", text, facts, pictures.of_model(model))


def of_fill(result: Reconstruction, tally: Tally) -> Section:
    """What was filled."""
    facts = {"Cells": f"{tally.cells:,}", "Filled": f"{tally.filled:,}"}
    if tally.filled:
        facts["Typical error bar"] = amount(tally.median_std, result.model)
    text = (
        "Error bars are standard deviations. They are largest deep inside gaps and where the "
        "archive varies most."
    )
    return Section("Filled signals", text, facts, pictures.of_reconstruction(result))


def of_code(code: Code, model: Model) -> Section:
    """How small the codes are."""
    raw = int(model._inside.sum()) * code._layout.dtype.itemsize
    facts = {
        "Signals": f"{len(code):,}",
        "Support points per signal": f"{code.n_support.mean():,.1f}",
        "Largest error": amount(code.error.max(), model),
        "Bytes per signal": f"{code.nbytes / len(code):,.0f}, from {raw:,}",
    }
    text = (
        "Each signal is stored as a few kernels, one at each support point. No observed cell is "
        "off by more than the largest error. Decoding needs the model, whose size is not counted."
    )
    return Section("Sparse codes", text, facts, pictures.of_code(code, 0, model))


def of_placement(plan: Placement) -> Section:
    """Where the sensors go."""
    facts = {
        "Sensors": f"{len(plan):,}",
        "Expected RMSE": amount(plan.expected_rmse[-1], plan.model),
        "With no sensor": amount(plan._unobserved_rmse, plan.model),
    }
    text = (
        "The expected RMSE is that of a new signal rebuilt from the sensors up to that row. The "
        "last column is the RMSE with all the sensors but that one."
    )
    table = Table.of("Sensors", plan.sites)
    return Section("Sensor placement", text, facts, pictures.of_placement(plan), table)


def amount(value: float, model: Model) -> str:
    """A figure in the units of the model's data."""
    return f"{value:.4g} {model._grid.units or ''}".strip()


def of_validation(model: Model) -> Section:
    """Held-out error and coverage, with warnings where they are poor."""
    validation, title = model.validation, "How far to trust the model"
    table = validation.table
    if table.empty or np.isnan(validation.rmse):
        warning = "The archive is too small to hold anything out, so the error bars are untested."
        return Section(title, warning, {}, warnings=[warning])
    rival = min(validation.baselines, key=validation.baselines.__getitem__)
    facts = {
        "Held-out RMSE": amount(validation.rmse, model),
        f"Best simple method: {rival}": amount(validation.baselines[rival], model),
        "Truth inside the 95% intervals": f"{validation.coverage:.1%}",
    }
    warnings = []
    if validation.baselines[rival] < validation.rmse:
        warnings.append(
            f"On held-out cells a simple method ({rival}) did better than the model. The archive "
            "may be too short, or its signals may not be aligned."
        )
    if not _FAIR_COVERAGE[0] <= validation.coverage <= _FAIR_COVERAGE[1]:
        side = "narrow" if validation.coverage < _FAIR_COVERAGE[0] else "wide"
        warnings.append(
            f"The 95% intervals held the truth in {validation.coverage:.1%} of held-out cells, so "
            f"the error bars may be too {side}."
        )
    table["95% coverage"] = table.pop("coverage").map("{:.1%}".format)
    table = table.drop(columns="mae").rename(columns={"rmse": "corrkernel"})
    text = (
        "Known cells were hidden from the model, then estimated and compared with the truth. "
        "Simple methods were given the same cells. Lower is better."
    )
    shown = Table.of("RMSE on held-out cells", table.reset_index(names="gaps"))
    return Section(title, text, facts, table=shown, warnings=warnings)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "–" if np.isnan(value) else f"{value:.4g}" if abs(value) < 100 else f"{value:.6g}"
    return str(value)
