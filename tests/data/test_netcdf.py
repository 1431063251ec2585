"""Gridded files as their makers write them."""

from contextlib import closing

import netCDF4
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from corrkernel._archive.layout import archive_layout
from corrkernel._archive.references import map_scale
from corrkernel._archive.stack import stack_archive
from corrkernel._io.formats import open_source, plan_output
from corrkernel._io.many_files import whole_attributes
from corrkernel._io.masks import read_mask
from corrkernel._io.source import ReadOptions

VALUES = np.random.default_rng(0).uniform(10, 20, (4, 3, 5)).round(2).astype("f4")
GAPS = VALUES > 18
GAPPY = np.where(GAPS, np.nan, VALUES)
DIMS = ("time", "lat", "lon")


def dataset(values=VALUES, **attrs):
    """A file's content as stored: xarray writes these attributes without applying them."""
    time = ("time", np.arange(len(values)), {"units": "days since 2020-01-01"})
    coords = {"time": time, "lat": [0.0, 1, 2], "lon": [0.0, 1, 2, 3, 4]}
    return xr.Dataset({"sst": (DIMS, values, {"units": "degC", **attrs})}, coords)


def save(content, path, **options):
    content = content.copy()
    for variable in content.variables.values():
        if "_FillValue" not in variable.attrs:
            variable.encoding["_FillValue"] = None
    content.to_netcdf(path, **options)
    return path


def read(*inputs, **options):
    with closing(open_source(inputs, ReadOptions(**options))) as source:
        return source.read()


def rewrite(inputs, output, value=400.0):
    """Fill the gaps with one number, write the result and return it as stored."""
    with closing(open_source(inputs)) as source:
        stack = stack_archive(source.read())
        gaps = np.isnan(stack.values)
        fields = {
            "": stack.layout.restore(np.where(gaps, value, stack.values)),
            "_std": stack.layout.restore(gaps * 0.5),
            "_filled": stack.layout.restore(gaps),
        }
        plan_output(output, source.outline(), list(fields)).write(fields, source)
    return xr.load_dataset(output, decode_times=False)


def coded(code):
    return np.where(GAPS, code, VALUES).astype("f4")


def packed(values, scale, offset, code=-32768, **attrs):
    stored = np.where(np.isnan(values), code, np.rint((values - offset) / scale)).astype("i2")
    return dataset(stored, scale_factor=scale, add_offset=offset, **attrs)


BOTH_CODES = np.where(VALUES > 19, np.float32(-9), coded(-1))
WAYS_TO_MARK_GAPS = {
    "NaN": dataset(GAPPY),
    "fill value": dataset(coded(1e20), _FillValue=np.float32(1e20)),
    "missing value in another type": dataset(coded(-99.9), missing_value=-99.9),
    "missing value as text": dataset(coded(-5), missing_value="-5"),
    "both": dataset(BOTH_CODES, _FillValue=np.float32(-9), missing_value=np.float32(-1)),
    "valid range": dataset(valid_range=[0.0, 18.0]),
    "valid maximum": dataset(valid_max=18),
    "packed": packed(GAPPY, 0.01, 0.0, _FillValue=np.int16(-32768)),
    "packed range": packed(VALUES, 0.01, 10.0, valid_range=np.array([0, 800], "i2")),
    "unpacked range": packed(VALUES, 0.01, 10.0, valid_range=[0.0, 18.0]),
    "unsigned": dataset(
        np.where(GAPS, 65535, np.rint(VALUES * 3000)).astype("u2").view("i2"),
        _Unsigned="true",
        _FillValue=np.int16(-1),
        scale_factor=1 / 3000,
    ),
}


