"""Where the sites are, and how users point at them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from corrkernel._archive.layout import archive_layout
from corrkernel._archive.stack import stack_archive

LAT, LON = np.array([0.0, 30.0, 60.0]), np.array([179.0, -179.0, 0.0, 90.0])


def grid_of(coords, dims):
    return stack_archive(xr.DataArray(np.ones((2, 3, 4)), coords, ("time", *dims))).grid


def table_grid(columns, coords=None):
    frame = pd.DataFrame(np.ones((2, len(columns))), columns=columns)
    return archive_layout(frame, coords=coords).grid


def test_every_spelling_of_the_globe_gives_the_chord():
    lat, lon = np.meshgrid(LAT, LON, indexing="ij")
    mesh = {
        "a": ("cell", np.radians(lat.ravel()), {"standard_name": "latitude", "units": "radian"}),
        "b": ("cell", lon.ravel(), {"units": "degrees_east"}),
    }
    for grid in (
        grid_of({"Latitude": LAT, "LONG": LON}, ("Latitude", "LONG")),
        grid_of({"nav_lat": (("y", "x"), lat), "nav_lon": (("y", "x"), lon)}, ("y", "x")),
        stack_archive(xr.DataArray(np.ones((2, 12)), mesh, ("time", "cell"))).grid,
        archive_layout(np.ones((2, 3, 4)), coords={"lat": LAT, "lon": LON}).grid,
        archive_layout(np.ones((2, 3, 4)), coords={"lat": LAT[:, None], "lon": lon}).grid,
    ):
        positions, groups = grid.positions()
        assert_array_equal(groups, [0, 0, 1])
        assert_allclose(grid.latitudes(), lat.ravel())
        across_the_date_line = np.linalg.norm(positions[0] - positions[1])
        assert across_the_date_line == pytest.approx(2 * 6371 * np.sin(np.radians(1)))


def test_other_axes_have_a_group_each():
    positions, groups = grid_of({"depth": [0, 10, 50]}, ("depth", "x")).positions()
    assert_array_equal(positions[[1, 11]], [[0, 1], [50, 3]])
    assert_array_equal(groups, [0, 1])


def test_numeric_headers_are_positions_but_identifiers_are_not():
    assert_array_equal(table_grid(["850.0", "852", "860,5"]).positions()[0].T, [[850, 852, 860.5]])
    assert_array_equal(table_grid(["001001", "001007", "401002"]).positions()[0].T, [[0, 1, 2]])
    with_extra = table_grid(["850", "852", "860", "fat"]).positions()[0][:, 0]
    assert_array_equal(with_extra, [850, 852, 860, 870])


def test_station_coordinates_are_matched_by_name():
    stations = pd.DataFrame(
        {"lat": [3.0, 1.0, 2.0, 9.0], "lon": [0.0, 5, 5, 5], "elev": [30, 10, 20, 90]},
        ["003", "001", "002", "009"],
    )
    as_integers = stations.set_axis([3, 1, 2, 9])
    for coords in (stations, stations.reset_index(), as_integers, as_integers.reset_index()):
        grid = table_grid(["001", "002", "003"], coords)
        assert_array_equal(grid.latitudes(), [1, 2, 3])
        assert_array_equal(grid.positions()[0][:, 3], [10, 20, 30])
        assert_array_equal(grid.positions()[1], [0, 0, 1, 2])
    with pytest.raises(ValueError, match="no row for '004'"):
        table_grid(["001", "004"], stations)
    with pytest.raises(ValueError, match="two places for '001'"):
        table_grid(["001", "002"], stations.set_axis(["001", "001", "002", "009"]))


def test_coordinates_of_a_square_array_must_say_their_axis():
    with pytest.raises(ValueError, match=r"lat\[:, None\]"):
        archive_layout(np.ones((2, 3, 3)), coords={"lat": LAT, "lon": LON[:3]})
    with pytest.raises(ValueError, match="does not broadcast"):
        archive_layout(np.ones((2, 3, 3)), coords={"lon": LON})


def test_fields_go_out_and_come_back():
    grid = grid_of({"lat": LAT, "lon": LON}, ("lat", "lon"))
    flat = np.arange(12.0)
    field = grid.wrap(flat)
    assert field.sel(lat=30, lon=0) == 6
    for given in (field, field.T[::-1], field.to_numpy(), flat):
        assert_array_equal(grid.flatten(given, "costs"), flat)
    assert grid.wrap(np.stack([flat] * 2), "component").dims == ("component", "lat", "lon")
    with pytest.raises(ValueError, match="grid of the mask"):
        grid.flatten(np.ones((4, 3)), "mask")
    stations = table_grid(["a", "b"])
    assert_array_equal(stations.flatten({"b": 2, "a": 1}, "costs"), [1, 2])
    with pytest.raises(ValueError, match="no value for 'a'"):
        stations.flatten({"b": 2}, "costs")


def test_ways_to_name_a_site():
    grid = grid_of({"lat": LAT, "lon": LON}, ("lat", "lon"))
    for index in (5, -7, (1, 1), {"lat": 30, "lon": 181}):
        assert grid.flat_index(index) == 5
    assert grid.describe([5]).to_dict("records") == [{"lat": 30, "lon": -179}]
    assert table_grid(["a", "b"]).flat_index("b") == 1
    for index, message in [(12, "outside"), ((3, 0), "outside"), ({"lat": 30}, "fits 4 sites")]:
        with pytest.raises(ValueError, match=message):
            grid.flat_index(index)
