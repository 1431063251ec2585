"""No command destroys an input, hides an earlier fill, or loses a race or a signal."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide
from numpy.testing import assert_allclose, assert_array_equal

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._base import limits
from corrkernel._io.atomic import atomic_output, replacing
from corrkernel._io.site_tables import read_site_table
from corrkernel._io.source import ReadOptions

QUICK = "--kernel correlation --transform none --window 0"
DIMS = ("time", "y", "x")
GAPPY = hide(fields(12, (4, 5)), 0.2)


@pytest.fixture
def data(run):
    content = xr.Dataset({"a": (DIMS, GAPPY), "b": (DIMS, 2 * GAPPY[::-1])})
    content = content.assign_coords(time=pd.date_range("2024-01-01", periods=12))
    content.to_netcdf("in.nc")
    return content


def test_a_model_code_or_plan_never_replaces_an_input(run, data):
    os.link("in.nc", "link.nc")
    Path("folder").mkdir()
    data.to_netcdf("folder/day.nc")
    Path("sites.csv").write_text("y,x\n0,0\n1,1\n")
    run(f"fit in.nc --var a -o model.nc {QUICK}")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for line in (
        "fit in.nc -o in.nc",
        "fit in.nc -o link.nc",
        "fit i*.nc -o in.nc",
        "fit folder --var a -o folder/day.nc",
        "fit folder --mask in.nc:a=1 -o in.nc",
        "encode in.nc --model model.nc --epsilon 1 -o in.nc",
        "place --model model.nc -n 1 --allowed sites.csv -o sites.csv",
        "assimilate sites.csv --model model.nc -o sites.csv",
        "fill folder --var a -o folder/day.nc",
    ):
        assert "is an input" in run(f"{line} --force", 1).stderr, line
    assert before == {path: path.read_bytes() for path in before}


def test_every_var_is_filled(run, data):
    run(f"fill in.nc --var a --var b -o out.nc {QUICK}")
    run(f"fill in.nc --var a --var b -o out.npy {QUICK}")
    written = xr.load_dataset("out.nc")
    for name in "ab":
        assert_array_equal(written[f"{name}_filled"], data[name].isnull())
        assert_array_equal(written[name].where(data[name].notnull()), data[name])
        assert_array_equal(np.load(f"out_{name}_std.npy"), written[f"{name}_std"])
        assert written[name].notnull().all()


def test_helpers_help_and_stay_as_they_were(run, data):
    data.assign(b=data["a"].copy(data=fields(12, (4, 5)))).to_netcdf("twin.nc")
    run(f"fill in.nc --var a -o alone.nc {QUICK}")
    run(f"fill twin.nc --var a --helper b -o helped.nc {QUICK}")
    data[["a"]].to_netcdf("a.nc")
    run(f"fill a.nc --helper twin.nc:b -o guest.nc {QUICK}")
    run(f"fit twin.nc --var a --helper b -o model.nc {QUICK}")
    run("fill twin.nc --model model.nc -o later.nc")
    assert "'b' counts as unmeasured" in run("fill a.nc --model model.nc -o lone.nc").stderr
    alone, helped, guest, later = map(
        xr.load_dataset, ["alone.nc", "helped.nc", "guest.nc", "later.nc"]
    )
    assert "b_std" not in helped
    assert not np.allclose(alone["a"], helped["a"])
    assert_allclose(guest["a"], helped["a"])
    assert_allclose(later["a"], helped["a"])


def test_columns_with_units_of_their_own_are_variables(run):
    rows = pd.DataFrame(hide(fields(40, (3,)), 0.2) * [1, 1000, 0.01], columns=["p", "q", "r"])
    Path("in.csv").write_text(
        "p,q,r\nK,Pa,m\n" + rows.to_csv(index=False, header=False, na_rep="NA")
    )
    run(f"fill in.csv -o all.nc {QUICK}")
    run(f"fill in.csv --var q -o one.csv {QUICK}")
    assert xr.load_dataset("all.nc")["q_std"].attrs["units"] == "Pa"
    written = pd.read_csv("one.csv", skiprows=[1])
    assert_array_equal(written.isna(), rows.isna().assign(q=False))


def test_the_flags_for_time_reach_the_library(run, data):
    data["a"][3:7, 0, 0] = np.nan
    data.to_netcdf("in.nc")
    run(f"fill in.nc --var a --max-gap 2D --cycles none --correction none -o out.nc {QUICK}")
    assert xr.load_dataset("out.nc")["a"][3:7, 0, 0].isnull().all()
    assert (
        "not 'fortnightly'" in run("fit in.nc --var a --cycles day,fortnightly -o m.nc", 1).stderr
    )


def test_a_filled_file_is_not_filled_again_unasked(run, data):
    run(f"fill in.nc --var a -o in.nc --force {QUICK}")
    assert "--keep 'a_filled==0'" in run("fill in.nc --var a -o again.nc", 1).stderr
    run(f"fill in.nc --var a -o again.nc --keep a_filled==0 {QUICK}")
    xr.testing.assert_allclose(xr.load_dataset("again.nc"), xr.load_dataset("in.nc"))
    pd.DataFrame(GAPPY[:, 0], columns=list("vwxyz")).to_csv("t.csv", index=False)
    run(f"fill t.csv -o t.csv --force {QUICK}")
    assert "t_std.csv lies beside it" in run("fill t.csv -o t.csv --force", 1).stderr


@pytest.mark.parametrize("ending", ["nc", "zarr"])
@pytest.mark.parametrize("streamed", [False, True])
def test_each_of_many_files_has_its_own_mask_and_flags(streamed, ending, run, data, monkeypatch):
    if streamed:
        monkeypatch.setattr(limits, "STREAM_CELLS", 1)
    rng = np.random.default_rng(0)
    sea, bad = rng.random(GAPPY.shape) > 0.1, rng.random(GAPPY.shape) > 0.9
    data = data.assign(sea=(DIMS, sea.astype("i1")), qc=(DIMS, bad.astype("i1")))
    for day in range(12):
        data.isel(time=day).to_netcdf(f"day{day}.nc")
    run(f"fill day*.nc --var a --mask sea --keep qc==0 -o out.{ending} {QUICK}")
    written = xr.load_dataset(f"out.{ending}")
    assert_array_equal(written["a"].notnull(), sea)
    assert_array_equal(written["a_filled"], sea & (bad | np.isnan(GAPPY)))
    xr.testing.assert_equal(written[["b", "sea", "qc"]], data[["b", "sea", "qc"]])
    if ending == "zarr":  # a chunk of zeros that is left out is garbage to zarr 2
        run(f"fill day*.nc --var sea -o whole.zarr {QUICK}")
        assert Path("whole.zarr/sea_filled/0.0.0").exists()


def test_a_long_table_is_filled_and_no_escape_reaches_the_terminal(run):
    frame = pd.DataFrame(GAPPY[:, 0], pd.date_range("2024-01-01", periods=12, name="date"))
    name = "pm\x1b]0;title\x07\x9b"
    rows = frame.rename_axis(columns="station").stack().rename(name).dropna()
    rows.to_csv("in.csv")
    shown = run("info in.csv").output + run(f"fill in.csv -o out.csv {QUICK}").output
    assert r"pm\x1b]0;title" in shown
    assert not set("\x1b\x07\x9b") & set(shown)
    written = pd.read_csv("out.csv")
    assert_array_equal(written[f"{name}_filled"], np.isnan(GAPPY[:, 0]).ravel())
    assert_allclose(written[name][written[f"{name}_filled"] == 0], rows)


@pytest.mark.parametrize("folder", [False, True])
def test_of_two_runs_that_race_one_wins(folder, tmp_path):
    def write(draft, text):
        (draft / "file" if folder else draft).write_text(text)

    target = tmp_path / "out"
    with (
        replacing(False),
        pytest.raises(ValueError, match="another run"),
        atomic_output(target, folder=folder) as slow,
    ):
        write(slow, "slow")
        with atomic_output(target, folder=folder) as quick:
            write(quick, "quick")
    assert (target / "file" if folder else target).read_text() == "quick"
    assert list(tmp_path.iterdir()) == [target]


def test_a_command_does_not_replace_what_appears_while_it_works(run, data, monkeypatch):
    monkeypatch.setattr(
        "corrkernel._cli.filling.check_not_filled", lambda *_: Path("out.nc").write_text("theirs")
    )
    assert "another run" in run(f"fill in.nc --var a -o out.nc {QUICK}", 1).stderr
    assert Path("out.nc").read_text() == "theirs"


STUCK = """
import hashlib
from corrkernel._cli import stopping
from corrkernel._io.atomic import atomic_output
stopping._GRACE_SECONDS = 0.1
stopping.end_on_signals()
with atomic_output("out.nc") as draft:
    draft.write_text("half")
    print(flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # a library that does not return
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_run_that_is_stuck_in_a_library(number, tmp_path):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + STUCK
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE
    ) as run:
        try:
            run.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.2)
            run.send_signal(number)
            assert run.wait(30) == 128 + number
        finally:
            run.kill()
    assert not list(tmp_path.iterdir())


