"""Masks from files: of the domain, and of the gaps in images."""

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
from corrkernel._io.source import ReadOptions, SeveralVariablesError, Source
from corrkernel._io.tables import read_site_table


def split_mask_option(option: str) -> tuple[str, float | None]:
    """NAME or NAME=VALUE as the name, and the value that marks the domain."""
    name, _, value = option.rpartition("=")
    number = label_number(value)
    return (name, number) if name and number is not None else (option, None)


def read_mask(option: str, source: Source, layout: Layout, options: ReadOptions) -> Bools:
    """The domain in the grid's shape, from a variable of the source, FILE or FILE:VARIABLE."""
    name, inside = split_mask_option(option)
    field = source.variable(name)
    if field is None:
        field = read_field(name, options)
    dim = layout.signal_dim
    if isinstance(field, xr.DataArray) and dim in field.dims:
        first = field.isel({dim: 0}, drop=True)
        if (field.fillna(0) != first.fillna(0)).any():
            raise ValueError(f"The mask {name!r} changes along {dim!r}. Give one for all signals.")
        field = first
    values = layout.grid.flatten(field, "mask").astype(np.float64)
    kinds = np.unique(values[np.isfinite(values)])
    if inside is None and np.count_nonzero(kinds) > 1:
        raise ValueError(
            f"The mask {name!r} holds the values {listing(kinds)}. Say which one marks the cells "
            f"to fill, as in --mask {name}={kinds[-1]:g}."
        )
    domain = np.nan_to_num(values) != 0 if inside is None else values == inside
    return np.asarray(domain).reshape(layout.grid.shape)


def hide_gaps(images: Any, path: Path) -> xr.DataArray:
    """Make gaps of the pixels that are white in one mask image, or in a folder of one for each."""
    masks = open_source([path])
    if not isinstance(masks, ImageSource) or "image" not in getattr(images, "dims", ()):
        raise ValueError("--gaps is for images, and takes a mask image or a folder of them.")
    white = _white(masks.read())
    if white.shape[1:] != images.shape[1:3]:
        raise ValueError(
            f"{path} is {white.shape[2]} x {white.shape[1]} pixels, but the images are "
            f"{images.shape[2]} x {images.shape[1]}. Resize it."
        )
    if path.is_dir():
        known = {Path(name).with_suffix(""): index for index, name in enumerate(masks.names)}
        wanted = [Path(name).with_suffix("") for name in images["image"].to_numpy()]
        if strays := [str(name) for name in known if name not in wanted]:
            raise ValueError(f"{path} has masks for {listing(strays)}, but no image has that name.")
        none = np.zeros_like(white[0])
        white = np.stack([white[known[name]] if name in known else none for name in wanted])
    hidden = white[..., None] if images.ndim == 4 else white
    return xr.DataArray(images.copy(data=np.where(hidden, np.nan, images)))


def _white(masks: xr.DataArray) -> Array:
    """(image, y, x): True in the brighter half of the range, which forgives JPEG's ringing."""
    levels = np.nan_to_num(masks.to_numpy())
    levels = levels.max(axis=-1) if levels.ndim == 4 else levels
    return np.asarray(levels > levels.max() / 2)


def read_field(name: str, options: ReadOptions) -> Any:
    """One value per site, from FILE or FILE:NAME."""
    file, _, variable = (name, "", "") if Path(name).exists() else name.rpartition(":")
    path = Path(file)
    if not path.is_file():
        raise ValueError(
            f"The mask {name!r} is neither a variable of the input nor a file. "
            "`corrkernel info` lists the variables."
        )
    if path.suffix.lower() in TABLE_SUFFIXES:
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
    try:
        if isinstance(source, ImageSource):
            return xr.DataArray(_white(source.read())[0], dims=("y", "x"))
        field = None if variable else source.variable("mask")
        field = source.read() if field is None else field
        return field.drop_attrs(deep=False) if isinstance(field, xr.DataArray) else field
    finally:
        source.close()
