"""Which reader opens an input, and which writer makes an output."""

import glob
import os
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import listing
from corrkernel._base.limits import MAX_ZIP_BYTES, MAX_ZIP_FILES, check_count
from corrkernel._base.warning import warn
from corrkernel._io.arrays import ArraySource, write_npy, write_npz
from corrkernel._io.atomic import PathLike
from corrkernel._io.cells import is_number
from corrkernel._io.cf_output import cf_name
from corrkernel._io.grib import GRIB_SUFFIXES, is_grib
from corrkernel._io.images import (
    IMAGE_SUFFIXES,
    ImageSource,
    check_image_output,
    white_level,
    write_images,
)
from corrkernel._io.long_tables import LongTable
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_writer import ZARR_SUFFIX, check_zarr_output, write_netcdf
from corrkernel._io.provenance import Provenance
from corrkernel._io.raster_writer import check_raster_output, wants_raster, write_rasters
from corrkernel._io.rasters import RasterSource
from corrkernel._io.source import (
    Fields,
    ReadOptions,
    Source,
    by_variable,
    check_result_names,
    path_key,
    sibling,
    sibling_folder,
)
from corrkernel._io.stored import has_groups, is_zarr
from corrkernel._io.table_text import table_ending
from corrkernel._io.table_writer import check_fits_table, write_long_table, write_tables
from corrkernel._io.tables import open_table
from corrkernel._io.tiff import TIFF_SUFFIXES, is_raster
from corrkernel._io.variables import MultiSource, first_of
from corrkernel._io.wide_tables import WideTable
from corrkernel._io.workbook import WORKBOOK_SUFFIXES, count_worksheets

NETCDF_SUFFIXES = (".nc", ".nc4", ".nc3", ".cdf", ".netcdf")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".rdb")
TABLE_SUFFIXES = (*_TEXT_SUFFIXES, *WORKBOOK_SUFFIXES)
ARRAY_SUFFIXES = (".npy", ".npz")
_GRID_SUFFIXES = (*NETCDF_SUFFIXES, *GRIB_SUFFIXES)
_STACKED_SUFFIXES = (*IMAGE_SUFFIXES, *_GRID_SUFFIXES)  # many such files make one input

_REMEDIES = {
    **dict.fromkeys((".gz", ".bz2", ".xz", ".tar", ".7z"), "Unpack it first."),
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or .csv."),
}

Writer = Callable[..., None]  # of a path, the fields and their source


def open_source(inputs: Sequence[PathLike], options: ReadOptions | None = None) -> Source:
    """Open a file, a folder, a glob, or a list of them, as one set of signals.

    If `options` or a long table call for several variables, it is a `MultiSource`.
    """
    options = options or ReadOptions()
    split = {helper: helper.rpartition(":")[::2] for helper in options.helpers}
    elsewhere = {
        helper: (file, name) for helper, (file, name) in split.items() if _names_a_file(file)
    }
    own = [helper for helper in options.helpers if helper not in elsewhere]
    with ExitStack() as opened:
        first = _open_input(inputs, replace(options, helpers=own))
        opened.callback(first.close)
        parts, targets = {first.name: first}, [first.name]
        guests: dict[str, Source] = {}
        if not isinstance(first, WideTable):  # whose variables are columns of one DataFrame
            more = map(first.select, (first.targets or options.variables)[1:])
            parts |= {part.name: part for part in more}
            targets = list(parts)
            parts |= {part.name: part for part in map(first.select, own)}
            given = {*parts, *(name for _, name in elsewhere.values())}
            for name in (name for name in options.likely_others if name not in given):
                try:
                    parts[name] = first.select(name)
                except ValueError as error:
                    warn(f"The model's {name!r} counts as unmeasured. {error}")
                else:
                    targets += [name] * (options.likely_others[name] and not options.variables)
        for helper, (file, name) in elsewhere.items():
            title = helper if name in (*parts, *guests) else name
            plain = ReadOptions(
                name,
                missing=options.missing,
                decimal=options.decimal,
                date_order=options.date_order,
            )
            guests[title] = _open_input([file], for_further_file(plain, file))
            opened.callback(guests[title].close)
        source = MultiSource(parts, targets, guests) if len(parts) + len(guests) > 1 else first
        opened.pop_all()
    return source


def for_further_file(options: ReadOptions, file: str) -> ReadOptions:
    """Less the words for a gap, if this file beside the input can hold nothing but numbers."""
    if _is_table(Path(file)) or file.lower().endswith(".zip"):  # which may hold a table
        return options
    return replace(options, missing=list(filter(is_number, options.missing)))


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES or table_ending(path) in _TEXT_SUFFIXES