def test_filling_in_place_loses_no_group_and_no_worksheet(run, data):
    data.to_netcdf("in.nc", mode="a", group="raw")
    data.to_zarr("in.zarr", consolidated=False)
    data.to_zarr("in.zarr", mode="a", group="raw", consolidated=False)
    with pd.ExcelWriter("in.xlsx") as book:
        for name in "ab":
            pd.DataFrame(GAPPY[:, 0], columns=list("pqrst")).to_excel(book, sheet_name=name)
    for name in "in.nc", "in.zarr", "in.xlsx":
        assert "is an input" in run(f"fill {name} --var a -o {name} --force {QUICK}", 1).stderr


def test_a_code_for_gaps_marks_an_unknown_height_but_no_real_place(tmp_path):
    (tmp_path / "sites.csv").write_text("station,lat,lon,elevation\np,0,-99,-99\nq,1,2,0\n")
    table = read_site_table(tmp_path / "sites.csv", ReadOptions(missing=("0", "-99")))
    assert_array_equal(table[["lat", "lon", "elevation"]], [[0, -99, np.nan], [1, 2, 0]])


def test_a_code_for_gaps_does_not_erase_a_position(run):
    pd.DataFrame(GAPPY[:, 0], columns=list("pqrst")).to_csv("in.csv", index=False)
    Path("sites.csv").write_text("station,lat,lon\np,0,1\nq,1,0\nr,2,2\ns,3,1\nt,1,3\n")
    run(f"fit in.csv --coords sites.csv --missing 0 -o model.nc {QUICK}")
    assert list(parts_of(ck.load("model.nc")).grid.latitudes()) == [0, 1, 2, 3, 1]


