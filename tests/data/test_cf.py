"""The further reaches of the CF conventions: flags, unsigned numbers, ragged series, mappings."""

import json
from contextlib import closing

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import netcdf_file

import corrkernel as ck
from corrkernel._archive.layout import archive_layout, signal_layout
from corrkernel._archive.stack import stack_archive
from corrkernel._base.limits import cgroup_caps, memory
from corrkernel._io.formats import open_source, plan_output
from corrkernel._io.rules import parse_rule
from corrkernel._io.source import ReadOptions

LEVELS = np.random.default_rng(0).integers(1, 100, (4, 3, 5))
GAPS = LEVELS > 80
GAPPY = np.where(GAPS, np.nan, LEVELS)
DIMS = ("time", "lat", "lon")
SINCE = {"units": "days since 2020-01-01"}


def dataset(values=LEVELS * 1.0, **attrs):
    coords = {"time": ("time", np.arange(4), SINCE), "lat": [0.0, 1, 2], "lon": np.arange(5.0)}
    return xr.Dataset({"sst": (DIMS, values, attrs)}, coords)


def save(content, path):
    content.to_zarr(path, consolidated=False) if path.suffix == ".zarr" else content.to_netcdf(path)
    return path


def copy(inputs, output, **options):
    with closing(open_source(inputs, ReadOptions(**options))) as source:
        data = source.read()
        fields = {"": data, "_filled": data.isnull() & False}
        plan_output(output, source.outline(), list(fields), source).write(fields, source)
    return output


@pytest.mark.parametrize(
    ("name", "flags", "attrs", "rule"),
    [
        ("quality_level", np.where(GAPS, 2, 5), {}, "quality_level>=4"),
        ("QC_Day", np.where(GAPS, 66, LEVELS % 2 * 64), {"_FillValue": np.int8(0)}, "QC_Day&3==0"),
        ("state", GAPS + 1, {"flag_values": [1, 2], "flag_meanings": "good not_good"}, "state==1"),
    ],
)
def test_a_quality_variable_is_pointed_out_and_applied(name, flags, attrs, rule, tmp_path):
    content = dataset(ancillary_variables="state")
    content[name] = xr.Variable(DIMS, flags.astype("i1"), attrs).T
    path = save(content, tmp_path / "in.nc")
    with pytest.warns(UserWarning, match=f"'{name}'.*--keep '?{rule}"):
        assert_array_equal(ck.read(path), LEVELS)
    assert_array_equal(ck.read(path, keep=rule), GAPPY)
    with closing(open_source([path], ReadOptions(keep=[parse_rule(rule)]))) as source:
        assert_array_equal(source.rows("time").read(np.array([3, 1])), GAPPY[[3, 1]])


def test_rules_combine_and_a_missing_flag_fails(tmp_path):
    flags = np.where(GAPS, 127, 5).astype("i1")
    path = save(
        dataset().assign(level=(DIMS, flags, {"_FillValue": np.int8(127)})), tmp_path / "a.nc"
    )
    expected = np.where((LEVELS > 10) & (np.arange(3) < 2)[:, None], GAPPY, np.nan)
    assert_array_equal(ck.read(path, "sst", keep=["level>=4", "sst > 10", "lat!=2"]), expected)
    with pytest.raises(ValueError, match="no numeric variable 'quality'"):
        ck.read(path, "sst", keep="quality==0")


@pytest.mark.parametrize(
    "text",
    ["", "a", "a>", "a>=good", "a&x==0", "1<a<5", "a==0|b==0", "__import__('os').x()==0 or (1)"],
)
def test_a_rule_is_one_comparison(text):
    with pytest.raises(ValueError, match="cannot read the rule"):
        parse_rule(text)


