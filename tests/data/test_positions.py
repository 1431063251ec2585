"""The positions of the sites follow from their labels, and use all that the labels say."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from corrkernel._archive.layout import archive_layout
from corrkernel._io.formats import open_source
from corrkernel._io.site_tables import read_site_table
from corrkernel._io.source import ReadOptions

NAMES, HEIGHTS = ["a", "b", "c"], [1500.0, 20.0, 700.0]
PLACES = {"lat": [40.0, 41, 42], "lon": [-105.0, -104, -106]}
TABLE = pd.DataFrame(np.ones((2, 3)), columns=NAMES)


def positions(data, coords=None):
    return archive_layout(data, coords=coords).grid.positions()[0]


def by_site(field):
    """The positions in the order of the sites' numbers, which `field` holds as its values."""
    layout = archive_layout(field.expand_dims(time=2))
    return layout.grid.positions()[0][np.argsort(field.to_numpy().ravel())]


def stations(**coords):
    along = {name: ("station", values) for name, values in (PLACES | coords).items()}
    return xr.DataArray(np.ones((2, 3)), along | {"station": NAMES}, ("time", "station"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("dims", [("lat", "lon", "depth"), ("y", "x", "band"), ("z", "lon", "k")])
def test_the_order_of_axes_and_labels_makes_no_difference(dims, dtype):
    rng = np.random.default_rng(0)
    coords = {dim: rng.uniform(-80, 80, 4).astype(dtype) for dim in dims}
    field = xr.DataArray(np.arange(64).reshape(4, 4, 4), coords, dims)
    other = field.transpose(*dims[::-1]).isel({dim: rng.permutation(4) for dim in dims})
    if "lon" in dims:
        other = other.assign_coords(lon=other["lon"] % 360)
    assert_array_equal(by_site(other), by_site(field))


def test_the_order_of_coordinates_makes_no_difference():
    given = PLACES | {"slope": [3.0, 1, 2], "elev": HEIGHTS}
    assert_array_equal(positions(TABLE, given), positions(TABLE, dict(reversed(given.items()))))


def test_named_columns_are_placed_by_their_names():
    def along(names):
        return list(positions(pd.DataFrame(np.ones((2, len(names))), columns=names))[:, 0])

    assert along(["s10", "S2", "s1"]) == [2, 1, 0]
    assert along(["010", "002", "100"]) == [1, 0, 2]
    assert along(["water", "850", "860", "855", "fat"]) == [880, 850, 860, 855, 870]


def test_a_plain_array_keeps_the_order_of_its_axes():
    assert_array_equal(positions(np.ones((2, 2, 3)), {"y": [0, 5], "x": [1, 2, 3]})[1], [0, 2])


@pytest.mark.parametrize("name", ["elev", "Altitude", "height", "z", "ELEV_M", "Elevation (m)"])
@pytest.mark.parametrize("heights", [HEIGHTS, ["1500", "20", "700.0"], np.array(HEIGHTS, object)])
def test_an_elevation_is_a_position_in_every_form(name, heights):
    array, shuffled = stations(**{name: heights}), pd.Series(heights, NAMES)[::-1]
    for found in (
        positions(array),
        positions(array.expand_dims(aerial=[1.0, 2.0], axis=2))[::2],
        positions(array.assign_coords({name: array[name].astype(float).broadcast_like(array)})),
        positions(stations(), {name: shuffled}),
        positions(TABLE, PLACES | {name: heights}),
        positions(TABLE, PLACES | {name: shuffled}),
        positions(TABLE, pd.DataFrame(PLACES | {name: heights}, NAMES)),
        positions(np.ones((2, 3)), PLACES | {name: heights}),
    ):
        assert_array_equal(found[:, -1], HEIGHTS)


def test_a_map_of_heights_adds_to_the_axes():
    heights = (("y", "x"), [[5.0, 6], [7, 9]])
    field = xr.DataArray(np.ones((2, 2, 2)), {"elevation": heights}, ("time", "y", "x"))
    assert_array_equal(positions(field), [[5, 0, 0], [6, 1, 0], [7, 0, 1], [9, 1, 1]])


@pytest.mark.parametrize(
    ("name", "attrs"),
    [("elevation_m", {}), ("h", {"standard_name": "surface_altitude"}), ("h", {"axis": "Z"})],
)
def test_elevations_in_files(name, attrs, tmp_path):
    content = stations().to_dataset(name="tmax").assign({name: ("station", HEIGHTS, attrs)})
    content.reset_coords().to_netcdf(tmp_path / "in.nc")
    with closing(open_source([tmp_path / "in.nc"])) as source:
        assert_array_equal(positions(source.read())[:, 3], HEIGHTS)
    pd.DataFrame(PLACES | {name: HEIGHTS}, NAMES).to_csv(tmp_path / "stations.csv")
    table = read_site_table(tmp_path / "stations.csv", ReadOptions())
    assert_array_equal(positions(TABLE, table)[:, 3], HEIGHTS)


@pytest.mark.parametrize("unknown", [np.nan, None, -999.9, "?"])
def test_a_missing_elevation_is_pointed_out(unknown):
    with pytest.warns(UserWarning, match="1 of 3 sites have no number for 'elev'"):
        assert_array_equal(positions(stations(elev=[100, unknown, 300]))[:, 3], [100, 200, 300])


def test_an_elevation_that_cannot_be_used_is_pointed_out():
    with pytest.warns(UserWarning, match="'elev' is not used.*'5 m'"):
        assert positions(stations(elev=["5 m", "6 m", "9 m"])).shape == (3, 3)