@pytest.mark.parametrize("by", ["cell", "step"])
def test_each_file_brings_its_own_noise(by, run, data):
    noise = xr.DataArray(np.linspace(0.1, 3, 12), {"time": data.time})
    data = data[["a"]].assign(err=noise.broadcast_like(data.a) if by == "cell" else noise)
    data.to_netcdf("whole.nc")
    for day in range(12):
        data.isel(time=day).to_netcdf(f"day{day}.nc")
    Path("err").write_text("A file that has the variable's name.")
    for given, output in (("whole.nc", "one.nc"), ("day*.nc", "many.nc")):
        run(f"fill {given} --var a --noise err -o {output} {QUICK}")
    assert_allclose(xr.load_dataset("many.nc").a_std, xr.load_dataset("one.nc").a_std)


def test_a_rule_may_fit_any_of_the_variables(run, data):
    good = xr.zeros_like(data.b).where(data.time != data.time[3], 1).fillna(0)
    data.assign(a=data.a.mean("x"), qc=good).to_netcdf("mixed.nc")
    read = ck.read("mixed.nc", ["a", "b"], keep="qc==0")
    assert read.b[3].isnull().all() and read.a[3].notnull().any()


def test_an_output_for_new_places_is_refused_before_learning(run, data, monkeypatch):
    monkeypatch.setattr(ck, "fill", lambda *_, **__: pytest.fail("It learned."))
    data.assign_coords(y=range(4), x=range(5)).to_netcdf("grid.nc")
    Path("places.csv").write_text("y,x\n0.5,1.5\n2.5,2\n")
    Path("out_std.csv").touch()
    line = "fill grid.nc --var a --at places.csv -o"
    assert "End the name" in run(f"{line} out.json", 1).stderr
    assert "out_std.csv exists" in run(f"{line} out.csv", 1).stderr


