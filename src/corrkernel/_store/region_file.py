"""A region's model as bytes, and the group of a model file that holds one for each region."""

import hashlib
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from corrkernel._base.shelf import Shelf
from corrkernel._io.netcdf_library import UNREADABLE, stored_file
from corrkernel._solve.fitted import Fitted
from corrkernel._store.model_file import fitted_of, record_of

_GROUP = "regions"


def pack(**arrays: Any) -> bytes:
    """Named arrays, as the bytes of a NumPy ``.npz`` file."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack(packed: bytes) -> Any:
    """The arrays by name, each of which is read when it is asked for."""
    return np.load(io.BytesIO(packed), allow_pickle=False)


def pack_model(fitted: Fitted, **more: Any) -> bytes:
    """The arrays and the parameters that a model file would hold, and `more` arrays."""
    arrays, parameters = record_of(fitted)
    text = np.frombuffer(json.dumps(parameters).encode(), np.uint8)
    return pack(parameters=text, **{name: values for name, (_, values) in arrays.items()}, **more)


def unpack_model(packed: bytes) -> Fitted:
    """The inverse of `pack_model`."""
    arrays = dict(unpack(packed))
    return fitted_of(arrays, json.loads(arrays["parameters"].tobytes()))


def contents(models: Shelf) -> list[tuple[int, str]]:
    """The length and the SHA-256 of each packed model, by which they are found and checked."""
    return [(len(packed), hashlib.sha256(packed).hexdigest()) for packed in models]


def append_models(path: Path, models: Shelf, listed: list[tuple[int, str]]) -> None:
    """Add the packed models to a model file, end to end and one at a time."""
    try:
        with stored_file(path, "a") as file:
            group, at = file.createGroup(_GROUP), 0
            group.createDimension("byte", sum(length for length, _ in listed))
            stored = group.createVariable("models", "u1", ("byte",), fill_value=False)
            for packed in models:
                stored[at : at + len(packed)] = np.frombuffer(packed, np.uint8)
                at += len(packed)
    except RuntimeError as error:
        raise OSError(f"Could not write {path.name} ({error}). Is the disk full?") from error


def read_models(path: Path, listed: list[tuple[int, str]]) -> Iterator[bytes]:
    """The packed models of a file, one at a time and checked."""
    damaged = ValueError(
        f"The model file {path} is damaged: its regions are missing or do not match their "
        "checksums. Copy or make it again."
    )
    at = 0
    for length, digest in listed:
        try:
            with stored_file(path.expanduser()) as file:
                packed = np.asarray(file[_GROUP]["models"][at : at + length]).tobytes()
        except UNREADABLE as error:
            raise damaged from error
        if hashlib.sha256(packed).hexdigest() != digest:
            raise damaged
        at += length
        yield packed