def has_unread_parts(path: Path) -> bool:
    """Whether a file has worksheets or groups beside the one that is read."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return count_worksheets(path) > 1
    return (is_zarr(path) or path.suffix.lower() in NETCDF_SUFFIXES) and has_groups(path)


@dataclass(frozen=True)
class Output:
    """Where results will go. `paths` are all the files or folders that `write` makes.

    Attributes
    ----------
    parts : for a format that holds one variable, the output of each among several
    """

    path: Path
    paths: list[Path]
    suffixes: list[str]
    writer: Writer
    parts: dict[str, "Output"] | None = None

    @property
    def is_folder(self) -> bool:
        if self.path.suffix.lower() == ZARR_SUFFIX:
            return True
        pictures = self.writer in (write_images, write_rasters)
        return pictures and self.path.suffix.lower() not in IMAGE_SUFFIXES

    def write(
        self, fields: Fields, source: Source | None = None, provenance: Provenance | None = None
    ) -> list[Path]:
        """Write those of `fields` that the format holds, like `source`, and return their paths."""
        held = {suffix: fields[suffix] for suffix in self.suffixes if suffix in fields}
        if self.parts is not None:
            each, like = by_variable(held).items(), first_of(source)
            return [p for name, own in each for p in self.parts[name].write(own, like, provenance)]
        if "_suspect" in held and self.writer in (write_rasters, write_images, write_tables):
            # These hold numbers alone. In a picture, white marks a cell, as it does for --gaps.
            white = white_level(held[""]) if self.writer is write_images else 1
            held["_suspect"] = held["_suspect"].astype(np.float32) * white
        if self.writer in (write_netcdf, write_rasters):  # the formats that have attributes
            self.writer(self.path, held, source, provenance)
        else:
            self.writer(self.path, held, source)
        if len(self.paths) == 1:
            return self.paths
        return [
            path for path, suffix in zip(self.paths, self.suffixes, strict=True) if suffix in held
        ]


def plan_output(
    path: Path, outline: Any, suffixes: Sequence[str], source: Source | None = None
) -> Output:
    """Choose the format by the ending of `path`, and check that it can hold data like `outline`."""
    ending = table_ending(path) if table_ending(path) in _TEXT_SUFFIXES else path.suffix.lower()
    if isinstance(outline, xr.Dataset):
        check_result_names(map(str, outline))
    if ending == ZARR_SUFFIX:
        check_zarr_output(path)
    if ending in (*NETCDF_SUFFIXES, ZARR_SUFFIX, ".npz"):
        return Output(path, [path], list(suffixes), write_npz if ending == ".npz" else write_netcdf)
    if ending in TABLE_SUFFIXES and isinstance(first_of(source), LongTable):
        return Output(path, [path], list(suffixes), write_long_table)
    # With a file for each result, one for `_filled` would only repeat where the input is empty.
    separate = [suffix for suffix in suffixes if suffix != "_filled"]
    if isinstance(outline, xr.Dataset):
        return _plan_each(path, outline, separate)
    if wants_raster(path, outline, _names_a_folder(path)):
        return Output(path, check_raster_output(path, outline, separate), separate, write_rasters)
    if ending not in (*TABLE_SUFFIXES, ".npy"):
        return Output(path, check_image_output(path, outline, separate), separate, write_images)
    if ending != ".npy":
        check_fits_table(path, outline.shape)
    paths = [sibling(path, suffix) for suffix in separate]
    return Output(path, paths, separate, write_npy if ending == ".npy" else write_tables)


def _names_a_folder(path: Path) -> bool:
    """Whether an output's name ends in no format. That of a folder may have a dot too."""
    known = (*TABLE_SUFFIXES, *ARRAY_SUFFIXES, *IMAGE_SUFFIXES)
    return table_ending(path) not in known


def _plan_each(path: Path, outline: xr.Dataset, suffixes: list[str]) -> Output:
    """An output for each variable, with its name in that of the file: out_sst.tif."""
    parts = {}
    for name, field in outline.data_vars.items():
        tag = "_" + cf_name(str(name), ()) if len(outline.data_vars) > 1 else ""
        own = sibling_folder(path, tag) if _names_a_folder(path) else sibling(path, tag)
        parts[str(name)] = plan_output(own, field, suffixes)
    paths = [made for part in parts.values() for made in part.paths]
    if len(set(paths)) < len(paths):
        raise ValueError(f"The variables {', '.join(parts)} would share a file. Write .nc instead.")
    return Output(path, paths, suffixes, next(iter(parts.values())).writer, parts)


def _names_a_file(pattern: str) -> bool:
    path = Path(pattern).expanduser()
    return bool(pattern) and (path.exists() or bool(glob.glob(str(path))))  # noqa: PTH207


def _open_input(inputs: Sequence[PathLike], options: ReadOptions) -> Source:
    named = [path for pattern in inputs for path in _expand(pattern)]
    if not named:
        raise ValueError("No file was given.")
    if all(map(is_zarr, named)):
        source: Source = NetcdfSource(sorted(dict.fromkeys(named), key=path_key), options)
    elif len(named) == 1 and named[0].is_file() and named[0].suffix.lower() == ".zip":
        source = _open_zip(named[0], options)
    elif len(named) == 1 and not named[0].is_dir():
        source = _open_file(named[0], options)
    else:
        source = _open_many(named, options)
    if (options.site or options.time) and not isinstance(source, WideTable | LongTable):
        source.close()
        raise ValueError(
            "--site and --time name the columns of a table. To choose an axis, use --dim."
        )
    return source


