"""Which variables of a Dataset, or columns of a DataFrame, are filled, and which only help."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from corrkernel._archive.catalogue import Container
from corrkernel._archive.labels import ROWS, labels_of, listing
from corrkernel._archive.layout import archive_axis
from corrkernel._archive.matching import named_axis
from corrkernel._base.warning import warn


class Contents(NamedTuple):
    """The variables in a container, by name, and the arguments `dim` and `times` for them."""

    variables: dict[Hashable, Any]
    container: Container
    dim: str | int | None
    times: Any


def contents(data: xr.Dataset | pd.DataFrame, dim: str | int | None, times: Any) -> Contents:
    """A Dataset's variables, or a table's columns. A lone column of dates serves as the times."""
    if isinstance(data, xr.Dataset):
        return Contents(dict(data.data_vars), Container("Dataset", dict(data.attrs)), dim, times)
    labels = labels_of(data)
    if dim is not None and named_axis(labels, dim) != ROWS:
        raise ValueError("The columns are variables, so the rows are the signals. Leave dim out.")
    if (repeated := data.columns[data.columns.duplicated()]).size:
        raise ValueError(f"Duplicate column names: {listing(repeated)}. Rename or drop them.")
    columns = dict(data.items())
    dated = [column for column in columns.values() if column.dtype.kind == "M"]
    if times is None and len(dated) == 1 and labels.time_coord(ROWS) is None:
        times = dated[0]
    columns = {name: column.infer_objects() for name, column in columns.items()}
    return Contents(columns, Container("DataFrame", dict(data.attrs)), 0, times)


def roles(found: Contents, targets: Any) -> tuple[list[Hashable], list[Hashable], str | int | None]:
    """The targets, of which the first has every axis; the helpers; and the signals' axis."""
    variables, dim = found.variables, found.dim
    edges = _cell_bounds(variables)
    usable = [
        name
        for name, values in variables.items()
        if values.dtype.kind in "biuf" and values.ndim and name not in edges
    ]
    wanted = [name for name in usable if variables[name].dtype.kind != "b"]
    if targets is not None:
        wanted = named_targets(targets, list(variables))
    if not wanted:
        raise ValueError(
            f"None of the variables {listing(list(variables))} holds numbers along an axis. "
            "Pass data that do."
        )
    if found.container.kind == "DataFrame":
        return wanted, [name for name in usable if name not in wanted], dim

    def fullness(name: Hashable) -> tuple[bool, int, int]:
        labels = labels_of(variables[name])
        along = dim in labels.dims or (dim is None and any(map(labels.is_time_axis, labels.dims)))
        return along, len(labels.dims), labels.size

    first = max(wanted, key=fullness)
    axes = set(variables[first].dims)
    dim = archive_axis(labels_of(variables[first]), dim, found.times, len(usable) > 1)
    usable = [name for name in usable if dim is None or dim in variables[name].dims]
    wanted = [name for name in wanted if targets is not None or name in usable]
    for name in wanted:
        if name not in usable or not _long_axes(variables[name]) <= axes:
            raise ValueError(
                f"The variable {name!r}, of type {variables[name].dtype} on the axes "
                f"{variables[name].dims}, cannot be filled together with {first!r} on "
                f"{variables[first].dims}. Choose numeric variables of one grid with targets=."
            )
    helpers = [name for name in usable if name not in wanted]
    if foreign := [name for name in helpers if not _long_axes(variables[name]) <= axes]:
        warn(
            f"{listing(foreign)} cannot help, having axes that {first!r} lacks. Select or average "
            "along those axes, or bring the data onto one grid."
        )
    wanted.sort(key=lambda name: name != first)
    return wanted, [name for name in helpers if name not in foreign], dim


def named_targets(targets: Any, names: list[Hashable]) -> list[Hashable]:
    """The user's `targets`, which must be among these names."""
    several = isinstance(targets, Iterable) and not isinstance(targets, str)
    wanted = list(targets) if several else [targets]
    if not wanted:
        raise ValueError(f"targets is empty. Choose among {listing(names, 30)}.")
    if unknown := [name for name in wanted if name not in names]:
        raise ValueError(
            f"There is no variable {listing(unknown)}. Choose the targets among "
            f"{listing(names, 30)}."
        )
    return list(dict.fromkeys(wanted))


def _long_axes(variable: xr.DataArray) -> set[Hashable]:
    return {dim for dim, length in variable.sizes.items() if length != 1}


def _cell_bounds(variables: dict[Hashable, Any]) -> set[Hashable]:
    """The variables that hold the edges of a coordinate's cells, such as ``time_bnds``."""
    coords = [c for values in variables.values() for c in getattr(values, "coords", {}).values()]
    stated = {(c.encoding | c.attrs).get(key) for c in coords for key in ("bounds", "climatology")}
    return stated | {f"{coord.name}_{end}" for coord in coords for end in ("bnds", "bounds")}
