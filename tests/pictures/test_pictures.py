"""What `.plot()` draws, read back from the figure."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fields import fields, hide
from matplotlib.figure import Figure

import corrkernel as ck

ARCHIVE = fields(16, (6, 9))
DOLLARS = r"$\cost$ of $x"


def quick(archive, **options):
    return ck.fit(archive, kernel="correlation", gamma=0.01, **options)


def drawn(subject, *args, **options):
    """The figure's panels by title, once it has really been rendered."""
    figure = subject.plot(*args, figure=Figure(dpi=30), **options)
    figure.savefig(io.BytesIO(), format="raw")
    return {axes.get_title("left"): axes for axes in figure.axes}


def pacific(values):
    coords = {"lat": np.arange(10.0, 4, -1), "lon": (176 + np.arange(9.0) + 180) % 360 - 180}
    coords["time"] = pd.date_range("2020-01-01", periods=len(values))
    array = xr.DataArray(values, coords, ("time", "lat", "lon"), "sst", {"units": "K"})
    return array.where((array.lat < 10) | (array.lon < 0)).transpose("lon", "time", "lat")


@pytest.fixture(scope="module")
def model():
    return quick(pacific(ARCHIVE))


def test_a_map_is_north_up_and_whole_across_the_date_line(model):
    panels = drawn(model)
    mesh = panels["Mean"].collections[0]
    expected = pacific(ARCHIVE).mean("time").transpose("lat", "lon")[::-1]
    np.testing.assert_allclose(mesh.get_array().filled(np.nan), expected)
    assert panels["Mean"].get_xlim() == (175.5, 184.5)
    assert mesh.colorbar.ax.get_ylabel() == "sst (K)"
    shares = panels["Spectrum"].lines[0].get_ydata()
    np.testing.assert_allclose(shares, model.eigenvalues / model.eigenvalues.sum())
    assert panels["The kernel at the marked site"].collections[0].get_array().max() == (
        pytest.approx(1)
    )


def test_a_grid_of_one_cell_is_drawn():
    assert "Mean" in drawn(quick(ARCHIVE[:, :1, :1]))


def test_a_reconstruction_shows_gaps_estimates_error_bars_and_a_series(model):
    given = pacific(hide(ARCHIVE, 0.4))
    result = model.reconstruct(given)
    panels = drawn(result, -2)
    for title, field in (
        ("Given: 2020-01-15", given),
        ("Filled", result.mean),
        ("Error bars", result.std),
    ):
        shown = panels[title].collections[0].get_array().filled(np.nan)
        np.testing.assert_allclose(shown, field.isel(time=14).T[::-1])
    assert any(title.startswith("One site") for title in panels)
    assert "Given: 2020-01-15" in drawn(model.reconstruct(given.chunk(time=4)), 14)
    with pytest.raises(ValueError, match="no signal 16"):
        result.plot(16)


def test_sensors_and_support_points_are_marked_where_they_are(model, tmp_path):
    plan, code = model.place(3), model.encode(pacific(ARCHIVE[:2]), 0.5)
    code.save(tmp_path / "code.nc")
    again = ck.load_code(tmp_path / "code.nc")
    support = code.support.query("signal == 1")
    for panels, sites in (drawn(plan), plan.sites), (drawn(again, 1, model=model), support):
        marks = next(iter(panels.values())).collections[-1].get_offsets()
        np.testing.assert_allclose(marks, np.column_stack([sites.lon % 360, sites.lat]))
    with pytest.raises(ValueError, match="model="):
        again.plot()


def test_stations_are_points_and_names_stay_text():
    table = pd.DataFrame(ARCHIVE[:, 0], columns=[f"{DOLLARS}{n}" for n in "abcdefghi"])
    places = {"lat": np.arange(9.0) % 4, "lon": np.arange(9.0) - 4}
    points = drawn(quick(table, coords=places))["Mean"].collections[-1]
    np.testing.assert_allclose(
        points.get_offsets(), np.column_stack([places["lon"], places["lat"]])
    )
    np.testing.assert_allclose(points.get_array(), table.mean())
    names = drawn(quick(table))["Mean"].get_xticklabels()
    assert names[0].get_text().replace(r"\$", "$") == f"{DOLLARS}a"