def test_a_number_after_noise_is_never_a_columns_name(run):
    pd.DataFrame(GAPPY[:, 0, :4], pd.date_range("2024-01-01", periods=12), [0.5, 1, 2, 5]).to_csv(
        "depths.csv", index_label="date"
    )
    run(f"fill depths.csv -o out.csv --noise 0.5 {QUICK}")
    assert pd.read_csv("out.csv").notna().all(axis=None)
    assert pd.read_csv("out_std.csv").notna().all(axis=None)


def test_fitting_a_filled_file_warns(run, data):
    run(f"fill in.nc --var a -o out.nc {QUICK}")
    assert "a_filled==0" in run(f"fit out.nc --var a -o model.nc {QUICK}").stderr


@pytest.mark.parametrize("name", ["in.nc", "i*.nc", "."])
def test_a_lazy_result_does_not_replace_what_it_reads(data, name):
    data[["a"]].to_netcdf("in.nc")
    result = ck.fit(data["a"], kernel="correlation").reconstruct(name)
    with pytest.raises(ValueError, match="reads from in.nc"):
        result.save("in.nc")
    assert_array_equal(result.filled, np.isnan(GAPPY))


@pytest.mark.parametrize("name", ["day0.nc", "day1.nc", "noise.nc", "extra.zarr"])
def test_nor_any_file_behind_a_dask_array(data, name):
    gappy, axis = data["a"], data["a"].dims[0]
    gappy[:5].to_netcdf("day0.nc")
    gappy[5:].to_netcdf("day1.nc")
    xr.full_like(gappy, 0.1).to_netcdf("noise.nc")
    xr.zeros_like(gappy).to_zarr("extra.zarr", zarr_format=2)
    model = ck.fit(gappy, kernel="correlation")
    with xr.open_mfdataset(["day0.nc", "day1.nc"], combine="nested", concat_dim=axis) as days:
        given = days["a"] + xr.open_zarr("extra.zarr")["a"]
        result = model.reconstruct(given, noise=xr.open_dataarray("noise.nc", chunks={}))
        with pytest.raises(ValueError, match=f"reads from {name}"):
            result.save(name)
        for _ in range(2):  # an earlier output is no input
            result.save("out.nc")
    assert xr.load_dataset("out.nc")["a"].notnull().all()


@pytest.mark.parametrize("ending", ["nc", "npz", "csv"])
def test_the_users_own_error_bars_are_not_replaced_in_silence(run, data, ending):
    own, name = data[["a"]].assign(a_std=0 * data.a + 0.125), f"own.{ending}"
    if ending == "nc":
        own.to_netcdf(name)
    elif ending == "npz":
        np.savez(name, a=own.a, a_std=own.a_std)
    else:
        own.isel(y=0).rename(x="station").to_dataframe().to_csv(name)
    before = Path(name).read_bytes()
    refused = run(f"fill {name} --var a -o {name} --force {QUICK}", 1).output
    assert "a_std" in refused and Path(name).read_bytes() == before
    assert "lacks" in run(f"fill {name} --var a -o out.{ending} {QUICK}").output
    again = run(f"fill out.{ending} --var a --keep a_filled==0 -o out.{ending} --force {QUICK}")
    assert "lacks" not in again.output


def test_a_column_with_units_is_not_overwritten_by_the_error_bars_of_another(
    run, data, monkeypatch
):
    table = pd.DataFrame(GAPPY[:, 0, :3], data.time.to_index(), ["T_std", "T", "RH"])
    header, *rows = table.to_csv().splitlines()
    Path("tower.csv").write_text("\n".join([header, "-,K,degC,%", *rows]))
    run(f"fill tower.csv --var T --var RH -o two.nc {QUICK}")
    monkeypatch.setattr(ck, "fill", lambda *_, **__: pytest.fail("The refusal came too late."))
    assert "'T_std'" in run(f"fill tower.csv -o out.nc {QUICK}", 1).output
    assert not Path("out.nc").exists()


def test_a_word_for_gaps_in_a_table_does_not_concern_the_files_beside_it(run, data):
    table = data.a.isel(y=0).rename(x="station").to_dataframe()
    table.to_csv("gauges.csv", na_rep="M")
    data[["b"]].isel(y=0, x=0).to_netcdf("weather.nc")
    run("fill gauges.csv --missing M --helper weather.nc:b -o out.csv --window 0")
    assert pd.read_csv("out.csv").a_filled.sum() == table.a.isna().sum()