@pytest.mark.parametrize("way", WAYS_TO_MARK_GAPS)
def test_gaps_are_found_and_the_output_holds_any_value(way, tmp_path):
    path = save(WAYS_TO_MARK_GAPS[way], tmp_path / "in.nc")
    assert_allclose(read(path), GAPPY, rtol=1e-6)
    written = rewrite([path], tmp_path / "out.nc")
    assert_array_equal(written["sst_filled"], GAPS)
    assert written["sst_std"].attrs["units"] == "degC"
    with netCDF4.Dataset(tmp_path / "out.nc") as file:  # which, unlike xarray, applies ranges
        assert_allclose(file["sst"][:].filled(np.nan), coded(400), rtol=1e-6)
    assert_allclose(read(tmp_path / "out.nc"), coded(400), rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (dataset(coded(-999)), "-999"),
        (dataset(coded(9.969209968386869e36)), "9.97e36"),
        (packed(GAPPY, 0.01, 0.0, code=-32767), "-32767"),
    ],
)
def test_undeclared_sentinels(content, code, tmp_path):
    path = save(content, tmp_path / "in.nc")
    with pytest.raises(ValueError, match=f"--missing {code[:3]}"):
        stack_archive(read(path))
    assert_allclose(read(path, missing=[code]), GAPPY, rtol=1e-6)


def test_helper_variables_are_not_data_and_are_carried(tmp_path):
    content = dataset(GAPPY, grid_mapping="crs").assign_attrs(title="A cruise")
    content["crs"] = ((), 0, {"grid_mapping_name": "latitude_longitude"})
    content["edges"] = (("time", "side"), np.arange(8.0).reshape(4, 2))
    content["time"].attrs["bounds"] = "edges"
    content["sea"] = (DIMS[1:], np.ones((3, 5)))
    content["quality"] = (DIMS, GAPS.astype("i1"), {"flag_values": [0, 1]})
    written = rewrite([save(content, tmp_path / "in.nc")], tmp_path / "out.nc")
    xr.testing.assert_identical(
        written.drop_vars(["sst", "sst_std", "sst_filled"]), content.drop_vars("sst")
    )
    assert written["sst"].attrs["grid_mapping"] == "crs"


def test_several_candidates_are_listed(tmp_path):
    path = save(dataset().assign(chl=(DIMS, 2 * VALUES)), tmp_path / "in.nc")
    with pytest.raises(ValueError, match="--var: 'sst', 'chl'"):
        read(path)
    with pytest.raises(ValueError, match="no variable 'SST'.*'sst'"):
        read(path, var="SST")
    assert_array_equal(read(path, var="chl"), 2 * VALUES)


@pytest.mark.parametrize("name", ["time", "t", "valid_time", "Time", "record"])
def test_time_may_have_any_place_and_name(name, tmp_path):
    content = dataset(GAPPY).expand_dims(depth=[0.0]).transpose("depth", "lat", "time", "lon")
    path = save(content.rename(time=name), tmp_path / "in.nc")
    assert_array_equal(stack_archive(read(path)).values, GAPPY.reshape(4, -1))
    assert rewrite([path], tmp_path / "out.nc")["sst"].dims == ("depth", "lat", name, "lon")


@pytest.mark.parametrize(
    ("attrs", "days"),
    [
        ({"units": "days since 2000-02-28", "calendar": "360_day"}, 1),
        ({"units": "hours since 1-1-1 00:00:0.0", "calendar": "noleap"}, 1 / 24),
        ({"units": "months since 1960-01-01"}, 365.2425 / 12),
        ({"units": "ms since 1970-01-01"}, 1e-3 / 86400),
        ({"units": "yr since 1960-01-01", "calendar": "noleap"}, 365),
        ({"units": "Hrs since 1970-01-01"}, 1 / 24),
        ({"units": "days since 0000-00-00"}, 1),
    ],
)
def test_the_time_axis_is_written_back_as_it_came(attrs, days, tmp_path):
    content = dataset(GAPPY).assign_coords(time=("time", np.array([5, 1, 2, 9], "i4"), attrs))
    path = save(content, tmp_path / "in.nc")
    assert_allclose(
        np.diff(stack_archive(read(path)).layout.times), np.array([-4, 1, 7]) * days * 86400
    )
    written = rewrite([path], tmp_path / "out.nc")
    xr.testing.assert_identical(written["time"], content["time"])
    assert written["time"].dtype == np.int32


