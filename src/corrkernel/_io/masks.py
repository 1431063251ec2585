"""Masks from files: of the domain, and of the gaps in images."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import listing
from corrkernel._archive.layout import Layout
from corrkernel._archive.matching import label_number
from corrkernel._base.arrays import Array, Bools
from corrkernel._io.formats import TABLE_SUFFIXES, open_source
from corrkernel._io.images import ImageSource
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.rasters import RasterSource
from corrkernel._io.rules import Rule
from corrkernel._io.site_tables import read_site_table
from corrkernel._io.source import ReadOptions, SeveralVariablesError, Source, file_and_name
from corrkernel._io.stored import is_zarr
from corrkernel._io.table_text import table_ending
from corrkernel._io.variables import MultiSource, first_of


def split_mask_option(option: str) -> tuple[str, float | None]:
    """NAME or NAME=VALUE as the name, and the value that marks the domain."""
    name, _, value = option.rpartition("=")
    number = label_number(value)
    return (name, number) if name and number is not None else (option, None)


def read_mask(option: str, source: Source, layout: Layout, options: ReadOptions) -> Bools:
    """The domain in the grid's shape, from a variable of the source, FILE or FILE:VARIABLE.

    Of a mask that changes, it is all that is ever inside, and the source learns of the rest.
    """
    name, inside = split_mask_option(option)
    files, dim = first_of(source), layout.signal_dim
    steps = None
    if isinstance(files, NetcdfSource) and dim and name in files.parts[0].variables:
        steps = files.steps_of(name, dim)
    elif (field := source.variable(name)) is None:
        field = read_field(name, options)
    first, changes, kinds, domain = None, False, np.empty(0), np.zeros(layout.grid.size, bool)
    blocks: Iterable[Any] = steps or [field]
    for block in blocks:
        for step in block.transpose(dim, ...) if dim in getattr(block, "dims", ()) else [block]:
            if isinstance(step, xr.DataArray):
                step = step.drop_vars([n for n, c in step.coords.items() if not c.ndim])
                if first is not None and np.array_equal(step, first, equal_nan=True):
                    continue
            values = layout.grid.flatten(step, "mask").astype(np.float64)
            own = np.nan_to_num(values) != 0 if inside is None else values == inside
            changes = changes or (first is not None and not np.array_equal(own, domain))
            kinds, domain = np.union1d(kinds, values[np.isfinite(values)]), domain | own
            first = step if first is None else first
            if inside is None and np.count_nonzero(kinds) > 1:
                raise ValueError(
                    f"The mask {name!r} holds the values {listing(kinds)}. Say which one "
                    f"marks the cells to fill, as in --mask {name}={kinds[-1]:g}."
                )
    if changes:
        _follow_steps(source, name, inside, is_own=steps is not None)
    return domain.reshape(layout.grid.shape)


def _follow_steps(source: Source, name: str, inside: float | None, is_own: bool) -> None:
    """Give each step the domain that its own mask marks."""
    if not is_own:
        raise ValueError(
            f"The mask {name!r} changes from signal to signal, which only a variable of NetCDF, "
            "Zarr or GRIB input may. Give one for all signals, or mark bad cells with --keep."
        )
    comparison, value = ("!=", "0") if inside is None else ("==", repr(inside))
    for part in source.parts.values() if isinstance(source, MultiSource) else [source]:
        assert isinstance(part, NetcdfSource)
        part.step_mask = Rule(f"{name}{comparison}{value}", name, None, comparison, (value,))


def hide_gaps(images: Any, path: Path) -> xr.DataArray:
    """Make gaps of the pixels that are white in one mask image, or in a folder of one for each."""
    masks = open_source([path])
    if not isinstance(masks, ImageSource | RasterSource) or not _file_names(images):
        raise ValueError("--gaps is for images, and takes a mask image or a folder of them.")
    white = _white(masks.read())
    if white.shape[1:] != images.shape[1:3]:
        raise ValueError(
            f"{path} is {white.shape[2]} x {white.shape[1]} pixels, but the images are "
            f"{images.shape[2]} x {images.shape[1]}. Resize it."
        )
    if path.is_dir():
        known = {
            Path(name).with_suffix(""): index
            for index, name in enumerate(_file_names(masks.outline()))
        }
        wanted = [Path(name).with_suffix("") for name in _file_names(images)]
        if strays := [str(name) for name in known if name not in wanted]:
            raise ValueError(f"{path} has masks for {listing(strays)}, but no image has that name.")
        none = np.zeros_like(white[0])
        white = np.stack([white[known[name]] if name in known else none for name in wanted])
    hidden = white[..., None] if images.ndim == 4 else white
    return xr.DataArray(images.copy(data=np.where(hidden, np.nan, images)))


def _file_names(images: Any) -> list[str]:
    """The file of each image or raster, or none for other data."""
    coords = images.coords if isinstance(images, xr.DataArray) else {}
    name = "file" if "band_name" in coords else "image"
    return list(coords[name].to_numpy()) if name in coords else []


def _white(masks: xr.DataArray) -> Array:
    """(image, y, x): True in the brighter half of the range, which forgives JPEG's ringing."""
    levels = np.nan_to_num(masks.to_numpy())
    levels = levels.max(axis=-1) if levels.ndim == 4 else levels
    return np.asarray(levels > levels.max() / 2)


def read_field(name: str, options: ReadOptions) -> Any:
    """One value per site, from FILE or FILE:NAME."""
    file, variable = file_and_name(name)
    path = Path(file)
    if not (path.is_file() or is_zarr(path)):
        raise ValueError(
            f"The mask {name!r} is neither a variable of the input nor a file. "
            "`corrkernel info` lists the variables."
        )
    if table_ending(path) in TABLE_SUFFIXES:
        table = read_site_table(path, options)
        column = variable or table.columns[-1]
        if column not in table or table[column].dtype.kind != "f":
            raise ValueError(f"{path} needs a column of site names, and {column!r} as 1 or 0.")
        return table.set_index(table.columns[0])[column]
    try:
        source = open_source([path], ReadOptions(var=variable or None))
    except SeveralVariablesError as error:
        likely = [n for n in error.names if "mask" in n.lower()] or error.names
        if len(likely) > 1:
            raise ValueError(f"Name the mask as {path}:NAME, from {listing(likely)}.") from error
        source = open_source([path], ReadOptions(var=likely[0]))
    with closing(source):
        if isinstance(source, ImageSource):
            return xr.DataArray(_white(source.read())[0], dims=("y", "x"))
        if isinstance(source, RasterSource) and len(source.outline()) == 1:
            return source.read()[0].drop_attrs(deep=False)
        field = None if variable else source.variable("mask")
        field = source.read() if field is None else field
        return field.drop_attrs(deep=False) if isinstance(field, xr.DataArray) else field
