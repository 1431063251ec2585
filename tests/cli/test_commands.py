"""The commands, from files to files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import corrkernel as ck

RNG = np.random.default_rng(0)
ROW, COLUMN = np.mgrid[:5, :6]
PATTERNS = np.stack([np.ones((5, 6)), np.sin(ROW / 2), np.cos(COLUMN / 2)])
TRUTH = 15 + np.tensordot(RNG.normal(size=(24, 3)), PATTERNS, 1) + RNG.normal(0, 0.02, (24, 5, 6))
CLOUD = RNG.random(TRUTH.shape) < 0.2
GAPPY = np.where(CLOUD, np.nan, TRUTH)
DAYS = pd.date_range("2020-01-01", periods=24, name="time")


def field(values):
    coords = {"time": DAYS, "lat": np.arange(5.0), "lon": 177.5 + np.arange(6)}
    return xr.DataArray(values, coords, name="sst", attrs={"units": "degC"})


def assert_filled_well(estimate, truth, gaps):
    """Far better than the mean, whose error is about 1.4."""
    assert np.sqrt(np.mean((np.asarray(estimate) - truth)[gaps] ** 2)) < 0.3
    assert_allclose(np.asarray(estimate)[~gaps], truth[~gaps], rtol=1e-15)


def test_fit_then_fill_with_the_model(run):
    field(TRUTH).to_netcdf("archive.nc")
    fitted = run("fit archive.nc -o model.nc --transform none")
    model = ck.load("model.nc")
    assert str(model.validation) in fitted.stdout
    assert repr(model) in run("info model.nc").stdout

    field(GAPPY).to_dataset().assign(other=field(TRUTH)).to_netcdf("new.nc")
    run("fill new.nc --model model.nc -o out.nc")
    written = xr.load_dataset("out.nc")
    assert set(written) == {"sst", "sst_std", "sst_filled", "other"}
    assert_filled_well(written["sst"], TRUTH, CLOUD)
    assert_array_equal(written["sst_filled"], CLOUD)
    assert_allclose(written["sst_std"], model.reconstruct(field(GAPPY)).std)

    turned = field(GAPPY)[:, ::-1].assign_coords(lon=lambda x: (x.lon + 180) % 360 - 180)
    turned.sortby("lon").T.to_netcdf("turned.nc")
    run("fill turned.nc --model model.nc -o out.nc --force")
    back = xr.load_dataset("out.nc")["sst"].sel(lon=turned.lon).T[:, ::-1]
    assert_allclose(back, written["sst"])

    run("fill new.nc --model model.nc -o out.nc --force --noise 0.5 --denoise --causal")
    expected = model.reconstruct(field(GAPPY), noise=0.5, denoise=True, causal=True)
    assert_allclose(xr.load_dataset("out.nc")["sst"], expected.mean)

    field(GAPPY).assign_attrs(units="K").to_netcdf("kelvin.nc")
    for line, message in [
        ("fill kelvin.nc --model model.nc", "'K', but the model's are 'degC'"),
        ("fill new.nc --model model.nc --rank 3", "--rank cannot change a fitted model"),
        ("fill new.nc --model archive.nc", "not a corrkernel model"),
        ("fill model.nc", "model file, not data"),
    ]:
        assert message in run(f"{line} -o refused.nc", status=1).stderr
    assert not Path("refused.nc").exists()


def test_flags_reach_the_model(run):
    np.save("archive.npy", np.moveaxis(TRUTH, 0, 2))
    run("fit archive.npy -o model.nc --dim 2 --kernel correlation --d 0.5 --rank 3 --gamma 0.1")
    expected = ck.fit(TRUTH, kernel="correlation", d=0.5, rank=3, gamma=0.1)
    np.save("new.npy", GAPPY[0])
    run("fill new.npy --model model.nc -o out.npy")
    assert_allclose(np.load("out.npy"), expected.reconstruct(GAPPY[0]).mean)


def test_land_stays_missing_and_all_the_sea_is_filled(run):
    values, sea = GAPPY.copy(), np.ones((5, 6), bool)
    sea[0, :2] = False
    values[:, 4, 5] = 15.0
    values[:, ~sea] = values[:, 2, 3] = values[7] = np.nan  # land, unseen sea, an empty step
    field(values).to_dataset().assign(sea=(("lat", "lon"), sea)).to_netcdf("in.nc")
    facts = run("info in.nc --mask sea").stdout
    for fact in ("Empty signals    1", "Constant sites   1", "2 sites (6.7%)", "2020-01-24"):
        assert fact in facts
    run("fill in.nc -o out.nc --mask sea --transform none --bounds 13 inf")
    written = xr.load_dataset("out.nc")
    assert (np.isfinite(written["sst"]) == sea).all()
    assert (np.isfinite(written["sst_std"]) == sea).all()
    assert written["sst"].where(written["sst_filled"]).min() == 13
    assert written["sst_std"][7].mean() > 2 * written["sst_std"][8].mean()


def test_a_table_with_coordinates_and_a_transform(run):
    names = [f"{n:06d}" for n in range(30)]
    table = pd.DataFrame(np.exp(GAPPY.reshape(24, 30) - 14), DAYS, names)
    table.to_csv("in.csv", sep=";", decimal=",")
    stations = pd.DataFrame({"id": names, "lat": ROW.ravel(), "lon": COLUMN.ravel()})
    stations[::-1].to_csv("stations.csv", index=False)
    run("fill in.csv -o out.csv --coords stations.csv --transform log")
    mean, lower, upper = (
        pd.read_csv(f"out{suffix}.csv", sep=";", decimal=",", index_col=0)
        for suffix in ("", "_lower", "_upper")
    )
    assert list(mean.columns) == names
    assert_filled_well(
        np.log(mean).round(9), (TRUTH.reshape(24, 30) - 14).round(9), table.isna().values
    )
    assert ((upper - mean) > (mean - lower)).to_numpy()[table.isna()].all()

    (table - 1).to_csv("negative.csv")
    assert "log" in run("fill negative.csv -o no.csv --transform log", status=1).stderr


def test_images(run):
    pixels = np.rint((TRUTH - 15) * 20 + 128).astype(np.uint8)
    Path("in").mkdir()
    for index, (grey, cloud) in enumerate(zip(pixels, CLOUD, strict=True)):
        alpha = np.where(cloud, 0, 255).astype(np.uint8)
        Image.fromarray(np.dstack([grey, alpha])).save(f"in/{index}.png")
    run("fill in -o out --transform none")
    written = np.stack([Image.open(f"out/{index}.png") for index in range(24)])
    assert_filled_well(written / 20, pixels / 20, CLOUD)
    assert not np.asarray(Image.open("out_std/0.png"))[~CLOUD[0]].any()


@pytest.mark.parametrize(
    ("values", "line", "message"),
    [
        (GAPPY, "fill in.npy -o in.npy", "--force"),
        (GAPPY, "fit in.npy -o in.npy", "--force"),
        (GAPPY, "fill in.npy -o absent/out.npy", "no folder"),
        (GAPPY, "fill in.npy -o out.csv", "do not fit in a table"),
        (GAPPY, "fill in.npy -o out", "Only images"),
        (GAPPY, "fill in.npy -o out.npy --coords absent.csv", "no file absent.csv"),
        (GAPPY[:1, 0], "fit in.npy -o model.nc", "signal"),
        (GAPPY * np.nan, "fill in.npy -o out.npy", "observed"),
        (np.where(CLOUD, np.inf, TRUTH), "fill in.npy -o out.npy", "infinite"),
        (np.where(CLOUD, -999, TRUTH), "fill in.npy -o out.npy", "--missing -999"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(run, values, line, message):
    np.save("in.npy", values)
    result = run(line, status=1)
    assert message in result.stderr
    assert not result.stdout
    assert [path.name for path in Path().iterdir()] == ["in.npy"]
    assert_array_equal(np.load("in.npy"), values)


@pytest.mark.parametrize("command", ["fill in.nc", "encode in.nc --epsilon 1", "assimilate in.csv"])
def test_not_even_force_replaces_the_model_in_use(run, command):
    field(TRUTH).to_netcdf("in.nc")
    run("fit in.nc -o model.nc --kernel correlation --gamma 1")
    before = Path("model.nc").read_bytes()
    assert "is the model" in run(f"{command} --model model.nc -o ./model.nc --force", 1).stderr
    assert Path("model.nc").read_bytes() == before


def test_a_method_needs_no_saved_model(run):
    np.save("in.npy", GAPPY)
    run("fill in.npy -o out.npy --method pca")
    assert_allclose(np.load("out.npy"), ck.fill(GAPPY, method="pca").mean)


def test_a_sibling_output_needs_force_too(run):
    np.save("in.npy", GAPPY)
    Path("out_std.npy").write_text("mine")
    assert "out_std.npy exists" in run("fill in.npy -o out.npy", status=1).stderr


def test_info_explains_each_candidate_and_its_problems(run):
    packing = {"sst": {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -1}}
    both = field(GAPPY).to_dataset().assign(chl=field(np.where(CLOUD, -999, TRUTH)))
    both.to_netcdf("in.nc", encoding=packing)
    facts = run("info in.nc").stdout
    for fact in ("sst, chl", "packed int16", f"{CLOUD.sum()} cells", "--missing -999", "Memory"):
        assert fact in facts
    assert "Problem" not in run("info in.nc --var chl --missing -999").stdout


def test_warnings_are_plain_lines(run):
    Path("in.csv").write_text("1.5,2.5,1\n2.5,2,3\n")
    assert run("info in.csv").stderr.startswith("Warning: Row 1 of in.csv looks like data")


def test_ctrl_c_during_compiled_code_ends_quietly(run, monkeypatch):
    def interrupted(*args, **kwargs):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr("corrkernel._api.learning.fit", interrupted)
    np.save("in.npy", GAPPY)
    run("fit in.npy -o model.nc", status=130)