def _open_zip(path: Path, options: ReadOptions) -> Source:
    """What a zip file holds: one file of data, or else a folder."""
    with ExitStack() as cleanup:
        scratch = tempfile.mkdtemp(prefix="corrkernel-")
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        files = _unzip(path, folder := Path(scratch, path.name))
        data = [file for file in files if _holds_data(file)] if files[1:] else files
        if len(data) == 1 and (len(files) == 1 or data[0].suffix.lower() not in IMAGE_SUFFIXES):
            source = _open_file(data[0], options)
        elif any(file.suffix.lower() in _STACKED_SUFFIXES for file in data):
            source = _open_many([folder], options)
        else:
            raise ValueError(
                f"{path} holds {listing([file.name for file in files])}. Tables and arrays are "
                "read one at a time: unpack it, and name the file with the data."
            )
        source.is_unpacked = True
        weakref.finalize(source, cleanup.pop_all().close)
    return source


def _holds_data(path: Path) -> bool:
    """Whether a file is in a format that is read, and is neither hidden nor a note on the rest."""
    ending, name = table_ending(path), path.name.lower()
    known = ending in (*_STACKED_SUFFIXES, *TABLE_SUFFIXES, *ARRAY_SUFFIXES)
    note = ending in _TEXT_SUFFIXES and name.startswith(("readme", "licen"))
    return known and not note and not name.startswith(".")


def _unzip(path: Path, folder: Path) -> list[Path]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.filename.startswith("__MACOSX")]
            check_count(len(members), MAX_ZIP_FILES, "files", path)
            size = sum(member.file_size for member in members)
            check_count(size, MAX_ZIP_BYTES, "bytes once unpacked", path)
            archive.extractall(folder, members)  # which keeps every name inside the folder
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(
            f"{path} is truncated, damaged, encrypted or no zip file. Unpack it first."
        ) from error
    if not (files := _walk(folder)):
        raise ValueError(f"{path} is empty.")
    return files


def _open_many(named: list[Path], options: ReadOptions) -> Source:
    found = [file for path in named for file in (_walk(path) if path.is_dir() else [path])]
    found = sorted(dict.fromkeys(found), key=path_key)
    # Systems leave hidden twins such as ._photo.png beside the real files.
    visible = [path for path in found if not path.name.startswith(".")]
    images = [path for path in visible if path.suffix.lower() in IMAGE_SUFFIXES]
    grids = [p for p in visible if p.suffix.lower() in _GRID_SUFFIXES]
    if len(images) > len(grids):
        root = named[0] if len(named) == 1 else None
        tiffs = [path for path in images if path.suffix.lower() in TIFF_SUFFIXES]
        # Rasters often come with a small picture each, for a quick look.
        if 2 * len(tiffs) >= len(images) and any(map(is_raster, tiffs)):
            return RasterSource(tiffs, options, root, skipped=len(found) - len(tiffs))
        return ImageSource(images, options, root, skipped=len(found) - len(images))
    if not any(path.is_dir() for path in named):
        if all(map(_is_grid, visible)) and visible:
            return NetcdfSource(visible, options)
        odd = next(path for path in found if path not in visible or not _is_grid(path))
        raise ValueError(
            f"Only NetCDF files, GRIB files or images can be given several at a time, and {odd} is "
            "none of these. Leave it out, or join the files first."
        )
    if not grids:
        raise ValueError(f"The folder {named[0]} holds no images, and no NetCDF or GRIB files.")
    return NetcdfSource(grids, options)


def _expand(pattern: PathLike) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.exists():
        return [path]
    # Path.glob takes no absolute patterns.
    if found := glob.glob(str(path), recursive=True):  # noqa: PTH207
        return [Path(name) for name in found]
    if set("*?[") & set(str(path)):
        raise ValueError(f"No file matches {pattern}. Check the pattern.")
    raise ValueError(f"There is no file or folder {pattern}. Check the name.")


def _walk(folder: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names]
    return files


def _is_grid(path: Path) -> bool:
    if path.suffix.lower() in NETCDF_SUFFIXES or is_grib(path):
        return True
    with path.open("rb") as file:
        return file.read(4) in (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def _open_file(path: Path, options: ReadOptions) -> Source:
    if not path.is_file():
        raise ValueError(f"{path} is not an ordinary file. Save the data to one first.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    ending = path.suffix.lower()
    if _is_grid(path):
        return NetcdfSource([path], options)
    if _is_table(path):
        return open_table(path, options)
    if ending in ARRAY_SUFFIXES:
        return ArraySource(path, options)
    if ending in IMAGE_SUFFIXES:
        return (RasterSource if is_raster(path) else ImageSource)([path], options)
    remedy = "Give NetCDF, GRIB, GeoTIFF, a table (.csv, .tsv, .txt, .xlsx), .npy, .npz or images."
    raise ValueError(f"{path} is not in a format that can be read. {_REMEDIES.get(ending, remedy)}")