def test_positions_and_names_among_the_data_are_coordinates(tmp_path):
    content = xr.Dataset(
        {
            "pm": (("station", "time"), VALUES[:, :, 0].T),
            "lat": ("station", [1.0, 2, 3]),
            "lon": ("station", [4.0, 5, 6]),
            "name": ("station", np.array([b"001", b"b", b"c"])),
        }
    )
    path = save(content, tmp_path / "in.nc", format="NETCDF3_CLASSIC")
    grid = stack_archive(read(path)).grid
    assert_array_equal(grid.latitudes(), [1, 2, 3])
    assert grid.flat_index("b") == 1
    assert_array_equal(rewrite([path], tmp_path / "out.nc")["name"], content["name"])


@pytest.mark.parametrize("style", ["axis", "scalar", "attribute"])
def test_daily_files_make_one_archive_in_time_order(style, tmp_path):
    for day, name in enumerate("dbca"):
        content = packed(GAPPY[day : day + 1], 0.01 / (day + 1), day, _FillValue=np.int16(-32768))
        content["time"] = ("time", [0], {"units": f"days since 2020-01-0{day + 1}"})
        if style == "axis":
            content["time"].attrs["bounds"] = "edges"
            content["edges"] = (("time", "side"), [[0, 1]])
        else:
            content = content.isel(time=0, drop=style == "attribute")
            content.attrs["time_coverage_start"] = f"2020-01-0{day + 1}T00:00:00.000Z"
        save(content, tmp_path / f"{name}.nc")
    for inputs in ([tmp_path / "*.nc"], sorted(tmp_path.iterdir()), [tmp_path]):
        assert_allclose(read(*inputs), GAPPY, rtol=1e-6)
    written = xr.decode_cf(rewrite([tmp_path / "?.nc"], tmp_path / "out.nc"))
    assert_allclose(written["sst"], coded(400), rtol=1e-6)
    assert_array_equal(written["time"].dt.day, [1, 2, 3, 4])
    if style == "axis":
        assert_array_equal(written["edges"].dt.day, [[1, 2], [2, 3], [3, 4], [4, 5]])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (dataset(), "same time step"),
        (dataset().assign_coords(lat=[5.0, 6, 7]), "b.nc has the grid.*5 to 7.*0 to 2"),
        (dataset(units="K"), "b.nc has the units 'K'"),
        (dataset().rename(sst="chl"), "b.nc has no variable 'sst'"),
    ],
)
def test_files_that_do_not_belong_together(other, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(save(dataset(), tmp_path / "a.nc"), save(other, tmp_path / "b.nc"))


def test_masks(tmp_path):
    sea = ~GAPS[0]
    content = dataset().assign(sea=(DIMS[:0:-1], sea.T * 1.0), kind=(DIMS[1:], 2 - sea))
    path = save(content, tmp_path / "in.nc")
    save(content[["sea"]].isel(lat=slice(None, None, -1)), tmp_path / "flipped.nc")
    np.save(tmp_path / "sea.npy", sea)
    with closing(open_source([path])) as source:

        def mask(option):
            return read_mask(option, source, archive_layout(source.outline()), ReadOptions())

        for option in (
            "sea",
            "kind=1",
            f"{tmp_path}/flipped.nc",
            f"{path}:sea",
            f"{tmp_path}/sea.npy",
        ):
            assert_array_equal(mask(option), sea)
        for option, message in [
            ("kind", "kind=2"),
            ("land", "neither"),
            ("sst", "holds the values"),
        ]:
            with pytest.raises(ValueError, match=message):
                mask(option)


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF4"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_file_cut_short_is_refused(version, unlimited, tmp_path):
    path = save(dataset(), tmp_path / "in.nc", format=version, unlimited_dims=unlimited)
    assert_array_equal(read(path), VALUES)
    whole = path.read_bytes()
    for length in (len(whole) - 8, len(whole) // 2, 20):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            read(path)


def test_a_packed_step_may_lie_wholly_at_the_end_of_the_range(tmp_path):
    stored = np.random.default_rng(0).integers(-32766, 32767, VALUES.shape).astype("i2")
    stored[2] = -32766  # a dry hour
    content = dataset(stored, scale_factor=0.5, add_offset=16383.0, _FillValue=np.int16(-32767))
    with closing(open_source([save(content, tmp_path / "a.nc")])) as source:
        assert_array_equal(source.rows("time").read(np.array([2])), 0)
    stored = np.where(GAPS, -32767, stored // 100).astype("i2")
    content = dataset(stored, scale_factor=0.5, _FillValue=np.int16(-32768))
    with pytest.raises(ValueError, match="--missing -32767"):
        read(save(content, tmp_path / "undeclared.nc"))


def test_what_each_file_holds_once_is_repeated_for_its_steps(tmp_path):
    later, earlier = dataset().isel(time=[1, 2, 3]), dataset().isel(time=[0])
    paths = [
        save(later.assign(n=5), tmp_path / "a.nc"),
        save(earlier.assign(n=7), tmp_path / "b.nc"),
    ]
    assert_array_equal(rewrite(paths, tmp_path / "out.nc")["n"], [7, 5, 5, 5])


def test_a_helper_is_matched_at_its_own_times_and_in_one_calendar(tmp_path):
    path, helper = save(dataset(), tmp_path / "a.nc"), dataset().rename(sst="wind")
    save(helper.isel(time=[2]), tmp_path / "one.nc")
    found = read(path, helpers=[f"{tmp_path}/one.nc:wind"])["wind"]
    assert_array_equal(found.notnull().any(["lat", "lon"]), [False, False, True, False])
    late = helper.assign_coords(time=helper["time"].copy(data=np.arange(4) + 1 / 86400))
    found = read(path, helpers=[f"{save(late, tmp_path / 'late.nc')}:wind"])["wind"]
    assert_array_equal(found, VALUES)
    helper["time"].attrs["calendar"] = "noleap"
    with pytest.raises(ValueError, match="another calendar"):
        read(path, helpers=[f"{save(helper, tmp_path / 'noleap.nc')}:wind"])


def test_a_mask_may_be_in_a_zarr_store(tmp_path):
    mask = xr.Dataset({"sea": (DIMS[1:], GAPS[0].astype("i1"))}, dataset().drop_dims("time").coords)
    mask.to_zarr(tmp_path / "m.zarr", zarr_format=2)
    with closing(open_source([save(dataset(), tmp_path / "a.nc")])) as source:
        layout = archive_layout(source.outline())
        found = read_mask(f"{tmp_path}/m.zarr:sea", source, layout, ReadOptions())
    assert_array_equal(np.ravel(found), GAPS[0].ravel())


@pytest.mark.parametrize("scale", [0.01, -0.01])
@pytest.mark.parametrize("packed_limit", [False, True])
def test_the_valid_range_is_the_same_from_a_file_and_from_xarray(tmp_path, scale, packed_limit):
    levels = np.resize(np.array([9990, 9999, 10_000, 10_001], "i2"), VALUES.shape)
    limit = {"valid_max": np.int16(10_000)} if scale > 0 else {"valid_min": np.int16(-10_000)}
    attrs = {"scale_factor": scale, "add_offset": 0.004}
    attrs |= limit if packed_limit else {"valid_max": 100.0}
    save(dataset(levels * np.int16(np.sign(scale)), **attrs), tmp_path / "packed.nc")
    with closing(open_source([tmp_path / "packed.nc"])) as source:
        assert_array_equal(np.isnan(source.read()), levels > 10_000)
    opened = stack_archive(xr.load_dataset(tmp_path / "packed.nc").sst)
    assert_array_equal(np.isnan(opened.values).reshape(levels.shape), levels > 10_000)


def test_the_span_of_many_files_may_be_stated_in_utc():
    days = [{"time_coverage_start": f"2020-01-0{day}T00:00:00 UTC"} for day in (2, 1, 3)]
    assert whole_attributes(days) == days[1]


@pytest.mark.parametrize("units", ["km", "KM", "kilometers", "kilometre"])
def test_a_map_in_kilometres_is_scaled_however_they_are_spelled(units):
    assert (map_scale({"units": units}), map_scale({"units": "m"})) == (1000, 1)


def test_the_limits_of_a_worksheet_apply_to_the_axes_that_it_gets(tmp_path):
    plan_output(tmp_path / "long.xlsx", np.empty((1, 20_000, 5)), [""])
    with pytest.raises(ValueError, match="do not fit in a worksheet"):
        plan_output(tmp_path / "wide.xlsx", np.empty((5, 1, 20_000)), [""])
