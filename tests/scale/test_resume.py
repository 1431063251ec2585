"""A run that is cut short, and the progress of a long one."""

from pathlib import Path

import pytest
import xarray as xr

from corrkernel._base import limits
from corrkernel._cli import console
from corrkernel._run import output, spread

pytestmark = pytest.mark.usefixtures("in_regions")
FILL = "fill large.nc -o out.nc --correction none"


@pytest.fixture
def tasks(run, large, monkeypatch):
    """The names of the tasks that ran. If it holds a number, the run dies after so many more."""
    large[1].to_netcdf("large.nc")
    monkeypatch.setattr(limits, "STREAM_CELLS", 0)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    ran, work = [], spread._run

    def counted(task, *rest):
        if ran and ran[0] == len(ran) - 1:
            raise OSError("cut short")
        ran.append(task.func.__name__)
        return work(task, *rest)

    monkeypatch.setattr(spread, "_run", counted)
    return ran


def cut_short(run, tasks, line, after):
    tasks[:] = [after]
    assert "cut short" in run(line, 1).stderr and not Path("out.nc").exists()
    tasks.clear()


def test_a_resumed_run_does_only_the_rest_and_equals_an_unbroken_one(run, tasks, regional_fill):
    cut_short(run, tasks, FILL, 4)  # of two regions to learn, and three stretches of each
    assert len(list(Path("out.nc.resume").iterdir())) == 4
    run(f"{FILL} --resume")
    assert tasks == ["_fill_region"] * 4 and not Path("out.nc.resume").exists()
    written = xr.load_dataset("out.nc")
    xr.testing.assert_allclose(written.sst, regional_fill.mean, rtol=1e-12)
    xr.testing.assert_allclose(written.sst_std, regional_fill.std, rtol=1e-12)


@pytest.mark.parametrize("failing", range(3))
def test_a_block_that_fails_while_the_next_is_solved_stops_the_run(
    run, tasks, regional_fill, monkeypatch, failing
):
    regional_fill.model.save("regions.nc")
    blocks, count = iter(range(3)), output.Tally.of

    def tally(*given):  # which is done as each block is passed on
        if next(blocks) == failing:
            raise OSError("the disk is full")
        return count(*given)

    monkeypatch.setattr(output.Tally, "of", tally)
    assert "the disk is full" in run("fill large.nc -o out.nc --model regions.nc", 1).stderr
    assert not Path("out.nc").exists()


@pytest.mark.parametrize(
    ("change", "redone"), [("none", 2), ("no flag", 6), ("setting", 6), ("value", 3), ("part", 3)]
)
def test_nothing_stale_is_reused(run, tasks, large, regional_fill, change, redone):
    regional_fill.model.save("regions.nc")
    line = "fill large.nc -o out.nc --model regions.nc"
    cut_short(run, tasks, line, 4)
    if change == "value":
        edited = large[1].copy()
        edited[3, 0, 0] = 0.5
        edited.to_netcdf("edited.nc")
        Path("edited.nc").replace("large.nc")
    elif change == "part":
        part = next(Path("out.nc.resume").iterdir())
        part.write_bytes(part.read_bytes()[:-9])
    run(line + {"no flag": "", "setting": " --resume --causal"}.get(change, " --resume"))
    assert len(tasks) == redone


def test_a_log_tells_the_time_left_once_a_minute(monkeypatch, capsys):
    clock = iter([0, 0, 30, 70, 100, 700])
    monkeypatch.setattr(console.time, "monotonic", lambda: next(clock))
    log = console._Log()
    for done in 0, 1, 2, 3, 20:
        log("Filling", done, 20)
    monkeypatch.undo()
    assert capsys.readouterr().err == "Filling...\nFilling: 2 of 20, about 0:10:30 left\n"
