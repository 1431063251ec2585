"""From a command's opened input to the results that it writes."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from corrkernel._api.model import Model
from corrkernel._api.reconstruction import Reconstruction, fill_of
from corrkernel._cli.inputs import Input
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.source import Fields, Source, sibling, sibling_folder
from corrkernel._io.variables import Variables
from corrkernel._io.wide_tables import WideTable
from corrkernel._run.output import Tally, output_fields


class Filled(NamedTuple):
    """The fill of one variable. `fields` are None if they have been written block by block."""

    result: Reconstruction[Model]
    fields: Fields | None
    tally: Tally


def fill_variables(signals: Input, fill: Callable[[Any, Source], Any]) -> dict[str, Filled]:
    """Fill each target among several variables. `fill` takes signals and their source."""
    source = signals.source
    assert isinstance(source, Variables) and source.targets
    if unused := [name for name in (*source.parts, *source.guests) if name not in source.targets]:
        warnings.warn(
            f"Each variable is filled by itself, without the help of {', '.join(unused)}.",
            stacklevel=1,
        )
    parts = {name: source.select(name) for name in source.targets}
    return {name: in_memory(fill(part.read(), part), part) for name, part in parts.items()}


def in_memory(result: Reconstruction[Model], source: Source) -> Filled:
    """The fields of a result, within each step's own domain, and the tally of its targets."""
    blocks = fill_of(result)
    fields = counted = output_fields(blocks)
    if isinstance(source, NetcdfSource) and source.step_mask:
        layout = blocks.layout
        source.domain_keeper(layout.signal_dim)(np.arange(layout.n_signals), fields)
    if isinstance(source, WideTable) and source.targets:
        counted = {suffix: field[source.targets] for suffix, field in fields.items()}
    return Filled(result, fields, Tally.of(counted))


def joined_fields(filled: dict[str, Filled]) -> Fields:
    """The fields of one variable as they are, or those of several by suffix and name."""
    each = {name: one.fields or {} for name, one in filled.items()}
    if len(each) == 1:
        return next(iter(each.values()))
    suffixes = dict.fromkeys(suffix for fields in each.values() for suffix in fields)
    return {s: {name: own[s] for name, own in each.items() if s in own} for s in suffixes}


def check_not_filled(signals: Input, inputs: list[str], output: Path) -> None:
    """Estimates must not pass for observations: they would lose their flags and error bars."""
    source, ruled = signals.source, [rule.name for rule in signals.options.keep]
    several = isinstance(source, Variables)
    for part in [source.select(name) for name in source.targets or ()] if several else [source]:
        if (flag := part.earlier_flag()) and flag not in ruled:
            raise ValueError(
                f"{part.paths[0]} has been filled already, and filling it again would lose {flag} "
                "and the error bars. Fill the original, or estimate the same cells anew with "
                f"--keep '{flag}==0'."
            )
    given = Path(inputs[0]).expanduser()
    if len(inputs) > 1 or not given.exists():
        return
    bars = sibling_folder(given, "_std") if given.is_dir() else sibling(given, "_std")
    if bars.exists() and not isinstance(source, NetcdfSource):
        problem = f"{given} seems to have been filled already, since {bars.name} lies beside it"
        if output.expanduser().exists() and given.samefile(output.expanduser()):
            raise ValueError(
                f"{problem}. Filling it again would lose those error bars. Fill the original."
            )
        warnings.warn(f"{problem}. Its estimates now count as observations.", stacklevel=1)


def not_to_replace(source: Source, inputs: list[str], output: Path, mask: str | None) -> list[Any]:
    """The files that are read. A lone input may be filled in place: the output holds all it did."""
    target = output.expanduser().resolve()
    if len(inputs) == 1 and Path(inputs[0]).expanduser().resolve() == target:
        return [path for path in source.paths if path.resolve() != target]
    return [*source.paths, mask]
