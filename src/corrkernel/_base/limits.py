"""Limits of size, checked on what a file declares before any of it is loaded."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

MAX_SITES = 200_000_000
MAX_AXIS_LENGTH = 20_000_000
MAX_IMAGE_PIXELS = 50_000_000
MAX_TABLE_BYTES = 1_000_000_000
MAX_TABLE_CELLS = 50_000_000
MAX_ZIP_BYTES = 1_000_000_000  # once unpacked, since they go to the temporary folder
MAX_ZIP_FILES = 100_000
MAX_CELLS_PER_BYTE = 10_000  # on disk; ten times what deflate makes of a file of nothing but gaps

# Peaks: filling in memory takes 86 to 119, with the results asked for, and learning alone less.
BYTES_PER_CELL = 100
LEARNING_BYTES_PER_CELL = 64
# Commands stream NetCDF and Zarr input of more cells than this.
STREAM_CELLS = 2**23
SAMPLE_CELLS = 2**25  # about the most cells that learning samples from an archive
FEWEST_SAMPLED = 16  # signals in that sample, however many sites they have


def memory() -> int:
    """The bytes of memory that this process may use: the machine's, or a cap set on it."""
    if os.name != "posix":
        return 2**36
    import resource

    caps = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    caps.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    caps += [*cgroup_caps(), _slurm_cap()]
    return min(cap for cap in caps if cap > 0)


@functools.cache
def cgroup_caps(root: Path = Path("/")) -> list[int]:
    """The caps on this process's control group and on those above it, of version 1 or 2."""
    files = []
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        memberships = []
    for _, controllers, group in (line.split(":", 2) for line in [*memberships, "0::/"]):
        if controllers == "" or "memory" in controllers.split(","):
            mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            own = Path(group.lstrip("/"))
            files += [root / "sys/fs/cgroup" / mount / part / name for part in (own, *own.parents)]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()]


def _slurm_cap() -> int:
    """What a Slurm job has asked for on this node, or 0."""
    names = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
    texts = [os.environ.get(name, "") for name in names]
    per_node, per_cpu, cpus = (int(text) if text.isdigit() else 0 for text in texts)
    return (per_node or per_cpu * cpus) * 2**20


def size_text(n_bytes: float) -> str:
    """A number of bytes as people write it."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if n_bytes < 999.5:
            return f"{n_bytes:.3g} {unit}"
        n_bytes /= 1000
    return f"{n_bytes:,.1f} TB"


def check_count(count: int, limit: int, things: str, where: object) -> None:
    """Refuse more than `limit` of something."""
    if count > limit:
        raise ValueError(
            f"{where} has {count:,} {things}, past the limit of {limit:,}. "
            "Cut it into parts, or make it coarser."
        )


def check_stored(cells: int, paths: Sequence[Path]) -> None:
    """Refuse to stream for hours through files that declare far more cells than they can hold."""
    if cells * BYTES_PER_CELL <= memory():
        return
    size = 0
    for path in paths:
        for file in path.rglob("*") if path.is_dir() else [path]:
            size += file.stat().st_size if file.is_file() else 0
            if size * MAX_CELLS_PER_BYTE >= cells:
                return
    raise ValueError(
        f"{paths[0]} declares {cells:,} cells in {size_text(size)}, past the limit of "
        f"{MAX_CELLS_PER_BYTE:,} cells to a byte. It is all but empty: check that it was written "
        "in full."
    )


def check_memory(n_bytes: int, where: object) -> None:
    """Refuse a job that cannot fit in memory."""
    if n_bytes > memory():
        raise ValueError(
            f"{where} is too large: it needs about {size_text(n_bytes)} of memory, past the limit "
            f"of {size_text(memory())} here. Cut it into parts, or use a larger machine."
        )
