"""Time, memory and error of `corrkernel fill` on synthetic daily archives, one file a day.

Parts: release (240 x 400 x 400, beside the first release), billion (1,000 x 1,000 x 1,000; 25 GB of
disk), growth (ten times the steps, and the sites), workers, and rate (of the hot loop).
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import netCDF4
import numpy as np
from _common import publish, start
from _daily import steps, write_archive
from against_release import ROOT, released_source

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._archive.layout import archive_layout
from corrkernel._base.parallel import serial
from corrkernel._run.regional_learning import REGION_PLACES
from corrkernel._solve.patches import Cut, Patches
from corrkernel._solve.regions import cover


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of resident memory

    def cells(self) -> list[str]:
        return [f"{number:,.0f}" for number in self]


COSTS = ["Wall, s", "CPU, s", "Peak MB"]
SCORES = ["RMSE", "Within 1.96 std", "RMSE on borders / inside"]


def fill(archive: Path, *flags: object, source: Path = ROOT / "src") -> Cost:
    """Run the command in a process of its own. It writes filled.nc beside the archive."""
    arguments = "fill", archive, "-o", archive.with_name("filled.nc"), "--force", *flags
    line, began = [sys.executable, "-m", "corrkernel", *map(str, arguments)], time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(source)}
    if source != ROOT / "src":  # under threadpoolctl 3.8 the release fails to set this itself
        environment["OPENBLAS_NUM_THREADS"] = "1"
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, megabytes)


def borders(archive: Path, side: int) -> np.ndarray:
    """The cells at which regions blend."""
    positions, groups = archive_layout(ck.read(archive / "00000.nc")).grid.positions()
    blended = np.zeros(side**2, bool)
    for sites, weights in cover(positions, groups, ~blended, -(-(side**2) // REGION_PLACES)):
        blended[sites[(weights > 0) & (weights < 1)]] = True
    return blended.reshape(side, side)


def score(output: Path, archive: Path, count: int, side: int) -> list[str]:
    """The `SCORES` on the hidden cells."""
    squares, covered, hidden = np.zeros((3, side, side))
    with netCDF4.Dataset(output) as file:
        file.set_auto_mask(False)
        for step, (truth, cloud) in enumerate(steps(count, side)):
            error = file["sst"][step] - truth
            squares += cloud * error**2
            covered += cloud * (np.abs(error) <= 1.96 * file["sst_std"][step])
            hidden += cloud
    edge = borders(archive, side)
    whole, there, inside = (
        np.sqrt(squares[cells].sum() / hidden[cells].sum()) for cells in (edge | True, edge, ~edge)
    )
    return [f"{whole:.4f}", f"{covered.sum() / hidden.sum():.1%}", f"{there / inside:.3f}"]


def measured(archive: Path, count: int, side: int, source: Path = ROOT / "src") -> list[str]:
    cost = fill(archive, source=source)
    return cost.cells() + score(archive.with_name("filled.nc"), archive, count, side)


def compiled(folder: Path, source: Path = ROOT / "src") -> Path:
    """The source, after a small run, so that no timing includes compilation."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        fill(write_archive(Path(scratch), 100, 92), "--window", 1, "--rank", 48, source=source)
    return source


def release(folder: Path, count: int = 240, side: int = 400) -> None:
    archive = write_archive(folder, count, side)
    rows = [
        [name, *measured(archive, count, side, compiled(folder, source))]
        for name, source in (("Release", released_source()), ("Now", ROOT / "src"))
    ]
    publish("scale-release", [f"{count} x {side} x {side}", *COSTS, *SCORES], rows)


def sizes(name: str, folder: Path, *shapes: tuple[int, int]) -> None:
    compiled(folder)
    rows = [
        [f"{n:,} x {side:,} x {side:,}", *measured(write_archive(folder, n, side), n, side)]
        for n, side in shapes
    ]
    publish(name, ["Archive", *COSTS, *SCORES], rows)


def workers(folder: Path, count: int = 120, side: int = 550) -> None:
    import dask
    from distributed import LocalCluster

    # As docs/scale.md advises: Dask's default makes every patch's arrays fresh pages of memory.
    malloc = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}
    dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in malloc.items()})
    compiled(folder)
    archive, rows = write_archive(folder, count, side), []
    for size in (1, 2):
        here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
        here["scheduler_kwargs"] = {"dashboard": False}
        with LocalCluster(n_workers=size, threads_per_worker=1, **here) as cluster:
            with cluster.get_client() as client:  # as on a cluster that has been up for a while
                client.run(exec, "import corrkernel._run.regional_learning")
            rows.append(fill(archive, "--scheduler", cluster.scheduler_address).seconds)
    publish(
        "scale-workers",
        ["Single-threaded workers", f"`fill` of {count} x {side} x {side}, s", "Speed"],
        [[n, f"{seconds:.1f}", f"{rows[0] / seconds:.2f}x"] for n, seconds in enumerate(rows, 1)],
    )


def rate(folder: Path) -> None:
    """The operations in Gram matrices, factorisations and triangular solves, over all the time."""
    archive = ck.read(write_archive(folder, 64, 100))
    model = ck.fit(archive, rank=48, window=1, correction="none")
    rank, cut, counts = parts_of(model).fitted.spectrum.rank, Patches.cut, []

    def counted(patches: Patches, keys: object) -> Cut:
        found = cut(patches, keys)
        given, cells = found.observed, np.diff(found.starts)
        counts.extend(4 * rank * given * (cells - given / 2) + given**2 * (cells - 2 * given / 3))
        return found

    def per_second(operations: object, job: object) -> float:
        began = time.process_time()
        job()
        return sum(operations) / (time.process_time() - began) / 1e9

    square = np.ones((1000, 1000), np.float32)
    with serial():
        Patches.cut = counted
        ours = per_second(counts, lambda: model.reconstruct(archive))
        Patches.cut = cut
        peak = per_second([2e9] * 20, lambda: [(square @ square)[0, 0] for _ in range(20)])
    header = ["`reconstruct`, GFLOP/s", "Matrix product, GFLOP/s", "Share"]
    publish("scale-rate", header, [[f"{ours:.1f}", f"{peak:.1f}", f"{ours / peak:.0%}"]])


PARTS = {
    "release": release,
    "billion": lambda folder: sizes("scale-billion", folder, (1000, 1000)),
    "growth": lambda folder: sizes("scale-growth", folder, (120, 300), (1200, 300), (120, 949)),
    "workers": workers,
    "rate": rate,
}

if __name__ == "__main__":
    _, asked = start(__doc__)
    for part in asked or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
