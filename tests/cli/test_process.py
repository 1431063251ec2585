"""What only a process of its own can show: imports, and caps on memory and disk."""

import subprocess
import sys
import zipfile

import netCDF4
import numpy as np
import openpyxl
import pytest

import corrkernel as ck

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


def python(code, folder):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "corrkernel", "fill", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--model" in result.stdout
    assert "typer" in result.stderr
    assert "numpy" not in result.stderr


def test_version(run):
    assert run("--version").stdout == f"corrkernel {ck.__version__}\n"


def declare(path, **lengths):
    with netCDF4.Dataset(path, "w") as file:
        for dim, length in lengths.items():
            file.createDimension(dim, length)
            file.createVariable(dim, "f8", (dim,), zlib=True)
        file.createVariable("sst", "f4", tuple(lengths), zlib=True)


@linux_only
def test_small_files_that_declare_huge_data_are_refused_within_a_memory_cap(tmp_path):
    declare(tmp_path / "grid.nc", time=2, y=10**6, x=10**6)
    declare(tmp_path / "axis.nc", time=10**10, x=2)
    declare(tmp_path / "steps.nc", time=10**4, y=1000, x=1000)
    (tmp_path / "bomb.pgm").write_bytes(b"P5 60000 60000 255 ")
    (tmp_path / "large.pgm").write_bytes(b"P5 10000 10000 255 ")
    with (
        zipfile.ZipFile(tmp_path / "array.npz", "w") as archive,
        archive.open("X.npy", "w") as file,
    ):
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    book = openpyxl.Workbook()
    for row in range(1, 5000):
        book.active.cell(row, 16_384, 1)
    book.save(tmp_path / "sparse.xlsx")
    names = sorted(path.name for path in tmp_path.iterdir())
    code = f"""
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
from corrkernel._cli import app
for name in {names}:
    print(app(["fit", name, "-o", "model.nc"], standalone_mode=False))
"""
    result = python(code, tmp_path)
    assert result.stdout.split() == ["1"] * len(names), result.stderr
    for name, message in zip(names, result.stderr.splitlines(), strict=True):
        assert message.startswith(f"Error: {name}")
        assert ("truncated" if name == "array.npz" else "past the limit") in message


@linux_only
def test_a_full_disk_leaves_no_output(tmp_path):
    code = """
import resource
from pathlib import Path
import numpy as np, xarray as xr
from corrkernel._io.container import write_container
from corrkernel._io.formats import plan_output
values = np.random.default_rng(0).random((100, 100))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for name in ("out.nc", "out.csv", "out.npy", "out.npz", "model.nc"):
    try:
        if name == "model.nc":
            write_container(name, "model", xr.Dataset({"a": (("y", "x"), values)}), 1)
        else:
            fields = {"": values[:5] if name == "out.csv" else values, "_std": values}
            plan_output(Path(name), values, list(fields)).write(fields)
    except OSError:
        print("refused")
"""
    result = python(code, tmp_path)
    assert result.stdout.split() == ["refused"] * 5, result.stderr
    assert not list(tmp_path.iterdir())