def test_spectra_are_curves_over_their_wavelengths():
    wavelength = xr.Variable("wavelength", np.linspace(850, 1050, 9), {"units": "nm"})
    spectra = xr.DataArray(ARCHIVE[:, 0], {"wavelength": wavelength}, ("sample", "wavelength"))
    axes = drawn(quick(spectra))["Mean"]
    np.testing.assert_allclose(axes.lines[0].get_xydata().T, [wavelength, spectra.mean("sample")])
    assert axes.get_xlabel() == "wavelength (nm)"


@pytest.mark.parametrize(("shape", "shown"), [((6, 9), (6, 9)), ((3, 6, 3), (3, 6, 3))])
def test_images_have_their_first_row_on_top(shape, shown):
    images = ARCHIVE.reshape(16, *shape)
    axes = drawn(quick(images).reconstruct(hide(images[0], 0.3)))["Filled"]
    assert axes.yaxis_inverted()
    assert axes.collections[0].get_array().shape == shown


def test_a_learned_cycle_is_drawn_by_the_clock():
    hours = pd.date_range("2024-01-03 05:00", periods=24 * 12, freq="h")
    noise = np.random.default_rng(0).normal(0, 0.3, len(hours))
    series = pd.Series(10 + 3 * np.cos(2 * np.pi * (hours.hour - 14) / 24) + noise, hours)
    result = ck.fill(series.mask(hours.day == 8), correction="none")
    hour, level = drawn(result.model)["Cycle of the day"].lines[0].get_xydata().T
    np.testing.assert_allclose(level, 10 + 3 * np.cos(2 * np.pi * (hour - 14) / 24), atol=0.3)
    axes = drawn(result)["The series"]
    assert np.isnan(axes.lines[1].get_ydata()).sum() == 24


def test_a_day_that_changes_with_the_seasons_is_drawn_for_each():
    hours = pd.date_range("2021-01-01 06:00", periods=8 * 365, freq="3h")
    strength = 2 - np.cos(2 * np.pi * hours.day_of_year / 365)
    noise = np.random.default_rng(0).normal(0, 0.2, len(hours))
    series = pd.Series(strength * np.cos(2 * np.pi * (hours.hour - 14) / 24) + noise, hours)
    lines = drawn(ck.fit(series, window=2, correction="none"))["The day by season"].lines
    days = np.array([int(line.get_label().split()[1]) for line in lines])
    np.testing.assert_allclose(days, [46, 137, 228, 320], atol=1.5)
    at_two = [np.interp(14, *line.get_xydata().T) for line in lines]
    np.testing.assert_allclose(at_two, 2 - np.cos(2 * np.pi * days / 365), atol=0.15)


def test_each_target_is_drawn():
    both = xr.Dataset({"sst": pacific(hide(ARCHIVE, 0.3)), "ice": -pacific(ARCHIVE)})
    figure = quick(both).reconstruct(both).plot(3, figure=Figure())
    given = [axes for axes in figure.axes if axes.get_title("left").startswith("Given")]
    assert [axes.get_title("left") for axes in given] == [
        "Given sst: 2020-01-04",
        "Given ice: 2020-01-04",
    ]
    assert given[1].collections[0].get_array().max() == pytest.approx(both["ice"][:, 3].max())


def test_coverage_is_drawn_by_the_distance_to_data(model, tmp_path):
    hidden = np.zeros(ARCHIVE.shape, bool)
    hidden[::2, :, :2] = True
    options = {"kernel": "correlation", "gamma": 0.01}
    panels = drawn(ck.validate(ARCHIVE, hide=hidden, **options))
    result = ck.fill(np.where(hidden, np.nan, ARCHIVE), **options)
    lower, upper = result.interval()
    inside = ((lower <= ARCHIVE) & (upper >= ARCHIVE))[::2].mean(axis=(0, 1))
    np.testing.assert_allclose(
        panels["Coverage by distance"].lines[0].get_xydata(),
        [[1, 100 * inside[1]], [2, 100 * inside[0]]],
    )
    model.save(tmp_path / "model.nc")
    before, after = (
        drawn(m.validation)["Error by distance"].lines[0]
        for m in (model, ck.load(tmp_path / "model.nc"))
    )
    np.testing.assert_array_equal(before.get_xydata(), after.get_xydata())
