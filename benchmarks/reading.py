"""How long a large long table takes to read, beside pandas, and how quickly a too large one fails.

Each reading runs in a process of its own. Times are CPU seconds, the least of three runs, without
imports. Memory is the peak resident size of the whole process.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _common import publish, start

from corrkernel._base.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS

STATIONS, DAYS, RUNS = 1000, 5556, 3  # with a tenth of the rows absent, 5 million remain
READER = """
import json, re, sys, time
import pandas as pd
from corrkernel import read
began = time.process_time()
try:
    outcome = float({"pandas": lambda: pd.read_csv(sys.argv[2])["pm25"].sum(),
                     "corrkernel": lambda: read(sys.argv[2]).sum()}[sys.argv[1]]())
except ValueError as error:
    outcome = str(error)
seconds = time.process_time() - began
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([seconds, peak, outcome]))
"""


def measured(reader: str, path: Path, runs: int = RUNS) -> tuple[float, int, float | str]:
    """The time and the memory of a reading, and the sum of the values or the refusal."""
    command = [sys.executable, "-c", READER, reader, path]
    return min(tuple(json.loads(subprocess.check_output(command))) for _ in range(runs))


def long_table(decimals: int | None, shuffled: bool) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    cells = rng.choice(STATIONS * DAYS, 5_000_000, replace=False)
    day, station = np.divmod(cells if shuffled else np.sort(cells), STATIONS)
    values = rng.lognormal(2, 0.5, len(cells))
    return pd.DataFrame(
        {
            "date": pd.date_range("2005-01-01", periods=DAYS).strftime("%Y-%m-%d")[day],
            "station": pd.Index([f"S{number:04}" for number in range(STATIONS)])[station],
            "lat": rng.uniform(30, 45, STATIONS).round(4)[station],
            "lon": rng.uniform(-100, -75, STATIONS).round(4)[station],
            "pm25": values if decimals is None else values.round(decimals),
        }
    )


def reading(folder: Path) -> None:
    rows, path = [], folder / "long.csv"
    for title, decimals, shuffled in [
        ("Two decimals, by date", 2, False),
        ("Two decimals, in random order", 2, True),
        ("All values different, 16 digits", None, False),
    ]:
        long_table(decimals, shuffled).to_csv(path, index=False)
        theirs, their_peak, their_sum = measured("pandas", path)
        ours, peak, total = measured("corrkernel", path)
        assert np.isclose(total, their_sum, rtol=1e-9)
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        costs = [f"{t:.1f} s, {m / 1e9:.2f} GB" for t, m in ((theirs, their_peak), (ours, peak))]
        rows.append([title, size, *costs, f"{ours / theirs:.1f}"])
    publish("reading", ["5 million rows", "File", "`read_csv`", "`ck.read`", "Time ratio"], rows)


def refusals(folder: Path) -> None:
    line = b"2024-01-01,S0001,35.1,-79.0,8.1\n"
    with (folder / "large.csv").open("wb") as file:
        file.truncate(MAX_TABLE_BYTES + 1)
    (folder / "cells.csv").write_bytes(line * (MAX_TABLE_CELLS // 5 + 1))
    block = gzip.compress(line * 2**20)
    (folder / "packed.csv.gz").write_bytes(block * (2 * MAX_TABLE_BYTES // (len(line) * 2**20)))
    rows = []
    for title, name in [
        ("Over 1 GB", "large.csv"),
        ("Over 50 million cells", "cells.csv"),
        ("2 GB once unpacked", "packed.csv.gz"),
    ]:
        seconds, peak, outcome = measured("corrkernel", folder / name, runs=1)
        assert "past the limit" in str(outcome)
        rows.append([title, f"{seconds:.1f} s", f"{peak / 1e9:.2f} GB"])
    publish("refusals", ["Table", "Refused after", "Memory"], rows)


if __name__ == "__main__":
    _, parts = start(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        for part in (reading, refusals):
            if not parts or part.__name__ in parts:
                part(Path(scratch))
