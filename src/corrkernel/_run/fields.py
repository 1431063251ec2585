"""The results that an output holds."""

from functools import partial
from typing import Any

from corrkernel._run.fill import FilledBlock
from corrkernel._run.results import Fill, Getter, SolvedFill


def outputs(transform: str | None, robust: bool = False) -> dict[str, Getter]:
    """Each by the suffix of its name. A transform makes the interval lopsided."""
    getters: dict[str, Getter] = {"": FilledBlock.mean, "_std": FilledBlock.std}
    getters["_filled"] = FilledBlock.filled
    if transform != "none":
        getters["_lower"] = partial(FilledBlock.limit, level=0.95, side=-1)
        getters["_upper"] = partial(FilledBlock.limit, level=0.95, side=1)
    if robust:
        getters["_suspect"] = FilledBlock.suspect
    return getters


def outputs_of(fill: Fill) -> dict[str, Getter]:
    """The `outputs` that a fill calls for."""
    used = {fill.model.transform_of(target.name) for target in fill.targets}
    robust = fill.block.set_aside is not None if isinstance(fill, SolvedFill) else fill.job.robust
    return outputs("none" if used == {"none"} else None, robust)


def output_fields(fill: Fill) -> dict[str, Any]:
    """Those, labelled like the fill's input."""
    return {suffix: fill.field(get, suffix) for suffix, get in outputs_of(fill).items()}