@pytest.mark.parametrize("dtype", ["u2", "u4", "u8"])
def test_unwritten_cells_of_unsigned_data_are_gaps(dtype, tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        for dim, length in zip(DIMS, LEVELS.shape, strict=True):
            file.createDimension(dim, length)
        variable = file.createVariable("sst", dtype, DIMS)
        variable[:] = np.ma.masked_array(LEVELS.astype(dtype), GAPS)
        assert_array_equal(variable[:].mask, GAPS)
    assert_array_equal(ck.read(tmp_path / "in.nc"), GAPPY)
    opened = xr.load_dataarray(tmp_path / "in.nc")
    assert_array_equal(stack_archive(opened).values, GAPPY.reshape(4, -1))


def test_white_is_no_gap_in_pictures(tmp_path):
    pixels = (255 - LEVELS % 20).astype("u1")
    assert_array_equal(ck.read(save(dataset(pixels), tmp_path / "a.nc")), pixels)


@pytest.mark.parametrize("name", ["in.nc", "in.zarr"])
def test_the_valid_range_of_unsigned_data_is_unsigned(name, tmp_path):
    stored = np.where(GAPS, 65533, LEVELS * 600).astype("u2").view("i2")
    attrs = {"_Unsigned": "true", "valid_range": np.array([0, -6], "i2"), "scale_factor": 1 / 600}
    path = save(dataset(stored, **attrs), tmp_path / name)
    assert_allclose(ck.read(path), GAPPY)
    for decoded in (True, False):
        more = {"consolidated": False} if "zarr" in name else {}
        opened = xr.load_dataset(path, mask_and_scale=decoded, **more)["sst"]
        opened.encoding["source"] = name
        assert_allclose(stack_archive(opened).values, GAPPY.reshape(4, -1))


def test_data_may_have_flag_values(tmp_path):
    content = dataset(np.where(GAPS, 120, LEVELS).astype("i1"), units="%", flag_values=[120])
    assert_array_equal(ck.read(save(content, tmp_path / "a.nc")), GAPPY)
    assert_array_equal(
        ck.read(save(dataset(LEVELS % 2, flag_values=[0, 1]), tmp_path / "b.nc")), LEVELS % 2
    )


def save_in_latin_1(name, path):
    with netcdf_file(path, "w") as file:
        for dim, length in {"time": 4, "station": 2, "letters": 6}.items():
            file.createDimension(dim, length)
        file.createVariable(name, "f", ("time", "station"))[:] = LEVELS[:, 0, :2]
        file.variables[name].units = "°C".encode("latin-1")
        names = file.createVariable("name", "c", ("station", "letters"))
        names[:] = np.frombuffer("ZürichGenève".encode("latin-1"), "S1").reshape(2, 6)
        names.cf_role = "timeseries_id"
    return path


def test_names_of_stations_that_are_not_utf_8_lose_no_byte(tmp_path):
    given = save_in_latin_1("tmax", tmp_path / "in.nc")
    for path in (given, copy([given], tmp_path / "out.nc")):
        data = ck.read(path)
        assert list(data["station"]) == [r"Z\xfcrich", r"Gen\xe8ve"]
        assert_array_equal(data, LEVELS[:, 0, :2])


def test_a_variable_whose_name_is_not_utf_8_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"temp.xe9rature.*not UTF-8"):
        ck.read(save_in_latin_1("température", tmp_path / "in.nc"))


def test_many_files_each_bring_their_own_flags_variables_and_times(tmp_path):
    for day in range(4):
        content = dataset().assign(chl=(DIMS, 2.0 * LEVELS), qc=(DIMS, GAPS.astype("i1")))
        start = pd.Timestamp("2020-01-01") + pd.Timedelta(days=day, minutes=day * 10 - 15)
        stamps = {"time_coverage_start": start, "time_coverage_end": start + pd.Timedelta(hours=26)}
        attrs = {key: f"{when:%Y-%m-%dT%H:%M:%SZ}" for key, when in stamps.items()}
        content = content.isel(time=day, drop=True).assign_attrs(attrs, id=f"d{day}", title="SST")
        save(content, tmp_path / f"{9 - day}.nc")
    data = ck.read(tmp_path / "?.nc", "sst", keep="qc==0")
    assert_array_equal(data, GAPPY)
    assert_array_equal(data["time"], pd.date_range("2020-01-01", periods=4))
    written = xr.load_dataset(copy([tmp_path / "?.nc"], tmp_path / "out.nc", var="sst"))
    assert_array_equal(written["chl"], 2 * LEVELS)
    assert_array_equal(written["qc"], GAPS)
    assert written.attrs == {
        "time_coverage_start": "2019-12-31T23:45:00Z",
        "time_coverage_end": "2020-01-05T02:15:00Z",
        "title": "SST",
    }


def test_an_unknown_unit_of_time_is_pointed_out():
    field = dataset()["sst"].assign_coords(
        time=("time", range(4), {"units": "ticks since 2000-1-1"})
    )
    with pytest.warns(UserWarning, match="'ticks' is not known"):
        archive_layout(field)


STATIONS = {
    "name": ("station", ["a", "b"], {"cf_role": "timeseries_id"}),
    "lat": ("station", [1.0, 2]),
    "lon": ("station", [3.0, 4]),
}
SERIES = {
    "incomplete": {
        "time": (("station", "obs"), [[0, 1, 3], [1, 2, np.nan]], SINCE),
        "flow": (("station", "obs"), [[10, 11, 13], [21, 22, np.nan]]),
    },
    "contiguous": {
        "row_size": ("station", [3, 2], {"sample_dimension": "obs"}),
        "time": ("obs", [0, 1, 3, 1, 2], SINCE),
        "flow": ("obs", np.array([10, 11, 13, 21, 22], "i2")),
    },
    "indexed": {
        "which": ("obs", [0, 1, 0, 1, 0], {"instance_dimension": "station"}),
        "time": ("obs", [0, 1, 1, 2, 3], SINCE),
        "flow": ("obs", [10.0, 21, 11, 22, 13]),
    },
}


