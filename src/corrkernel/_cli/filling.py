"""From a command's opened input to the results that it writes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.labels import listing
from corrkernel._archive.layout import Layout
from corrkernel._base.warning import warn
from corrkernel._cli.inputs import Input
from corrkernel._io.formats import has_unread_parts
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.source import Fields, Source, check_result_names, sibling, sibling_folder
from corrkernel._io.variables import MultiSource
from corrkernel._io.wide_tables import WideTable
from corrkernel._run.fields import output_fields
from corrkernel._run.output import Tally
from corrkernel._run.results import Fill


def target_fields(fill: Fill, source: Source) -> tuple[Fields, dict[str, Tally]]:
    """The results that the output holds, and the tally of each variable among them."""
    fields: dict[str, Any] = output_fields(fill)
    if isinstance(source, MultiSource) and fill.container.kind == "DataFrame":
        source = source.first  # its helpers from other files were further columns
    if not isinstance(source, MultiSource):
        fields = _within_domain(fields, source, fill.layout)
        return fields, {source.name: Tally.of(fields)}
    names = [name for name in source.targets or () if name in fields[""]]
    if not names:
        raise ValueError(f"The model fills {listing(list(fields['']))}. Name that with --var.")
    each = {
        name: _within_domain(
            {s: f[name] for s, f in fields.items()}, source.select(name), fill.layout
        )
        for name in names
    }
    tallies = {name: Tally.of(own) for name, own in each.items()}
    if len(source.targets or ()) == 1:
        return each[names[0]], tallies
    return {s: {name: own[s] for name, own in each.items()} for s in fields}, tallies


def _within_domain(fields: dict[str, Any], source: Source, layout: Layout) -> dict[str, Any]:
    """Without the cells outside each step's own mask, or the columns that only help."""
    if isinstance(source, NetcdfSource) and source.step_mask:
        source.domain_keeper(layout.signal_dim)(np.arange(layout.n_signals), fields)
    if not isinstance(source, WideTable):
        return fields
    if isinstance(fields[""], xr.DataArray):
        table = source.read()
        fields = {
            s: pd.DataFrame(f.to_numpy(), table.index, table.columns) for s, f in fields.items()
        }
    names = [name for name in fields[""] if not source.targets or name in source.targets]
    if not names:
        raise ValueError(f"The model fills {listing(list(fields['']))}. Name that with --var.")
    return {suffix: field[names] for suffix, field in fields.items()}


def check_not_filled(signals: Input, inputs: list[str], output: Path) -> None:
    """Estimates must not pass for observations: they would lose their flags and error bars."""
    source = signals.source
    if flag := signals.earlier_flag():
        raise ValueError(
            f"{source.paths[0]} has been filled already, and filling it again would lose {flag} "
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
        warn(f"{problem}. Its estimates now count as observations.")


def check_displaced(signals: Input, output: Path) -> None:
    """A variable of the user's that has a result's name is left out, so its file must stay."""
    if not (names := signals.displaced()):
        return
    paths, target = signals.source.paths, output.expanduser()
    problem = f"{listing(names)} in {paths[0]} has the name of a result, so the output lacks it."
    if target.exists() and any(target.samefile(path) for path in paths):
        raise ValueError(f"{problem} Choose another name for the output, so that nothing is lost.")
    warn(problem)


def check_column_names(source: Source, targets: list[str]) -> None:
    """Columns with units become variables in NetCDF, so a clash is refused before any learning."""
    if isinstance(source, WideTable) and source.read().attrs.get("column_units"):
        check_result_names(map(str, targets))


def not_to_replace(source: Source, inputs: list[str], output: Path, mask: str | None) -> list[Any]:
    """The files that are read. A lone input may be filled in place if that loses none of it."""
    target = output.expanduser().resolve()
    in_place = len(inputs) == 1 and Path(inputs[0]).expanduser().resolve() == target
    if in_place and not has_unread_parts(target):
        return [path for path in source.paths if path.resolve() != target]
    return [*source.paths, mask]
