"""The fixtures of format 2: what each was made from, and what it is asked.

Run alone, this writes the files that `2/` lacks. Once released, none may be written again.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from fields import fields, hide
from regional_archive import labelled, regional_sizes

import corrkernel as ck

FOLDER = Path(__file__).parent / "2"
EPSILON = 0.2
CODES = {"sparse": {}, "scales": {"scales": [0.5, 1]}, "compact": {"method": "compact"}}


def _tower():
    """A flux that follows its driver nonlinearly, so that trees are kept."""
    rng, hours = np.random.default_rng(0), pd.date_range("2020-01-01", periods=3300, freq="h")
    driver = rng.normal(size=len(hours))
    flux = np.abs(driver) + np.sin(2 * np.pi * hours.hour / 24) + 0.3 * rng.normal(size=len(hours))
    table = pd.DataFrame({"flux": hide(flux.to_numpy(), 0.1), "driver": driver}, hours)
    return table, ck.fit(table, targets=["flux"], window=2, transform="none")


def _weather():
    """Three variables with their transforms."""
    latent = [fields(500, (3,), seed, memory=0.9) for seed in range(3)]
    each = {"rain": latent[0].clip(0) ** 2, "wind": 50 * latent[1] % 360, "dust": np.exp(latent[2])}
    times = {"time": pd.date_range("2020-01-01", periods=500)}
    data = xr.Dataset(
        {n: (("time", "station"), hide(v, 0.2, len(n) + ord(n[0]))) for n, v in each.items()}, times
    )
    transform = {"rain": "intermittent", "wind": "circular", "dust": "log"}
    return data, ck.fit(data, transform=transform, correction="none")


def _network():
    """A few stations, on which an autoregression is blended with the kernel in time."""
    times = {"time": pd.date_range("2020-01-01", periods=400)}
    data = xr.DataArray(hide(fields(400, (6,), memory=0.9), 0.25), times, ("time", "station"))
    return data, ck.fit(data, correction="none")


def _grid():
    data = labelled(hide(fields(20, (6, 8), memory=0.7), 0.2, clouds=True))
    return data, ck.fit(data)


def _image():
    data = xr.DataArray(hide(fields(1, (12, 14)), 0.2)[0], dims=("y", "x"))
    return data, ck.fit(data)


def _paper():
    data = fields(12, (9,))
    return hide(data, 0.3), ck.fit(data, kernel="correlation", d=0.5)


def _regions():
    data = labelled(hide(fields(18, (8, 20), memory=0.8), 0.3, clouds=True))
    with regional_sizes(80):
        return data, ck.fit(data, correction="none", rank=8)


def _traffic():
    """A trend, days and weekends that echo in the kernel, under a root, bounds and a mask."""
    hours = pd.date_range("2020-01-06", periods=24 * 35, freq="h")
    rush = np.sin(2 * np.pi * hours.hour / 24) * np.where(hours.day_of_week < 5, 2, -1)
    roots = 8 + np.c_[rush + np.linspace(0, 3, len(hours))] + 0.3 * fields(len(hours), (5,))
    data = xr.DataArray(hide(roots**2, 0.2), {"time": hours}, ("time", "station"))
    settings = {"transform": "sqrt", "bounds": (4, 170), "mask": np.arange(5) > 0, "window": 25}
    return data[:72], ck.fit(data, correction="none", **settings)


def _stations():
    """Travelling weather: an autoregression of several tiles, with trees on top of it."""
    latent = np.random.default_rng(0).normal(size=(450, 56))
    for step in range(1, len(latent)):
        latent[step] = 0.97 * np.roll(latent[step - 1], 1) + 0.25 * latent[step]
    times = {"time": pd.date_range("2020-01-01", periods=len(latent))}
    data = xr.DataArray(hide(latent.clip(-0.5), 0.3), times, ("time", "station"))
    return data[:30], ck.fit(data, transform="none", rank=8)


def _seasons():
    """Regions with a cycle and a transform, which know their members again."""
    wave = np.sin(2 * np.pi * np.arange(36) / 6)[:, None, None]
    data = labelled(hide(np.exp(0.2 * fields(36, (5, 12)) + wave), 0.3))
    with regional_sizes(30):
        return data, ck.fit(data, correction="none", rank=6, cycles=[6], transform="log")


def _sunshine():
    """A day that changes with the seasons, of which the archive has only some."""
    hours = pd.date_range("2020-01-01", periods=1700, freq="3h")
    strength = 2 - np.cos(2 * np.pi * hours.day_of_year / 365)
    day = (strength * np.sin(2 * np.pi * hours.hour / 24)).to_numpy()[:, None]
    data = xr.DataArray(
        hide(day + 0.3 * fields(1700, (2,)), 0.2), {"time": hours}, ("time", "site")
    )
    later = data[:40].assign_coords(time=hours[:40] + pd.Timedelta(days=250))
    return xr.concat([data[800:840], later], "time"), ck.fit(data, correction="none", window=4)


def _pixels():
    """More sites than one tile of a compact code holds, as whole numbers."""
    data = np.rint(120 + 15 * fields(4, (40, 56))).astype("u1")
    return hide(data[:1], 0.3), ck.fit(data, kernel="correlation")


def _holidays():
    """Days of a few kinds, whatever the calendar says, so that time is folded."""
    rng, hours = np.random.default_rng(0), pd.date_range("2020-03-02", periods=480, freq="2h")
    daily = 3 * np.sin(np.arange(12) * np.pi / 6)[:, None] * rng.uniform(1, 2, 12)
    days = daily + rng.normal(size=(4, 12, 12))[rng.integers(4, size=40)]
    values = days.reshape(-1, 12) + 0.3 * rng.normal(size=(480, 12))
    values[np.repeat(rng.random((40, 12)) < 0.2, 12, axis=0)] = np.nan
    data = xr.DataArray(values, {"time": hours}, ("time", "station"))
    return data[:144], ck.fit(data, correction="none")


def _commuters():
    """A rush hour that keeps summer time, in stamps of UTC."""
    hours = pd.date_range("2021-03-01", periods=1200, freq="h")
    local = hours.tz_localize("UTC").tz_convert("Europe/Paris").hour.to_numpy()
    values = 5 * np.exp(-((local[:, None] - 8) ** 2) / 2) + 0.3 * fields(len(hours), (2,))
    data = xr.DataArray(hide(values, 0.2), {"time": hours}, ("time", "site"))
    return data[620:700], ck.fit(data, correction="none", window=4)


def _wells():
    """Levels that wander apart, so that the bars widen where one has closed."""
    walks = np.random.default_rng(1).normal(size=(240, 4)).cumsum(axis=0)
    values = hide(fields(240, (4,)) + 0.15 * walks, 0.1)
    values[140:, 0] = np.nan
    data = xr.DataArray(values, {"time": pd.date_range("2020", periods=240)}, ("time", "well"))
    return data[120:], ck.fit(data, correction="none")


def _meadow():
    """A flux that follows the light nonlinearly and the wind's direction, so that it responds."""
    rng, hours = np.random.default_rng(0), pd.date_range("2020-01-01", periods=480, freq="h")
    light, wind = fields(480, (2,), memory=0.8).T
    flux = light**2 + np.cos(3 * wind) + 0.1 * rng.normal(size=480)
    each = {"flux": hide(flux, 0.2), "light": hide(light, 0.05, 1), "wind": np.rad2deg(3 * wind)}
    data = xr.Dataset({name: ("time", values) for name, values in each.items()}, {"time": hours})
    data["wind"] = (data["wind"] % 360).assign_attrs(standard_name="wind_from_direction")
    return data, ck.fit(data, targets=["flux"])


