"""GeoTIFF and GRIB, checked with the libraries that define them."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.transform import Affine

import corrkernel as ck
from corrkernel._io.formats import open_source, plan_output
from corrkernel._io.name_dates import dates_in

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

LEVELS = np.random.default_rng(0).integers(1, 100, (3, 32, 48))
GAPS = LEVELS > 90
DAYS = pd.date_range("2023-04-01", periods=3)
PLACE = {"crs": "EPSG:32633", "transform": Affine(30, 0, 500_000, 0, -30, 4_000_000)}


def save(path, bands, after=None, **profile):
    path.parent.mkdir(exist_ok=True)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(path, "w", driver="GTiff", dtype=bands.dtype, **shape, **profile) as file:
        file.write(bands)
        for name, value in (after or {}).items():
            getattr(file, name)(value) if callable(getattr(file, name)) else setattr(
                file, name, value
            )
    return path


def refill(path, output):
    source = open_source([path])
    data = source.read()
    fields = {"": data.fillna(0.25), "_std": data.copy(data=np.isnan(data.data) * np.float32(0.5))}
    plan_output(output, source.outline(), list(fields), source).write(fields, source)
    return output


def test_a_stack_keeps_its_dates_place_and_names(tmp_path):
    names = [f"NDVI_doy2023{day:03}" for day in (93, 91, 92)]
    after = {"descriptions": names, "scales": [0.5] * 3, "offsets": [10] * 3, "units": ["K"] * 3}
    stored = np.where(GAPS, -3000, LEVELS).astype("i2")[[2, 0, 1]]
    path = save(tmp_path / "in.tif", stored, after, nodata=-3000, **PLACE)
    data = ck.read(path).sortby("time")
    assert_array_equal(data, np.where(GAPS, np.nan, LEVELS / 2 + 10))
    assert_array_equal(data["time"], DAYS)
    assert (data["x"][0], data["y"][1], data.attrs["units"]) == (500_015, 3_999_955, "K")
    with rasterio.open(refill(path, tmp_path / "out.tif")) as file:
        assert (file.crs, file.transform, file.nodata) == (*PLACE.values(), -3000)
        assert (file.descriptions, file.scales) == (tuple(names), (1, 1, 1))
        assert_array_equal(file.read(), np.where(GAPS, 0.25, LEVELS / 2 + 10)[[2, 0, 1]])
    with rasterio.open(f"netcdf:{refill(path, tmp_path / 'out.nc')}:{data.name}") as file:
        assert (file.crs, file.transform) == tuple(PLACE.values())
    with rasterio.open(refill(tmp_path / "out.nc", tmp_path / "back.tif")) as file:
        assert (file.crs, file.transform, file.descriptions[1]) == (*PLACE.values(), names[1])


@pytest.mark.parametrize(
    "form", ["s_%Y%m%d_v2", "%Y-%m-%d", "MOD.A%Y%j.061.2024001", "doy%Y%j", None]
)
def test_a_folder_is_dated_by_names_or_tags(form, tmp_path):
    place = {"crs": "EPSG:4326", "transform": Affine(0.5, 0, -87, 0, -0.5, 28), "nodata": 0}
    names = [f"{day.strftime(form) if form else 9 - day.day}.tif" for day in DAYS]
    for name, day, band in zip(names, DAYS, np.where(GAPS, 0, LEVELS).astype("u1"), strict=True):
        path = save(tmp_path / "in" / name, band[None], {"descriptions": ["sst"]}, **place)
        with rasterio.open(path, "r+") as file:
            file.update_tags(TIFFTAG_DATETIME=f"{day:%Y:%m:%d} 10:00:00")
    data = ck.read(tmp_path / "in")
    assert_array_equal(data["time"], DAYS)
    assert (data.name, data["y"].attrs["standard_name"]) == ("sst", "latitude")
    with rasterio.open(refill(tmp_path / "in", tmp_path / "out") / names[1]) as file:
        assert (file.crs, file.transform, file.nodata) == tuple(place.values())
        assert file.descriptions == ("sst",)
        assert_array_equal(file.read(1), np.where(GAPS, 0.25, LEVELS)[1])
    with rasterio.open(tmp_path / "out_std" / names[1]) as file:  # where 0 is a value
        assert not file.read(masked=True).mask.any()


def test_dates_in_names():
    day = datetime.datetime(2023, 4, 1)
    assert dates_in(["X2023.04.01"]) == dates_in(["a_2023_04.tif"]) == [day]
    assert dates_in(["v20200101_20230401", "v20200101_20230402"])[0] == day
    assert dates_in(["20230401T0600", "20230401T1800"])[1] == day.replace(hour=18)
    for names in (["1.tif"], ["20231301"], ["A2023366"], ["20230401", "b"], ["20230401"] * 2):
        assert dates_in(names) is None


@pytest.mark.parametrize(
    ("dtype", "profile", "after"),
    [
        ("f8", {}, {}),
        ("i1", {}, {}),
        ("i2", {"compress": "lzw", "predictor": 2}, {}),
        ("u4", {}, {}),
        ("u2", {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}, {}),
        ("u2", {"nbits": 12}, {}),
        ("u1", {"nbits": 7}, {}),
        ("f4", {"compress": "zstd"}, {}),
        ("f4", {"compress": "lzw", "predictor": 3}, {}),
        ("f4", {"compress": "lzw", "endianness": "big"}, {}),
        ("f4", {"bigtiff": "yes"}, {"build_overviews": [2]}),
    ],
)
def test_any_tiff_gives_its_own_numbers(dtype, profile, after, tmp_path):
    offset = {"f8": 1e-9, "i1": -120, "i2": -30_000, "u4": 4e9, "f4": 0.5}.get(dtype, 0)
    values = (LEVELS[:1] + offset).astype(dtype)
    assert_array_equal(ck.read(save(tmp_path / "a.tif", values, after, **profile)), values)


def test_a_mask_band_marks_gaps(tmp_path):
    path = save(tmp_path / "a.tif", LEVELS.astype("f4"), {"write_mask": ~GAPS[0]}, **PLACE)
    assert_array_equal(ck.read(path), np.where(GAPS[0], np.nan, LEVELS))


def test_the_bands_of_daily_files_are_variables(tmp_path):
    for day, band in zip(DAYS, LEVELS, strict=True):
        bands = np.stack([band, band > 90]).astype("i2")
        save(tmp_path / f"{day:%Y%m%d}.tif", bands, {"descriptions": ["lst", "QA"]}, **PLACE)
    with pytest.warns(UserWarning, match="--keep QA==0"):
        assert_array_equal(ck.read(tmp_path), LEVELS)
    assert_array_equal(ck.read(tmp_path, keep="QA==0"), np.where(GAPS, np.nan, LEVELS))


def test_files_on_other_grids_and_damaged_ones_are_named(tmp_path):
    band = LEVELS[:1].astype("f4")
    save(tmp_path / "a.tif", band, **PLACE)
    path = save(tmp_path / "b.tif", band, **PLACE | {"crs": "EPSG:32634"})
    with pytest.raises(ValueError, match="b.tif is .*32634.*a.tif is .*32633"):
        ck.read(tmp_path)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(ValueError, match="b.tif is empty, truncated"):
        ck.read(path)


def test_a_map_from_netcdf_has_north_up(tmp_path):
    coords = {"time": DAYS, "lon": np.arange(48.0), "lat": np.arange(32.0)}
    field = xr.DataArray(LEVELS.astype("f4").transpose(0, 2, 1), coords, name="sst")
    field.to_netcdf(tmp_path / "in.nc")
    with rasterio.open(refill(tmp_path / "in.nc", tmp_path / "out.tif")) as file:
        assert (file.crs, file.transform.e, file.descriptions[0]) == ("EPSG:4326", -1, "2023-04-01")
        assert_array_equal(next(file.sample([(5, 2)])), field.sel(lon=5, lat=2))


@pytest.mark.parametrize("maxval", [100, 1023])
def test_pgm_keeps_its_own_numbers(maxval, tmp_path):
    content = (
        f"P5\n48 32\n{maxval}\n".encode()
        + LEVELS[0].astype(">u2" if maxval > 255 else "u1").tobytes()
    )
    (tmp_path / "a.pgm").write_bytes(content)
    assert_array_equal(ck.read(tmp_path / "a.pgm"), LEVELS[:1])
    assert refill(tmp_path / "a.pgm", tmp_path / "b.pgm").read_bytes() == content


def test_a_zip_file_is_read_like_a_folder(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for n, band in enumerate(LEVELS.astype("u1")):
            archive.writestr(f"s/license_plate_{n}.pgm", b"P5 48 32 255 " + band.tobytes())
    assert_array_equal(ck.read(tmp_path / "a.zip"), LEVELS)
    monkeypatch.setattr("corrkernel._io.formats.MAX_ZIP_BYTES", 1000)
    with pytest.raises(ValueError, match="once unpacked, past the limit"):
        ck.read(tmp_path / "a.zip")


def save_grib(path, edition, times):
    eccodes = pytest.importorskip("eccodes")
    grid = {"Ni": 48, "Nj": 32, "bitmapPresent": 1, "missingValue": 9999, "bitsPerValue": 16}
    for axis, first, last in (("latitude", 31, 0), ("longitude", 0, 47)):
        grid |= {f"{axis}OfFirstGridPointInDegrees": first, f"{axis}OfLastGridPointInDegrees": last}
    grid |= {f"{axis}DirectionIncrementInDegrees": 1 for axis in "ij"}
    with path.open("wb") as file:
        for (date, step), values in zip(times, np.where(GAPS, 9999.0, LEVELS), strict=True):
            message = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
            for key, value in (grid | {"dataDate": date, "dataTime": 0, "step": step}).items():
                eccodes.codes_set(message, key, value)
            eccodes.codes_set_values(message, values.ravel())
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    return path


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize(
    "times",
    [
        [(20230401, 0), (20230402, 0), (20230403, 0)],
        [(20230401, 0), (20230401, 24), (20230401, 48)],
        [(20230401, 0), (20230401, 24), (20230403, 0)],
    ],
)
def test_grib_with_a_bitmap(edition, times, tmp_path):
    path = save_grib(tmp_path / "forecast", edition, times)
    data = ck.read(path)
    assert_allclose(data, np.where(GAPS, np.nan, LEVELS), atol=0.01)
    assert_array_equal(data["time"], DAYS)
    assert list(tmp_path.iterdir()) == [path]
    written = ck.read(refill(path, tmp_path / "out.nc"))
    assert_array_equal(written, data.fillna(0.25))
    assert_array_equal(written["time"], DAYS)


def test_grib_that_cannot_be_read(tmp_path, monkeypatch):
    path = save_grib(tmp_path / "a.grib2", 2, [(20230401, step) for step in range(3)])
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        ck.read(path)
    monkeypatch.setattr("corrkernel._base.extras.installed", lambda package: False)
    with pytest.raises(ValueError, match=r'pip install ".\[grib\]"'):
        ck.read(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.isel(x=slice(10, 30), y=slice(4, None)),
        lambda data: data.isel(x=slice(None, None, 2), y=slice(None, None, -1)),
        lambda data: data.transpose("x", ..., "y"),
        lambda data: data[1],
    ],
)
def test_a_cut_or_turned_raster_is_written_in_its_place(change, tmp_path):
    data = change(ck.read(save(tmp_path / "in.tif", LEVELS.astype("f4"), **PLACE)))
    plan_output(tmp_path / "out.tif", data, [""]).write({"": data})
    written = ck.read(tmp_path / "out.tif").squeeze(drop=True)
    expected = data.transpose(..., "y", "x")
    for name in "xy":
        assert_array_equal(written[name], expected[name])
    assert_array_equal(written, expected)


@pytest.mark.parametrize("rows", [slice(None), slice(1, None), slice(None, None, -2)])
def test_a_cut_of_a_rotated_raster_keeps_each_cell_in_its_place(rows, tmp_path):
    stored = Affine(24, 18, 500_000, 18, -24, 4_000_000)
    data = ck.read(save(tmp_path / "in.tif", LEVELS.astype("f4"), **PLACE | {"transform": stored}))
    cut = data.isel(y=rows, x=slice(2, None))
    plan_output(tmp_path / "out.tif", cut, [""]).write({"": cut})
    with rasterio.open(tmp_path / "out.tif") as file:
        for row, original in enumerate(np.arange(data.sizes["y"])[rows]):
            assert_allclose(file.xy(row, 1), rasterio.transform.xy(stored, original, 3))


def test_the_name_of_a_folder_may_have_a_dot(tmp_path):
    for number, band in enumerate(LEVELS.astype("u1")):
        save(tmp_path / "in" / f"{number}.tif", band[None], **PLACE)
    with rasterio.open(refill(tmp_path / "in", tmp_path / "at_0.25deg") / "1.tif") as file:
        assert (file.crs, file.transform) == tuple(PLACE.values())
    assert (tmp_path / "at_0.25deg_std" / "1.tif").exists()


def test_grib_fields_never_take_each_others_height(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    with (tmp_path / "a.grib2").open("wb") as file:
        for name in ("10u", "10v", "2t", "2d"):
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            eccodes.codes_set(message, "shortName", name)
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    for name, height in (("u10", 10), ("t2m", 2)):
        assert ck.read(tmp_path / "a.grib2", name).coords.get("heightAboveGround", height) == height


def test_deep_colours_are_refused_before_the_fill_by_formats_that_lack_them(tmp_path):
    source = open_source([save(tmp_path / "deep.tif", LEVELS.astype("u2"), photometric="RGB")])
    with pytest.raises(ValueError, match=r"Write a \.tif"):
        plan_output(tmp_path / "out.png", source.outline(), [""], source)
