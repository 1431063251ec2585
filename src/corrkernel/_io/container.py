"""The envelope of model and code files: NetCDF with a kind, a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._base.limits import check_memory
from corrkernel._io.atomic import PathLike, atomic_output
from corrkernel._io.netcdf_library import (
    UNREADABLE,
    open_dataset,
    stored_file,
    write_dataset,
    writing,
)

NEWEST_FORMAT = 2
KIND, VERSION, CHECKSUM = "corrkernel_kind", "format_version", "checksum"


def write_container(path: PathLike, kind: str, dataset: xr.Dataset, version: int) -> None:
    """Write `dataset` atomically as a file of this `kind`, "model" or "code"."""
    stamped = dataset.assign_attrs({KIND: kind, VERSION: version})
    with atomic_output(path) as draft, writing(path):
        write_dataset(stamped.compute(), draft)
        # Summing what was stored, not what was given, makes NetCDF's conversions irrelevant.
        with open_dataset(draft, decode_cf=False) as stored:
            digest = checksum(stored)
        with stored_file(draft, "a") as file:
            file.setncattr(CHECKSUM, digest)


def read_container(path: PathLike, kind: str) -> xr.Dataset:
    """Load and verify a file of this `kind`, and close it."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"There is no {kind} file at {path}. Check the name.")
    if not file.stat().st_size:
        raise ValueError(f"The {kind} file {path} is empty. Make it again.")
    try:
        with open_dataset(file, decode_cf=False) as stored:
            _check_stamp(stored.attrs, kind, path)
            check_memory(stored.nbytes, path)
            stored.load()
    except PermissionError as error:
        raise ValueError(f"No permission to read the {kind} file {path}.") from error
    except UNREADABLE as error:
        raise ValueError(
            f"{path} is damaged, truncated or not a corrkernel {kind} file: it cannot be read as "
            "NetCDF. Check the name, or copy or make the file again."
        ) from error
    if stored.attrs.get(CHECKSUM) != checksum(stored):
        raise ValueError(
            f"The {kind} file {path} is damaged: its contents do not match its checksum. "
            "Copy or make it again."
        )
    return xr.decode_cf(stored, decode_timedelta=False).load()


def container_kind(path: PathLike) -> str | None:
    """The kind that a file says it is, or None for anything but a model or code file."""
    try:
        with open_dataset(Path(path).expanduser(), decode_cf=False) as stored:
            return str(stored.attrs[KIND]) if KIND in stored.attrs else None
    except (*UNREADABLE, ValueError):
        return None


def checksum(dataset: xr.Dataset) -> str:
    """SHA-256 of the names, shapes, values and attributes, whatever their order or compression."""
    digest = hashlib.sha256(_attribute_bytes(dataset.attrs))
    for name in sorted(dataset.variables, key=str):
        variable = dataset.variables[name]
        values = variable.to_numpy()
        digest.update(json.dumps([name, variable.dims, variable.shape]).encode())
        digest.update(_attribute_bytes(variable.attrs))
        if values.dtype.kind in "OUST":
            digest.update(json.dumps(values.tolist(), default=str).encode())
        else:
            little_endian = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
            digest.update(little_endian.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _attribute_bytes(attrs: dict[Any, Any]) -> bytes:
    plain = {key: np.asarray(value).tolist() for key, value in attrs.items() if key != CHECKSUM}
    return json.dumps(plain, sort_keys=True, default=str).encode()


def _check_stamp(attrs: dict[Any, Any], kind: str, path: PathLike) -> None:
    if KIND not in attrs:
        maker = "fit" if kind == "model" else "encode"
        raise ValueError(f"{path} is not a corrkernel {kind} file. Make one with `{maker}`.")
    if str(attrs[KIND]) != kind:
        raise ValueError(f"{path} is a {attrs[KIND]} file, but a {kind} file is needed here.")
    version = attrs.get(VERSION)
    if not isinstance(version, int | np.integer) or version < 1:
        raise ValueError(f"The {kind} file {path} is damaged: it has no valid format version.")
    if version > NEWEST_FORMAT:
        raise ValueError(
            f"{path} has the newer format version {version}; this corrkernel reads up to version "
            f"{NEWEST_FORMAT}. Upgrade corrkernel."
        )
