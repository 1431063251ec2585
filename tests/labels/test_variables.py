"""Several variables in one model: Datasets, and the columns of a table."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import corrkernel as ck
from corrkernel._cli import sections
from corrkernel._run import blocks

STEPS = 120
QUICK = {"correction": "none", "window": 1}


@pytest.fixture(scope="module")
def truth():
    """Two targets in very different units, which follow a driver that has no station axis."""
    rng = np.random.default_rng(0)
    sun = rng.normal(size=STEPS)
    local = sun[:, None] + 0.1 * rng.normal(size=(STEPS, 3))
    other = 5e4 + 2e3 * (local + 0.05 * rng.normal(size=local.shape))
    return xr.Dataset(
        {
            "heat": (("time", "station"), (10 + local).astype("f4"), {"units": "K"}),
            "pressure": (("station", "time"), other.T, {"units": "Pa"}),
            "sun": ("time", sun),
            "height": ("station", [1.0, 2.0, 3.0]),
            "remark": ("time", ["fine"] * STEPS),
        },
        {"time": pd.date_range("2020-01-01", periods=STEPS), "station": ["a", "b", "c"]},
        {"title": "weather"},
    )


@pytest.fixture(scope="module")
def given(truth):
    rng, given = np.random.default_rng(1), truth.copy(deep=True)
    for name in "heat", "pressure", "sun":
        given[name].values[rng.random(given[name].shape) < 0.1] = np.nan
    given["heat"][40:50] = given["pressure"][:, 40:50] = np.nan
    given["sun"][40:50] = truth["sun"][40:50]
    return given


@pytest.fixture(scope="module")
def result(given):
    bounds = {"heat": (9, None)}
    return ck.fill(given, targets=["heat", "pressure"], bounds=bounds, **QUICK)


def test_a_dataset_comes_back_with_its_targets_labels_and_types(result, given):
    for field in result.mean, result.std, *result.interval(0.9):
        assert list(field) == ["heat", "pressure"] and field.attrs == {"title": "weather"}
        for name in field:
            own, wanted = field[name], given[name]
            assert (own.dims, own.dtype, own.attrs) == (wanted.dims, wanted.dtype, wanted.attrs)
            assert np.isfinite(own).all()
    for name in result.mean:
        assert_array_equal(result.filled[name], given[name].isnull())
        assert_array_equal(result.mean[name].where(given[name].notnull()), given[name])
    assert result.sample(2)["pressure"].dims == ("sample", "station", "time")


def test_a_helper_without_the_station_axis_fills_an_outage(result, given, truth):
    outage = {"time": slice(40, 50)}
    error = abs(result.mean["pressure"] - truth["pressure"])[outage].mean()
    assert error < 0.4 * truth["pressure"].std()
    bare = result.model.reconstruct(given.drop_vars("sun")).mean
    assert abs(bare["pressure"] - truth["pressure"])[outage].mean() > 1.5 * error
    blank = result.model.reconstruct(given.assign(sun=given["sun"] * np.nan)).mean
    xr.testing.assert_identical(bare, blank)


def test_bounds_and_noise_belong_to_their_variable(result, given):
    assert result.mean["heat"].where(result.filled["heat"]).min() == 9
    noisy = result.model.reconstruct(given, noise={"pressure": 300.0})
    assert (noisy.std["pressure"].values[given["pressure"].notnull()] == 300).all()
    assert (noisy.std["heat"].values[given["heat"].notnull()] == 0).all()
    assert noisy.std["heat"].sum() > result.std["heat"].sum()


def test_variables_are_matched_by_name(result, given):
    shuffled = given[["sun", "pressure", "heat"]].transpose().isel(station=[2, 0, 1])
    found = result.model.reconstruct(shuffled).mean.sortby("station")
    assert_allclose(found["heat"].transpose("time", ...), result.mean["heat"], rtol=1e-6)
    assert result.model.reconstruct(given["heat"]).mean.name == "heat"
    assert result.model.reconstruct(given.isel(time=45)).mean["heat"].notnull().all()


def test_a_causal_fill_ignores_later_steps(result, given):
    whole = result.model.reconstruct(given, causal=True).mean.isel(time=slice(45))
    start = result.model.reconstruct(given.isel(time=slice(45)), causal=True).mean
    xr.testing.assert_allclose(whole, start, rtol=1e-3)


def test_the_models_fields_are_datasets(result, truth):
    model = result.model
    assert model.mean["sun"].dims == () and model.mask["heat"].all()
    assert_allclose(model.mean["pressure"], truth["pressure"].mean("time"), rtol=0.01)
    assert model.components["heat"].dims == ("component", "station")
    assert model.transform == {"heat": "none", "pressure": "none", "sun": "none"}
    across = model.kernel_at({"station": "a", "variable": "pressure"})["heat"].sel(station="b")
    assert_allclose(across, model.kernel_at("b")["pressure"].sel(station="a"))
    assert "'heat', 'pressure' with the help of 'sun'" in repr(model)


def test_a_model_of_several_variables_says_how_to_pass_a_file(result, given, tmp_path):
    given.to_netcdf(tmp_path / "weather.nc")
    with pytest.raises(ValueError, match=r"as a Dataset, from corrkernel\.read"):
        result.model.reconstruct(tmp_path / "weather.nc")


def test_validation_is_in_each_targets_units(result):
    validation = result.model.validation
    assert list(validation.rmse) == ["heat", "pressure"]
    assert 500 < validation.rmse["pressure"] / validation.rmse["heat"] < 8000
    assert validation.rmse["heat"] < validation.baselines["heat"]["mean"]
    assert validation.table.index.names == ["variable", "gaps"]
    text = str(validation)
    assert "each signal alone" in text and f"{validation.rmse['pressure']:.4g}" in text
    assert max(map(len, text.splitlines())) <= 100


def test_saved_and_pickled_models_fill_alike(result, given, tmp_path):
    result.model.save(tmp_path / "model.nc")
    for model in ck.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(result.model)):
        xr.testing.assert_allclose(model.reconstruct(given).mean, result.mean)
        xr.testing.assert_identical(model.mean, result.model.mean)
        assert str(model.validation) == str(result.model.validation)


def test_lazy_variables_give_the_same_fill(result, given, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 9 * 40)
    lazy = given.assign(heat=given["heat"].chunk(time=25), sun=given["sun"].chunk())
    found = ck.fill(lazy, targets=["heat", "pressure"], bounds={"heat": (9, None)}, **QUICK)
    assert found.mean["pressure"].chunksizes["time"] == (40, 40, 40)
    xr.testing.assert_allclose(found.mean.compute(), result.mean, rtol=1e-3)
    draws = found.sample(20).compute().isel(time=slice(40, 50), station=0)
    errors = draws - draws.mean("sample")
    assert abs(errors["heat"]).max() > 0 and np.isfinite(errors["pressure"]).all()


def test_pictures_and_the_report_show_the_first_target(result):
    matplotlib.use("agg")
    for figure in result.plot(), result.model.plot():
        assert any("heat (K)" in axes.get_xlabel() + axes.get_ylabel() for axes in figure.axes)
    assert "Held-out RMSE of heat" in sections.of_validation(result.model).facts
    assert sections.of_model(result.model).facts["Transform"] == "none"
    matplotlib.pyplot.close("all")


def test_jobs_for_one_variable_say_how_to_get_one(result, given):
    model = result.model
    for job in (
        lambda: model.encode(given, 0.1),
        lambda: model.place(1),
        lambda: model.assimilate({"index": [0], "value": [1.0]}),
        lambda: model.upsample([1.0], 3),
    ):
        with pytest.raises(ValueError, match=r"model of one variable.*fit\(data\['heat'\]\)"):
            job()


def test_every_variable_on_the_time_axis_is_a_target_by_default(given):
    data = given.assign(lost=given["heat"] * np.nan, flat=given["sun"] * 0 + 1)
    with pytest.warns(UserWarning, match="'lost' cannot be filled"):
        result = ck.fill(data, transform={"pressure": "log"}, **QUICK)
    assert list(result.mean) == ["heat", "pressure", "sun", "lost", "flat"]
    assert result.mean["sun"].dims == ("time",) and result.mean["sun"].notnull().all()
    assert_allclose(result.mean["flat"], 1, atol=0.05)
    assert result.model.transform["pressure"] == "log"


def test_a_dataset_of_one_variable_is_filled_like_the_variable(given):
    options = {"kernel": "correlation", "gamma": 0.1}
    found = ck.fill(given[["heat"]], **options)
    xr.testing.assert_identical(found.mean["heat"], ck.fill(given["heat"], **options).mean)
    assert found.model.transform == "none" and len(found.model.place(1)) == 1


def test_the_columns_of_a_table_with_targets_are_variables(given, truth):
    table = given.sel(station="a", drop=True).drop_vars("height").to_dataframe()
    result = ck.fill(table, targets=["pressure", "heat"], **QUICK)
    assert result.mean.index.equals(table.index)
    assert result.mean.dtypes.to_dict() == {"pressure": "f8", "heat": "f4"}
    assert abs(result.mean["heat"] - truth["heat"][:, 0].values)[40:50].mean() < 0.4
    assert result.sample(2).shape == (2 * STEPS, 2)
    assert_allclose(result.model.mean["heat"], 10, atol=0.3)
    dated = result.model.reconstruct(table.reset_index()[["sun", "heat", "time", "pressure"]])
    assert_allclose(dated.mean, result.mean)
    noisy = result.model.reconstruct(table, noise=pd.Series({"heat": 0.5}))
    assert (noisy.std["heat"][table["heat"].notna()] == 0.5).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": ["cold"]}, "no variable 'cold'.*'heat'"),
        ({"targets": []}, "targets is empty"),
        ({"targets": ["heat", "height"]}, "'height'.*cannot be filled together"),
        ({"targets": ["remark"]}, "'remark'"),
        ({"transform": {"cold": "log"}}, "transform names 'cold'"),
        ({"bounds": {"heat": (2, 1)}}, "lower < upper"),
        ({"noise": {"cold": 1}}, "noise names 'cold'"),
        ({"correction": "trees"}, "correction must be"),
    ],
)
def test_bad_arguments_are_refused_before_learning(given, arguments, message):
    with pytest.raises(ValueError, match=message):
        ck.fill(given, **arguments)


def test_input_that_does_not_suit_the_model_is_refused(result, given):
    with pytest.raises(ValueError, match="fills 'heat', 'pressure', but the input has 'sun'"):
        result.model.reconstruct(given[["sun"]])
    with pytest.raises(ValueError, match="units of the variable 'pressure'"):
        result.model.reconstruct(given.assign(pressure=given["pressure"].assign_attrs(units="hPa")))
    with pytest.raises(ValueError, match="Dataset or columns"):
        ck.fit(np.ones((5, 3)), targets=["heat"])
