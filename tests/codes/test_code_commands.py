"""encode, decode and info, from files to files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields
from PIL import Image
from typer.testing import CliRunner

import corrkernel as ck
from corrkernel._cli import app
from corrkernel._cli.encode import EncodingMethod
from corrkernel._sparse.pursuits import METHODS

PAPER = "--kernel correlation --gamma 0.01"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_netcdf_there_and_back(run, sea_model, sea):
    sea_model.save("model.nc"), sea.astype("float32").to_netcdf("sea.nc")
    said = run("encode sea.nc --model model.nc --epsilon 0.2 -o code.nc")
    assert f"{ck.load_code('code.nc').n_support.mean():.1f} points per signal" in said
    run("decode code.nc --model model.nc -o out.nc")
    restored = xr.load_dataset("out.nc")["sst"]
    xr.testing.assert_allclose(restored, xr.load_dataarray("sea.nc"), rtol=0, atol=0.2)
    assert (restored.dtype, restored.units) == ("float32", "degC")
    name = run("info code.nc").splitlines()[-1].split()
    assert name in [line.split() for line in run("info model.nc").splitlines()]

    run("encode sea.nc --model model.nc --max-support 9 --scale 0 --scale 1 -o code.nc --force")
    assert ck.load_code("code.nc").n_support.max() == 9
    assert "kmp, on R_d with d = 0, 1" in run("info code.nc")


def test_refusals_leave_every_file_as_it_was(run, sea_model, sea):
    sea_model.save("model.nc"), sea.to_netcdf("sea.nc"), sea_model.encode(sea, 1).save("code.nc")
    run(f"fit sea.nc -o other.nc {PAPER}")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line, message in [
        ("encode sea.nc --model model.nc -o new.nc", "--epsilon or --max-support"),
        ("encode sea.nc --model model.nc --epsilon 0 -o new.nc", "positive"),
        ("encode sea.nc --model model.nc --epsilon 1 -o code.nc", "--force"),
        ("encode sea.nc --model model.nc --epsilon 1 -o model.nc --force", "is the model"),
        ("decode code.nc --model other.nc -o new.nc", "another model"),
        ("decode code.nc --model model.nc -o new.csv", "do not fit in a table"),
        ("decode code.nc --model model.nc -o sea.nc", "--force"),
        ("decode sea.nc --model model.nc -o new.nc", "not a corrkernel code"),
    ]:
        assert message in run(line, status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_table_there_and_back(run):
    days = pd.date_range("2021-03-01", periods=30, name="day")
    table = pd.DataFrame(fields(30, (6,)), days, [*"abcdef"])
    table.iloc[4, 2] = np.nan
    table.to_csv("in.csv")
    run(f"fit in.csv -o model.nc {PAPER}")
    run("encode in.csv --model model.nc --epsilon 0.1 -o code.nc")
    run("decode code.nc --model model.nc -o out.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv("in.csv"), rtol=0, atol=0.1)


def test_compact_codes_there_and_back(run, sea_model, sea):
    sea_model.save("model.nc"), sea.to_netcdf("sea.nc")
    run("encode sea.nc --model model.nc --epsilon 0.2 --method compact -o code.nc --report r.html")
    assert "Compact codes" in Path("r.html").read_text("utf-8")
    assert xr.load_dataset("code.nc").attrs["format_version"] == 2
    assert f"{ck.load_code('code.nc').nbytes / 4:.0f} bytes per signal" in run("info code.nc")
    assert "2 signals" in run("decode code.nc --model model.nc --signal 3 --signal 1 -o out.nc")
    xr.testing.assert_allclose(xr.load_dataset("out.nc")["sst"], sea[[3, 1]], rtol=0, atol=0.2)
    assert "no signal 4" in run("decode code.nc --model model.nc --signal 4 -o new.nc", status=1)


@pytest.mark.parametrize("method", ["reweighted", "compact"])
@pytest.mark.parametrize("epsilon", [0.3, 5.8])
def test_rounding_to_pixels_keeps_the_bound(run, epsilon, method):
    pixels = np.clip(128 + 40 * fields(12, (8, 9)), 0, 255).astype(np.uint8)
    Path("in").mkdir()
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(f"in/{number}.png")
    run(f"fit in -o model.nc --rank 5 {PAPER}")
    run(f"encode in --model model.nc --epsilon {epsilon} --method {method} -o code.nc")
    run("decode code.nc --model model.nc -o out")
    restored = np.array([Image.open(f"out/{number}.png") for number in range(12)], float)
    assert np.abs(restored - pixels).max() == int(epsilon)


def test_the_command_offers_every_method():
    assert list(EncodingMethod) == [*METHODS, "compact"]
