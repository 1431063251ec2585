"""Which reader opens an input, and which writer makes an output."""

import glob
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corrkernel._io.arrays import ArraySource, write_npy, write_npz
from corrkernel._io.atomic import PathLike
from corrkernel._io.cf import is_zarr
from corrkernel._io.images import (
    IMAGE_SUFFIXES,
    ImageSource,
    check_image_output,
    write_images,
)
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.netcdf_writer import ZARR_SUFFIX, check_zarr_output, write_netcdf
from corrkernel._io.sheet import WORKBOOK_SUFFIXES
from corrkernel._io.source import Fields, ReadOptions, Source, path_key, sibling
from corrkernel._io.table_writer import check_fits_table, write_tables
from corrkernel._io.tables import TableSource

NETCDF_SUFFIXES = (".nc", ".nc4", ".nc3", ".cdf", ".netcdf")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", *WORKBOOK_SUFFIXES)
ARRAY_SUFFIXES = (".npy", ".npz")

_REMEDIES = {
    **dict.fromkeys((".zip", ".gz", ".bz2", ".xz", ".tar", ".7z"), "Unpack it first."),
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or .csv."),
}


def open_source(inputs: Sequence[PathLike], options: ReadOptions | None = None) -> Source:
    """Open a file, a folder, a glob, or a list of them, as one set of signals."""
    options = options or ReadOptions()
    named = [path for pattern in inputs for path in _expand(pattern)]
    if all(map(is_zarr, named)):
        return NetcdfSource(sorted(dict.fromkeys(named), key=path_key), options)
    if len(named) == 1 and not named[0].is_dir():
        return _open_file(named[0], options)
    found = [file for path in named for file in (_walk(path) if path.is_dir() else [path])]
    found = sorted(dict.fromkeys(found), key=path_key)
    # Systems leave hidden twins such as ._photo.png beside the real files.
    visible = [path for path in found if not path.name.startswith(".")]
    images = [path for path in visible if path.suffix.lower() in IMAGE_SUFFIXES]
    grids = [path for path in visible if path.suffix.lower() in NETCDF_SUFFIXES]
    if len(images) > len(grids):
        root = named[0] if len(named) == 1 else None
        return ImageSource(images, options, root, skipped=len(found) - len(images))
    if not any(path.is_dir() for path in named):
        if all(map(_is_netcdf, visible)) and visible:
            return NetcdfSource(visible, options)
        odd = next(path for path in found if path not in visible or not _is_netcdf(path))
        raise ValueError(
            f"Only NetCDF files or images can be given several at a time, and {odd} is neither. "
            "Leave it out, or join the files first."
        )
    if not grids:
        raise ValueError(f"The folder {named[0]} holds no images and no NetCDF files.")
    return NetcdfSource(grids, options)


@dataclass(frozen=True)
class Output:
    """Where results will go. `paths` are all the files or folders that `write` makes."""

    path: Path
    paths: list[Path]
    suffixes: list[str]
    writer: Callable[[Path, Fields, Source | None], None]

    @property
    def is_folder(self) -> bool:
        if self.path.suffix.lower() == ZARR_SUFFIX:
            return True
        return self.writer is write_images and self.path.suffix.lower() not in IMAGE_SUFFIXES

    def write(self, fields: Fields, source: Source | None = None) -> None:
        """Write those of `fields` that the format holds, in the manner of `source`."""
        self.writer(self.path, {suffix: fields[suffix] for suffix in self.suffixes}, source)


def plan_output(path: Path, outline: Any, suffixes: Sequence[str]) -> Output:
    """Choose the format by the ending of `path`, and check that it can hold data like `outline`."""
    ending = path.suffix.lower()
    if ending == ZARR_SUFFIX:
        check_zarr_output(path)
    if ending in (*NETCDF_SUFFIXES, ZARR_SUFFIX, ".npz"):
        return Output(path, [path], list(suffixes), write_npz if ending == ".npz" else write_netcdf)
    # With a file for each result, one for the flags would only repeat where the input is empty.
    separate = [suffix for suffix in suffixes if suffix != "_filled"]
    if ending not in (*TABLE_SUFFIXES, ".npy"):
        return Output(path, check_image_output(path, outline, separate), separate, write_images)
    if ending != ".npy":
        check_fits_table(path, outline.shape)
    paths = [sibling(path, suffix) for suffix in separate]
    return Output(path, paths, separate, write_npy if ending == ".npy" else write_tables)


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


def _is_netcdf(path: Path) -> bool:
    if path.suffix.lower() in NETCDF_SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(4) in (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def _open_file(path: Path, options: ReadOptions) -> Source:
    if not path.is_file():
        raise ValueError(f"{path} is not an ordinary file. Save the data to one first.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    ending = path.suffix.lower()
    if _is_netcdf(path):
        return NetcdfSource([path], options)
    if ending in TABLE_SUFFIXES:
        return TableSource(path, options)
    if ending in ARRAY_SUFFIXES:
        return ArraySource(path, options)
    if ending in IMAGE_SUFFIXES:
        return ImageSource([path], options)
    remedy = "Give NetCDF, a table (.csv, .tsv, .txt, .xlsx), .npy, .npz or images."
    raise ValueError(f"{path} is not in a format that can be read. {_REMEDIES.get(ending, remedy)}")
