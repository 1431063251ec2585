"""What the benchmark scripts share: the data folder, timing, and the tables they write."""

import argparse
import importlib
import os
import platform
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
import xarray as xr

T = TypeVar("T")
MANUAL = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def start(description: str | None) -> tuple[ModuleType, list[str]]:
    """Parse the command line; return the fixed tasks' module and the parts asked for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--shared", type=Path, required=True, help="folder with tasks.py and data/")
    parser.add_argument("parts", nargs="*", help="run only these parts")
    arguments = parser.parse_args()
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(arguments.shared.resolve()))
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    return importlib.import_module("tasks"), arguments.parts


def timed(function: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    """The result of a call, and its wall time in seconds."""
    began = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - began


def labelled(values: np.ndarray, coords: dict[str, np.ndarray]) -> xr.DataArray:
    """A task's signals as a DataArray with whichever coordinates the task knows."""
    first = "time" if "time" in coords else "signal"
    if "lat" in coords and values.ndim == 2:
        located = {k: ("time" if k == "time" else "station", v) for k, v in coords.items()}
        return xr.DataArray(values, dims=(first, "station"), coords=located)
    named = [name for name in ("lat", "lon", "wavelength") if name in coords]
    return xr.DataArray(values, dims=(first, *(named or ("y", "x"))), coords=coords)


def publish(name: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table, and put it between the ``<!-- name -->`` marks of docs/benchmarks.md."""
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    print(f"\n{name}\n{table}", flush=True)
    mark = f"<!-- {name} -->"
    pieces = MANUAL.read_text("utf-8").split(mark) if MANUAL.exists() else []
    if len(pieces) == 3:
        MANUAL.write_text(f"{pieces[0]}{mark}\n{table}\n{mark}{pieces[2]}", "utf-8")
