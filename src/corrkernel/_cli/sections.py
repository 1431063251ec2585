"""What the report says about each model and result, in plain words."""

import numpy as np

from corrkernel._api.code import Code, decoded_panels, encoded_of
from corrkernel._api.model import Model, parts_of
from corrkernel._api.placement import Placement, unobserved_rmse
from corrkernel._api.reconstruction import Reconstruction, fill_of, stations_of
from corrkernel._api.validation import (
    UNTESTED,
    first_figures,
    headline_facts,
    shown_table,
    validation_panels,
)
from corrkernel._api.views import model_facts
from corrkernel._run.output import Tally
from corrkernel._show import fills, pictures
from corrkernel._show.page import Section
from corrkernel._show.panels import Panel
from corrkernel._show.tables import ReportTable

_FAIR_COVERAGE = 0.90, 0.98


def of_model(model: Model) -> Section:
    """What the model learned."""
    parts = parts_of(model)
    text = (
        "The components are the patterns in which the archive varies most. The kernel shows how "
        "far a reading at one site informs the others."
    ) + " The first target is drawn." * (len(parts.catalogue.names) > 1)
    return Section("The model", text, model_facts(parts), pictures.of_model(parts))


def filled_panels(result: Reconstruction[Model]) -> list[Panel]:
    """The pictures of a fill. Those of a lazy one read its input."""
    return fills.of_fill(fill_of(result), None, stations_of(result))


def of_fill(panels: list[Panel], tally: Tally, model: Model) -> Section:
    """What was filled."""
    facts = {"Cells": f"{tally.cells:,}", "Filled": f"{tally.filled:,}"}
    if tally.filled:
        facts["Typical error bar"] = amount(tally.median_std, model)
    if tally.suspect:
        facts["Readings set aside"] = f"{tally.suspect:,}"
    text = (
        "Error bars are standard deviations. They are largest deep inside gaps and where the "
        "archive varies most."
    )
    return Section("Filled signals", text, facts, panels)


def of_code(code: Code, model: Model) -> Section:
    """How small the codes are."""
    encoded = encoded_of(code)
    raw = int(encoded.inside.sum()) * encoded.layout.dtype.itemsize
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
    title = "Compact codes" if code.method == "compact" else "Sparse codes"
    return Section(title, text, facts, decoded_panels(code, 0, model))


def of_placement(plan: Placement[Model]) -> Section:
    """Where the sensors go."""
    facts = {
        "Sensors": f"{len(plan):,}",
        "Expected RMSE": amount(plan.expected_rmse[-1], plan.model),
        "With no sensor": amount(unobserved_rmse(plan), plan.model),
    }
    text = (
        "The expected RMSE is that of a new signal rebuilt from the sensors up to that row. The "
        "last column is the RMSE with all the sensors but that one."
    )
    table = ReportTable.of("Sensors", plan.sites)
    panels = pictures.of_placement(parts_of(plan.model), plan.indices, plan.expected_rmse)
    return Section("Sensor placement", text, facts, panels, table)


def amount(value: float, model: Model) -> str:
    """A figure in the units of the model's data."""
    return f"{value:.4g} {parts_of(model).grid.units or ''}".strip()


def of_validation(model: Model) -> Section:
    """Held-out error and coverage, with warnings where they are poor."""
    table, title = shown_table(model.validation), "How far to trust the model"
    _, validation = first_figures(model.validation)
    if table is None or np.isnan(validation.rmse):
        return Section(title, UNTESTED, {}, warnings=[UNTESTED])
    rival, rival_rmse = validation.best_baseline
    warnings = []
    if rival_rmse < validation.rmse:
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
    text = (
        "Known cells were hidden from the model, then estimated and compared with the truth. "
        "Simple methods were given the same cells. Lower is better."
    )
    facts = headline_facts(model.validation, parts_of(model).grid.units)
    return Section(title, text, facts, validation_panels(model.validation), table, warnings)
