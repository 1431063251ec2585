"""The facts about a model and a result that notebooks and the report show."""

import numpy as np
import pandas as pd

from corrkernel._api.description import cycle_names, transformed_targets
from corrkernel._api.validation import Validation, headline_facts
from corrkernel._io.provenance import Provenance
from corrkernel._run.parts import ModelParts
from corrkernel._run.results import Fill, SolvedFill


def model_facts(model: ModelParts) -> dict[str, str]:
    """What it learned from, and what it chose."""
    fitted, catalogue, inside, _ = model
    transforms = [variable.transform + of for variable, of in transformed_targets(fitted)]
    facts = {
        "Signals learned from": f"{fitted.signals:,}",
        "Sites": f"{inside.sum():,}",
        "Components": f"{fitted.spectrum.rank:,}",
        "Transform": ", ".join(transforms) or "none",
        "Cycles": (", ".join(cycle_names(fitted)) or "none") + "; folded time" * fitted.is_folded,
        "Steps that inform a step": f"{fitted.window} on either side" if fitted.window else "none",
    }
    if len(names := list(map(str, catalogue.names))) > 1:
        facts["Targets"] = ", ".join(names[: catalogue.targets])
        facts["Helpers"] = ", ".join(names[catalogue.targets :]) or "none"
    return facts


def model_view(model: ModelParts, validation: Validation) -> str:
    """`Model._repr_html_`."""
    from corrkernel._show.templates import view

    facts = model_facts(model) | headline_facts(validation, model.grid.units)
    name = "" if model.grid.name is None else f" of {model.grid.name}"
    return view(f"Model{name} on {model.grid.summary() if model.grid.dims else 'one place'}", facts)


def result_view(fill: Fill, provenance: Provenance) -> str:
    """`Reconstruction._repr_html_`. It solves nothing of a lazy result."""
    from corrkernel._show.tables import ReportTable
    from corrkernel._show.templates import view

    table = None
    if isinstance(fill, SolvedFill):
        gaps, std, suspect = fill.block.filled(), fill.block.std(), fill.block.suspect()
        rows = []
        for name, layout, own in fill.targets:
            bars = std[:, own][gaps[:, own]]
            title = "values" if name is None else name
            typical = np.median(bars) if bars.size else np.nan
            units = layout.labels.units or ""
            rows.append([title, units, len(bars), typical, suspect[:, own].sum()])
        frame = pd.DataFrame(rows, columns=["variable", "units", "filled", "median std", "suspect"])
        table = ReportTable.of("", frame.drop(columns=["suspect"] * (fill.block.set_aside is None)))
    facts = {"Axes": fill.layout.labels.summary()} if fill.layout.grid.dims else {}
    return view(repr(fill).strip("<>"), facts, table, [f"{provenance.model}."])