@pytest.mark.parametrize("form", SERIES)
def test_stations_with_times_of_their_own_are_aligned_by_time(form, tmp_path):
    path = save(xr.Dataset(STATIONS | SERIES[form]), tmp_path / "in.nc")
    for data in (ck.read(path), ck.read(copy([path], tmp_path / "out.nc"))):
        assert_array_equal(data.T, [[10, 11, np.nan, 13], [np.nan, 21, 22, np.nan]])
        assert_array_equal(data["time"], pd.date_range("2020-01-01", periods=4))
        assert (list(data["station"]), list(data["lat"])) == (["a", "b"], [1, 2])


def test_in_python_such_times_are_pointed_out():
    with pytest.warns(UserWarning, match="times of its own"):
        archive_layout(
            xr.Dataset(STATIONS | SERIES["incomplete"]).set_coords([*STATIONS, "time"])["flow"]
        )


def test_another_projection_or_depth_is_refused_with_both(tmp_path):
    def field(meridian=15, depth=0.5, units="m"):
        content = dataset(grid_mapping="crs").rename(lat="y", lon="x")
        mapping = {
            "grid_mapping_name": "transverse_mercator",
            "longitude_of_central_meridian": meridian,
        }
        content["crs"] = (), 0, mapping
        content.coords["depth"] = (), depth, {"units": units}
        return ck.read(save(content, tmp_path / "in.nc"))

    grid = archive_layout(field()).grid
    assert signal_layout(field(15.0, 50, "cm"), grid).sites is None
    with pytest.raises(ValueError, match="meridian = 21.*the model has.*meridian = 15"):
        signal_layout(field(21), grid)
    with pytest.raises(ValueError, match="depth = 100 m, but the model has depth = 0.5 m"):
        signal_layout(field(depth=100), grid)


def test_no_reference_dangles_in_an_output_without_a_source(tmp_path):
    data = dataset(grid_mapping="crs", ancillary_variables="qc", cell_measures="area: a")["sst"]
    data["lat"].attrs["bounds"] = "lat_bnds"
    plan_output(tmp_path / "a.nc", data, [""]).write({"": data})
    written = xr.load_dataset(tmp_path / "a.nc", decode_cf=False)
    keys = {key for variable in written.variables.values() for key in variable.attrs}
    assert not keys & {"bounds", "grid_mapping", "ancillary_variables", "cell_measures"}
    assert data["lat"].attrs == {"bounds": "lat_bnds"}


def test_zarr_output_omits_no_chunk_that_has_no_fill_value(tmp_path):
    store = copy([save(dataset(), tmp_path / "in.nc")], tmp_path / "out.zarr")
    assert json.loads((store / "sst_filled/.zarray").read_text())["fill_value"] is None
    assert (store / "sst_filled/0.0.0").exists()


def test_helpers_from_another_file_are_matched_by_time_and_place(tmp_path):
    path = save(dataset(), tmp_path / "in.nc")
    hours = ("time", [72, 24, 0], {"units": "hours since 2020-01-01"})
    other = dataset().isel(time=[3, 1, 0], lat=[2, 1, 0]).assign_coords(time=hours)
    save(other.rename(sst="wind").transpose(), tmp_path / "wind.nc")
    save(other.isel(lon=[0, 1]), tmp_path / "small.nc")
    (tmp_path / "index.csv").write_text("date,soi,nao\n2020-01-02,1.5,3\n2020-01-03,2.5,4\n")
    names = ["wind.nc:wind", "index.csv:soi", "small.nc:sst"]
    data = ck.read(path, helper=[f"{tmp_path}/{name}" for name in names])
    assert_array_equal(data["wind"], np.where((np.arange(4) == 2)[:, None, None], np.nan, LEVELS))
    assert_array_equal(data["soi"], [np.nan, 1.5, 2.5, np.nan])
    assert [variable.shape for variable in data.values()][::3] == [(4, 3, 5), (4, 3, 2)]


def test_whole_numbers_that_floats_would_round_are_refused(tmp_path):
    large = LEVELS + 2**60
    for data in (large, pd.DataFrame(large[0]), dataset(large)["sst"]):
        with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
            stack_archive(data)
    np.save(tmp_path / "a.npy", large)
    with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
        ck.read(tmp_path / "a.npy")


def test_memory_caps_of_control_groups_and_slurm(tmp_path, monkeypatch):
    files = {
        "proc/self/cgroup": "5:cpu:/other\n4:memory:/slurm/job\n0::/user/session\n",
        "sys/fs/cgroup/memory/slurm/memory.limit_in_bytes": "3000\n",
        "sys/fs/cgroup/user/session/memory.max": "max\n",
        "sys/fs/cgroup/user/memory.max": "2000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_caps(tmp_path) == [3000, 2000]
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert memory() == 200 * 2**20