_KINDS = _tower, _weather, _network, _grid, _image, _paper, _regions, _holidays, _commuters
_KINDS += _traffic, _stations, _seasons, _sunshine, _pixels, _wells, _meadow
MAKERS = {f.__name__[1:]: f for f in _KINDS}


def stored_input(name):
    data = xr.load_dataset(FOLDER / f"{name}_input.nc")
    if name == "tower":
        return data.to_dataframe()
    if name in ("weather", "meadow"):
        return data
    return data["sst"].to_numpy() if name in ("paper", "pixels") else data["sst"]


def summary(model, given):
    """The mean, expectation, standard deviation and upper limit of a fill, as rows."""
    result = model.reconstruct(given)
    each = result.mean, result.expectation, result.std, result.interval(0.9)[1]
    return np.array([np.ravel(f.to_dataarray() if isinstance(f, xr.Dataset) else f) for f in each])


def _write(name):
    data, model = MAKERS[name]()
    model.save(FOLDER / f"{name}_model.nc")
    if isinstance(data, pd.DataFrame):
        data = data.iloc[:200].rename_axis("time").to_xarray()
    elif isinstance(data, xr.Dataset):
        data = data.isel(time=slice(100))
    else:
        data = xr.Dataset({"sst": xr.DataArray(data)})
    data.to_netcdf(FOLDER / f"{name}_input.nc")
    given, model = stored_input(name), ck.load(FOLDER / f"{name}_model.nc")
    expected = {"fill": summary(model, given)}
    for kind, options in CODES.items() if name == "grid" else ():
        code = model.encode(given[:3], EPSILON, **options)
        code.save(FOLDER / f"{kind}_code.nc")
        expected[kind] = model.decode(code)
    np.savez_compressed(FOLDER / f"{name}_expected.npz", **expected)


if __name__ == "__main__":
    for name in MAKERS:
        if not (FOLDER / f"{name}_model.nc").exists():
            _write(name)
