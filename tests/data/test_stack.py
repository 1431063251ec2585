"""Labelled data become a matrix and come back as they were."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from corrkernel._archive.grid import Grid
from corrkernel._archive.layout import Layout, archive_layout
from corrkernel._archive.stack import stack_archive, stack_signals
from corrkernel._archive.units import same_unit
from corrkernel._io.container import read_container, write_container

VALUES = np.random.default_rng(0).normal(15, 2, (5, 3, 4))
MATRIX = VALUES.reshape(5, 12)
DAYS = pd.date_range("2020-01-01", periods=5)


def field():
    coords = {"time": DAYS, "lat": [-10.1, 0.0, 10.1], "lon": [170.0, 180.0, 190.0, 200.0]}
    return xr.DataArray(VALUES.copy(), coords, name="sst", attrs={"units": "degC"})


def table(columns=("001", "Zürich", "=b/c")):
    return pd.DataFrame(MATRIX[:, :3], DAYS, list(columns))


def curvilinear():
    row, column = np.mgrid[:3, :4]
    coords = {
        "nav_lat": (("y", "x"), row + 0.3 * column),
        "nav_lon": (("y", "x"), column - 0.3 * row),
    }
    return xr.DataArray(VALUES, coords, ("time", "y", "x"))


def assert_same(first, second):
    assert type(first) is type(second)
    if isinstance(first, xr.DataArray):
        xr.testing.assert_identical(first, second)
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second)
    else:
        assert_array_equal(np.ma.getmaskarray(first), np.ma.getmaskarray(second))
        assert_array_equal(first, second)
    assert np.asarray(first).dtype == np.asarray(second).dtype


ARCHIVES = {
    "array": VALUES,
    "float32": VALUES.astype(np.float32),
    "masked": np.ma.masked_greater(VALUES, 17),
    "field": field(),
    "time last": field().transpose("lon", "lat", "time").expand_dims(depth=[0.0]),
    "360 days": field().assign_coords(
        time=xr.date_range("2000-02-28", periods=5, calendar="360_day")
    ),
    "stacked": field().stack(cell=("lat", "lon")),
    "curvilinear": curvilinear(),
    "table": table(),
    "mixed labels": table([1, "1", 2.5]),
    "levels": table().set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]), axis=1),
    "time zone": table().tz_localize("Europe/Paris"),
    "periods": table().to_period("D"),
    "long": pd.DataFrame(np.ones((300, 2)), pd.date_range("2020", periods=300, freq="h")),
    "many names": pd.DataFrame(np.ones((2, 9000)), columns=[f"station {n}" for n in range(9000)]),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_labels_survive_the_matrix_and_the_files(name, tmp_path):
    archive = ARCHIVES[name]
    stack = stack_archive(archive)
    assert stack.values.flags.c_contiguous
    assert not np.shares_memory(stack.values, np.asarray(archive))
    assert_same(stack.layout.restore(stack.values), archive)

    write_container(tmp_path / "model.nc", "model", stack.grid.to_dataset(), 1)
    write_container(tmp_path / "code.nc", "code", stack.layout.to_dataset(), 1)
    grid = Grid.from_dataset(read_container(tmp_path / "model.nc", "model"))
    layout = Layout.from_dataset(read_container(tmp_path / "code.nc", "code"), grid)
    assert_same(layout.restore(stack.values), archive)
    assert_array_equal(layout.times, stack.layout.times)
    assert_array_equal(grid.positions()[0], stack.grid.positions()[0])
    assert_array_equal(stack_signals(archive, grid).values, stack.values)


REARRANGED = {
    "flipped latitude": lambda x: x.isel(lat=slice(None, None, -1)),
    "other longitudes": lambda x: x.assign_coords(lon=(x.lon + 180) % 360 - 180).sortby("lon"),
    "axis order": lambda x: x.transpose("lon", "time", "lat"),
    "extra axis": lambda x: x.expand_dims(depth=[0], axis=1),
    "other names": lambda x: x.rename(lat="Latitude", lon="LON", time="valid_time").T,
    "float32 labels": lambda x: x.assign_coords(lat=x.lat.astype("f4")),
    "other spelling": lambda x: x.assign_attrs(units="degree Celsius"),
}


@pytest.mark.parametrize("name", REARRANGED)
def test_input_is_matched_by_label(name):
    given = REARRANGED[name](field())
    stack = stack_signals(given, stack_archive(field()).grid)
    assert_array_equal(stack.values, MATRIX)
    assert_array_equal(np.diff(stack.layout.times), 86400)
    xr.testing.assert_identical(stack.layout.restore(stack.values), given)


def test_curvilinear_grids_are_matched_by_place():
    grid = stack_archive(curvilinear()).grid
    assert_array_equal(stack_signals(curvilinear()[:, ::-1], grid).values, MATRIX)
    moved = curvilinear().assign_coords(nav_lat=curvilinear().nav_lat + 5)
    with pytest.raises(ValueError, match="latitudes 5 to 7.9.*against 0 to 2.9"):
        stack_signals(moved, grid)


def test_one_signal_comes_back_as_one():
    grid = stack_archive(field()).grid
    for given in (field()[2], VALUES[2], field()[2:3], VALUES[2:3], VALUES[2].tolist()):
        stack = stack_signals(given, grid)
        assert_array_equal(stack.values, MATRIX[2:3])
        assert stack.layout.restore(stack.values).shape == np.shape(given)
        samples = stack.layout.restore_samples(np.stack([stack.values] * 7))
        assert samples.shape == (7, *np.shape(given))
    row = table().iloc[1, ::-1]
    stack = stack_signals(row, stack_archive(table()).grid)
    pd.testing.assert_series_equal(stack.layout.restore(stack.values), row)


def test_columns_are_matched_by_name_and_absent_ones_are_gaps():
    grid = stack_archive(table()).grid
    given = table()[["=b/c", "001"]]
    stack = stack_signals(given, grid)
    assert_array_equal(stack.values, MATRIX[:, :3] * [1, np.nan, 1])
    pd.testing.assert_frame_equal(stack.layout.restore(stack.values), given)
    assert_array_equal(stack_signals(table()[["Zürich"]], grid).values[:, 1], MATRIX[:, 1])
    with pytest.raises(ValueError, match="Unknown columns.*'Bern'.*'Zürich'"):
        stack_signals(table().rename(columns={"001": "Bern"}), grid)
    with pytest.raises(ValueError, match="Duplicate"):
        stack_signals(table()[["001", "001"]], grid)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (field().assign_coords(lat=[20, 30, 40]), "20 to 40.*-10.1 to 10.1"),
        (field()[:, :2], "lat: 2.*lat: 3"),
        (field().expand_dims(member=2), "member: 2"),
        (field().assign_attrs(units="K"), "'K'.*'degC'"),
        (VALUES.transpose(0, 2, 1), r"\(5, 4, 3\).*lat: 3"),
        (field().to_dataset(), "Dataset.*'sst'"),
        (np.where(VALUES > 17, np.inf, VALUES), "infinite"),
        (VALUES.astype(str), "real numbers"),
        (VALUES * 1j, "real numbers"),
        (VALUES[:0], "empty"),
    ],
)
def test_other_input_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        stack_signals(given, stack_archive(field()).grid)


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        (VALUES[:, 0, 0], "one signal"),
        ([[1, 2], [3]], "differ in shape"),
        (table(["a", "b", "a"]), "Duplicate column names.*'a'"),
        (table().reset_index(names="day"), "column 'day'"),
        (table().astype(object).replace(MATRIX[1, 1], "x"), "'x' at row 2020-01-02.*'Zürich'"),
        (field().rename(lat="lon", lon="lat"), "swapped"),
        (field().assign_coords(lat=[0, np.nan, 2]), "no latitude"),
    ],
)
def test_bad_archives_are_refused(archive, message):
    with pytest.raises(ValueError, match=message):
        stack_archive(archive)


def test_pandas_gaps_of_every_type_are_gaps():
    frame = pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [pd.NA, 2.5], "c": [None, 3]})
    assert_array_equal(stack_archive(frame).values, [[1, np.nan, np.nan], [np.nan, 2.5, 3]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("code", [-999, -99.9, -32767, 99999, 1e20, 9.97e36, -9.96921e36])
def test_undeclared_sentinels_are_named(code, dtype):
    with pytest.raises(ValueError, match="--missing") as caught:
        stack_archive(np.where(VALUES > 17, code, VALUES).astype(dtype))
    assert float(str(caught.value).split()[-1].rstrip(".")) == pytest.approx(code, rel=1e-5)


def test_data_that_merely_reach_a_customary_code_are_data():
    for values in (np.linspace(-999, 500, 60), VALUES * 1e20, np.linspace(0, 999, 60)):
        assert_array_equal(stack_archive(values.reshape(5, 12)).values.ravel(), values.ravel())


def test_the_valid_range_that_xarray_leaves_is_applied(tmp_path):
    packing = {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -32768}
    stored = field().assign_attrs(valid_range=np.array([0, 1700], "i2"))
    stored.to_netcdf(tmp_path / "a.nc", encoding={"sst": packing})
    opened = xr.load_dataarray(tmp_path / "a.nc")
    stack = stack_archive(opened)
    assert_array_equal(np.isnan(stack.values), MATRIX.round(2) > 17)
    result = stack.layout.restore(stack.values)
    assert result.attrs == {"units": "degC"}
    assert not result.encoding
    in_kelvin = (field() + 273.15).assign_attrs(valid_range=[-2.0, 45.0])
    assert np.isfinite(stack_archive(in_kelvin).values).all()


def test_times():
    def times(labels, **attrs):
        return stack_archive(field().assign_coords(time=("time", labels, attrs))).layout.times

    assert_array_equal(times(np.arange(5), units="days since 2020-01-01"), times(DAYS))
    assert times(DAYS)[0] == 1577836800
    months = times([0, 1, 2, 4, 3], units="months since 1960-01-01", calendar="360_day")
    assert_array_equal(np.diff(months) / (30 * 86400), [1, 1, 2, -1])
    assert_array_equal(times([3, 1, 4, 15, 9]), [3, 1, 4, 15, 9])
    counted = field().assign_coords(time=np.zeros(5), time_centered=("time", DAYS))
    assert_array_equal(stack_archive(counted).layout.times, times(DAYS))
    assert_array_equal(archive_layout(VALUES, times=DAYS).times, times(DAYS))
    assert_array_equal(stack_archive(table().set_axis(DAYS.astype(str))).layout.times, times(DAYS))
    assert stack_archive(table().reset_index(drop=True)).layout.times is None
    numbered = field().assign_coords(time=range(5)).rename(time="signal")
    assert stack_archive(numbered).layout.times is None
    named = table().set_axis([f"2020-01-0{n}.png" for n in range(5)])
    assert stack_archive(named).layout.times is None
    with pytest.raises(ValueError, match="5 signals"):
        archive_layout(VALUES, times=DAYS[:3])


def test_noise_is_aligned_with_the_input():
    flipped = field()[:, ::-1]
    stack = stack_signals(flipped, stack_archive(field()).grid)
    assert_array_equal(stack.align(0.5, "noise"), np.full((5, 12), 0.5))
    for per_cell in (flipped.to_numpy(), field(), field()[::-1].T):
        assert_array_equal(stack.align(per_cell, "noise"), MATRIX)
    for per_site in (flipped.to_numpy()[0], field()[0]):
        assert_array_equal(stack.align(per_site, "noise"), MATRIX[[0] * 5])
    per_step = field().isel(lat=0, lon=0)
    assert_array_equal(stack.align(per_step, "noise"), MATRIX[:, [0] * 12])
    with pytest.raises(ValueError, match=r"noise has the shape \(7,\)"):
        stack.align(np.ones(7), "noise")


def test_results_of_other_quantities():
    stack = stack_archive(field().astype("f4"))
    flags = stack.layout.restore(MATRIX > 15, "_filled")
    assert (flags.name, flags.dtype, flags.attrs) == ("sst_filled", bool, {})
    samples = stack.layout.restore_samples(np.stack([MATRIX, 2 * MATRIX]))
    assert (samples.dims[0], samples.dtype) == ("sample", np.float32)
    assert_allclose(samples[1], 2 * VALUES, rtol=1e-6)


def test_spellings_of_units():
    assert same_unit("degrees_C", "°C")
    assert same_unit("Kelvin", "K")
    assert same_unit("mg m-3", "milligrams/m^3")
    assert same_unit("µg/m³", "ug m**-3")
    assert same_unit("m.s-1", "meters per second")
    assert same_unit("kg/(m2 s)", "kg m^{-2} s^{-1}")
    assert same_unit("mb", "hPa")
    assert same_unit("Fishes/m^2", "fishes m-2")
    assert not same_unit("mmol m-3", "Mmol m-3")
    assert not same_unit("kg/(m2 s)", "kg/m2 s")
    for first, second in [("degC", "K"), ("mg m-3", "ug m-3"), ("m/s", "m s"), ("hPa", "Pa")]:
        assert not same_unit(first, second)


def test_a_station_that_starts_late_has_its_later_position():
    lat = np.tile([10.0, 20, 30], (5, 1))
    lat[:2, 1] = np.nan
    coords = {"time": DAYS, "lat": (("time", "station"), lat), "lon": ("station", [1.0, 2, 3])}
    data = xr.DataArray(VALUES[..., 0], coords, ("time", "station"))
    assert list(stack_archive(data).grid.latitudes()) == [10, 20, 30]


def test_sites_are_found_beside_one_without_a_position():
    coords = {"lat": ("station", [10.0, np.nan, 30]), "lon": ("station", [1.0, np.nan, 3])}
    data = xr.DataArray(VALUES[..., 0] * [1, np.nan, 1], coords, ("time", "station"))
    assert stack_archive(data).grid.flat_index({"Lat": 30, "lon": 3}) == 2


def test_the_valid_range_of_packed_floats_is_in_stored_units(tmp_path):
    attrs = {"scale_factor": np.float32(10), "valid_range": np.float32([0, 100])}
    stored = xr.DataArray(np.float32([[5, 50], [100, 101]]), dims=("time", "x"), attrs=attrs)
    stored.to_netcdf(tmp_path / "a.nc")
    values = stack_archive(xr.load_dataarray(tmp_path / "a.nc")).values
    assert_array_equal(values, [[50, 500], [1000, np.nan]])


@pytest.mark.parametrize("labelled", [False, True])
def test_a_value_for_each_signal_takes_no_room_at_every_site(labelled):
    given = xr.DataArray(np.arange(5.0), {"time": DAYS})
    given = given[::-1] if labelled else given.values[:, None, None]
    aligned = stack_archive(xr.DataArray(VALUES, {"time": DAYS}, ("time", "y", "x"))).align(
        given, ""
    )
    assert_array_equal(aligned, np.repeat(np.arange(5.0), 12).reshape(5, 12))
    assert aligned.strides[1] == 0


def test_stations_with_long_numbers_match_exactly():
    known = pd.DataFrame(np.eye(3), columns=[6191500, 6214500, 6295000])
    grid = stack_archive(known).grid
    assert_array_equal(stack_signals(known.iloc[:, ::-1].rename(columns=float), grid).values, known)
    with pytest.raises(ValueError, match="Unknown columns.*6191700"):
        stack_signals(known.set_axis([6191700.0, 6214500.0, 6295000.0], axis=1), grid)
