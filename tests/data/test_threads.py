"""Files are read and written from many threads at once. A crash would take the process with it."""

import subprocess
import sys

SCRIPT = """
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import xarray as xr

from corrkernel._io.container import container_kind, read_container, write_container
from corrkernel._io.formats import open_source, plan_output

folder = Path(sys.argv[1])
values = np.arange(60.0).reshape(3, 4, 5)
content = xr.Dataset({f"v{n}": (("time", "y", "x"), values, {"n": n}) for n in range(6)})
content.to_netcdf(folder / "theirs.nc")
theirs = xr.open_dataset(folder / "theirs.nc", cache=False)


def work(number):
    model, data = folder / f"model{number}.nc", folder / f"data{number}.nc"
    write_container(model, "model", content, 1)
    assert container_kind(model) == "model"
    assert read_container(model, "model").equals(content)
    plan_output(data, content["v0"], [""]).write({"": content["v0"]})
    with closing(open_source([data])) as source:
        assert (source.read() == values).all()
        assert (source.rows("time").read(np.arange(3)) == values).all()
    assert (theirs["v1"].to_numpy() == values).all()
    return 1


with ThreadPoolExecutor(8) as pool:
    print(sum(pool.map(work, range(48))))
"""


def test_threads_share_the_netcdf_library(tmp_path):
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path], capture_output=True, text=True, timeout=300
    )
    assert (run.returncode, run.stdout.strip()) == (0, "48"), run.stderr
