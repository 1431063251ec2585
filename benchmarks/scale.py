"""Time and peak memory of the commands on synthetic archives under 40% cloud.

Parts: large (200 steps of 1,000 x 1,000 cells; 3 GB of disk), steps, cells, workers.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import netCDF4
import numpy as np
from _common import publish, start
from scipy.fft import irfft2

CLOUD = 0.4


def steps(count: int, side: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each step's truth and cloud: eight slow patterns, eddies that last days, and noise."""
    rng = np.random.default_rng(0)
    waves = 2 * np.pi * np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))

    def field(spectrum: np.ndarray) -> np.ndarray:
        noise = rng.standard_normal((*waves.shape, 2), np.float32).view(np.complex64)[..., 0]
        values = irfft2(noise * spectrum.astype(np.float32), (side, side))
        return (values - values.mean()) / values.std()

    wide, narrow = (1 + (side / 12 * waves) ** 2) ** -1.25, (1 + (12 * waves) ** 2) ** -1.1
    overcast = np.exp(-((side / 12 * waves) ** 2) / 2)  # as wide as the clouds of the fixed tasks
    patterns = np.stack([field(wide) / rank for rank in range(1, 9)])
    weights, eddies = rng.standard_normal(8), field(narrow)
    for _ in range(count):
        weights = 0.9 * weights + 0.436 * rng.standard_normal(8)
        eddies = 0.8 * eddies + 0.6 * field(narrow)
        truth = 15 + np.tensordot(weights.astype(np.float32), patterns, 1) + 0.4 * eddies
        truth += 0.05 * rng.standard_normal(truth.shape, np.float32)
        cloud = field(overcast)
        yield truth, cloud < np.quantile(cloud, CLOUD)


def write_archive(folder: Path, count: int, side: int) -> Path:
    path = folder / f"archive-{count}-{side}.nc"
    axes = {"time": np.arange(count), "lat": 0.05 * np.arange(side), "lon": 0.05 * np.arange(side)}
    with netCDF4.Dataset(path, "w") as file:
        for name, values in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        file["time"].units = "days since 2020-01-01"
        variable = file.createVariable("sst", "f4", tuple(axes))
        for step, (truth, cloud) in enumerate(steps(count, side)):
            variable[step] = np.where(cloud, np.nan, truth)
    return path


def score(path: Path, count: int, side: int) -> list[str]:
    """On hidden cells: the RMSE, that of each cell's true mean, and the share within 1.96 std."""
    mean = sum(truth.astype(float) for truth, _ in steps(count, side)) / count
    sums = np.zeros(4)
    with netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        for step, (truth, cloud) in enumerate(steps(count, side)):
            error = (file["sst"][step] - truth)[cloud].astype(float)
            covered = np.abs(error) <= 1.96 * file["sst_std"][step][cloud]
            sums += error @ error, np.sum((mean - truth)[cloud] ** 2), covered.sum(), len(error)
    squares, plain, coverage = sums[:3] / sums[3]
    return [f"{np.sqrt(squares):.3f}", f"{np.sqrt(plain):.3f}", f"{coverage:.1%}"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of resident memory


def command(*arguments: object) -> Cost:
    """Run corrkernel in a process of its own."""
    began = time.perf_counter()
    line = [sys.executable, "-m", "corrkernel", *map(str, arguments), "--force"]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - began, usage.ru_maxrss * unit / 1e6)


def fit_and_fill(name: str, folder: Path, sizes: list[tuple[int, int]], *flags: object) -> None:
    """Publish a row for each (steps, side), and for two sizes their ratios."""
    model, output, rows, numbers = folder / "model.nc", folder / "filled.nc", [], []
    for count, side in sizes:
        archive = write_archive(folder, count, side)
        fit = command("fit", archive, "-o", model, *flags)
        fill = command("fill", archive, "--model", model, "-o", output)
        times = [fit.seconds, fill.seconds, fit.seconds + fill.seconds]
        numbers.append([*times, fit.megabytes, fill.megabytes, model.stat().st_size / 1e6])
        measured = [f"{number:,.{int(number < 100)}f}" for number in numbers[-1]]
        rows.append([f"{count:,} x {side:,} x {side:,}", *measured, *score(output, count, side)])
    if len(sizes) == 2:
        rows.append(["Ratio", *(f"{b / a:.2f}" for a, b in zip(*numbers, strict=True)), *[""] * 3])
    costs = ["`fit`, s", "`fill`, s", "Both, s", "`fit`, peak MB", "`fill`, peak MB", "Model, MB"]
    publish(name, ["Archive", *costs, "RMSE", "RMSE of the mean", "Within 1.96 std"], rows)


def workers(folder: Path, count: int = 84, side: int = 192) -> None:
    import dask
    from distributed import LocalCluster

    # As docs/scale.md advises: Dask's default makes every patch's arrays fresh pages of memory.
    malloc = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}
    dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in malloc.items()})
    model, rows = folder / "model.nc", []
    short, archive = write_archive(folder, 12, side), write_archive(folder, count, side)
    command("fit", short, "-o", model, "--window", 1)
    for size in (1, 2):
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
        local["scheduler_kwargs"] = {"dashboard": False}
        with LocalCluster(n_workers=size, threads_per_worker=1, **local) as cluster:
            with cluster.get_client() as client:  # as on a cluster that has been up for a while
                client.run(exec, "import corrkernel._run.output")
            flags = "--model", model, "--scheduler", cluster.scheduler_address
            rows.append(command("fill", archive, "-o", folder / "filled.nc", *flags).seconds)
    publish(
        "scale-workers",
        ["Single-threaded workers", f"`fill` of {count} x {side} x {side}, s", "Speed"],
        [[n, f"{seconds:.1f}", f"{rows[0] / seconds:.2f}x"] for n, seconds in enumerate(rows, 1)],
    )


PARTS = {
    "large": lambda folder: fit_and_fill("scale-large", folder, [(200, 1000)]),
    "steps": lambda folder: fit_and_fill(
        "scale-steps", folder, [(300, 54), (3000, 54)], "--rank", 32
    ),
    "cells": lambda folder: fit_and_fill("scale-cells", folder, [(16, 80), (16, 253)]),
    "workers": workers,
}

if __name__ == "__main__":
    _, asked = start(__doc__)
    with tempfile.TemporaryDirectory() as scratch:  # so that no timing includes compilation
        small = write_archive(Path(scratch), 8, 50)
        command("fill", small, "-o", Path(scratch) / "filled.nc")
    for part in asked or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
