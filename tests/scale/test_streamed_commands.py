"""The commands on input that counts as large."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import corrkernel as ck
from corrkernel._base import extras, limits
from corrkernel._io import survey
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._run.results import LazyFill


@pytest.fixture
def stream(run, monkeypatch):
    """Run a command line that must not load its input whole."""

    def stream(line, status=0):
        with monkeypatch.context() as patch:
            patch.setattr(limits, "STREAM_CELLS", 0)
            patch.delattr(NetcdfSource, "read")
            return run(line, status)

    return stream


def same_files(first, second):
    found, wanted = xr.load_dataset(first), xr.load_dataset(second)
    xr.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)
    for name, variable in wanted.variables.items():
        assert found[name].dtype == variable.dtype
        np.testing.assert_equal(found[name].attrs, variable.attrs)


def with_companions(archive):
    quality = archive.notnull().astype(np.int8).drop_attrs().assign_attrs(flag_values=[0, 1])
    return xr.Dataset({"sst": archive, "quality": quality, "crs": 0}, attrs={"title": "A sea"})


@pytest.mark.parametrize("ending", ["nc", "zarr"])
def test_the_streamed_output_is_the_one_made_in_memory(run, stream, archive, ending):
    dataset = with_companions(archive[[5, 0, 1, 3, 2, 6, 7, 4]]).transpose("lat", "time", "lon")
    packing = {"dtype": "int16", "scale_factor": 0.001, "_FillValue": -30000, "zlib": True}
    dataset.to_netcdf("in.nc", encoding={"sst": packing}, unlimited_dims=["time"])
    whole = run(f"fill in.nc --model model.nc -o whole.{ending}")
    blocks = stream(f"fill in.nc --model model.nc -o blocks.{ending}")
    same_files(f"blocks.{ending}", f"whole.{ending}")
    assert blocks.stdout.split("median")[0] == whole.stdout.split("median")[0]
    assert xr.load_dataset(f"blocks.{ending}").quality.equals(dataset.quality)


def test_many_files_under_a_transform(run, stream, archive):
    Path("days").mkdir()
    for day in range(0, 6, 2):
        with_companions(np.exp(archive[day : day + 2])).to_netcdf(f"days/{9 - day}.nc")
    stream("fit days -o log.nc --transform log --kernel correlation --gamma 0.1")
    run("fill days --model log.nc -o whole.nc")
    stream("fill days --model log.nc -o blocks.nc")
    same_files("blocks.nc", "whole.nc")
    assert {"sst_lower", "quality"} < set(xr.load_dataset("blocks.nc"))


def test_zarr_in_and_codes_out(stream, run, archive, model):
    archive[:5].to_zarr("in.zarr", zarr_format=2)
    assert "Zarr" in run("info in.zarr").stdout
    stream("encode in.zarr --model model.nc --epsilon 0.5 -o code.nc")
    np.testing.assert_allclose(model.decode(ck.load_code("code.nc")), archive[:5], atol=0.5)


def test_info_says_the_same_of_blocks(stream, run, monkeypatch):
    whole = run("info sst.nc").stdout.splitlines()
    monkeypatch.setattr(survey, "STREAM_CELLS", 0)
    monkeypatch.setattr(survey, "_BLOCK_CELLS", 5000)
    *facts, memory = stream("info sst.nc").stdout.splitlines()
    assert facts == whole[:-1] and "streamed" in memory
    monkeypatch.setattr(survey, "_MOST_CELLS", 13_000)
    assert "11 of the signals" in stream("info sst.nc").stdout


def test_one_signal(stream, run, archive):
    archive[0].to_netcdf("one.nc")
    run("fill one.nc --model model.nc -o whole.nc")
    stream("fill one.nc --model model.nc -o blocks.nc")
    same_files("blocks.nc", "whole.nc")


@pytest.mark.parametrize("ending", ["nc", "zarr"])
@pytest.mark.parametrize(("value", "message"), [(np.inf, "infinite"), (np.nan, "no observed")])
def test_a_late_failure_leaves_no_output(stream, archive, ending, value, message):
    spoiled = archive[7:13].copy()
    spoiled[-1, 5, 5] = value
    spoiled.to_netcdf("in.nc")
    before = set(Path().iterdir())
    assert message in stream(f"fill in.nc --model model.nc -o out.{ending}", 1).stderr
    assert set(Path().iterdir()) == before


def test_a_folder_of_other_things_is_not_replaced_by_a_store(run):
    Path("out.zarr").mkdir()
    Path("out.zarr/notes.txt").touch()
    assert "no Zarr store" in run("fill sst.nc --model model.nc -o out.zarr --force", 1).stderr


def test_without_dask_what_fits_is_loaded_and_the_rest_says_what_to_install(run, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    monkeypatch.setattr(limits, "STREAM_CELLS", 0)
    run("fit sst.nc -o a.nc --kernel correlation --gamma 0.1")
    monkeypatch.setattr(limits, "BYTES_PER_CELL", 10**12)
    assert 'pip install ".[scale]"' in run("fit sst.nc -o b.nc", 1).stderr


def test_a_model_with_a_helper_fills_a_large_file_without_it(run, archive, monkeypatch):
    both = xr.Dataset({"sst": archive, "wind": archive[::-1].drop_vars("time")})[{"lat": slice(5)}]
    ck.fit(both, targets="sst", window=0).save("both.nc")
    both.sst.to_netcdf("alone.nc")
    monkeypatch.setattr(limits, "STREAM_CELLS", 10)
    run("fill alone.nc --model both.nc -o out.nc")
    assert xr.load_dataset("out.nc").sst[:, 3:].notnull().all()


def test_a_report_shows_the_gaps_of_a_file_that_is_filled_in_place(run, monkeypatch):
    monkeypatch.setattr(limits, "STREAM_CELLS", 10)
    excerpt, gaps = LazyFill.excerpt, []

    def watched(fill, signal):
        part, place = excerpt(fill, signal)
        gaps.append(part.block.filled().sum())
        return part, place

    monkeypatch.setattr(LazyFill, "excerpt", watched)
    run("fill sst.nc --model model.nc -o sst.nc --force --report report.html")
    assert gaps and min(gaps) > 0
