"""Small synthetic files with the names and the layout of those that the recipes read."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import gaussian_filter


def _smooth(shape: tuple[int, ...], widths: tuple[float, ...], seed: int) -> np.ndarray:
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), widths)
    return field / field.std()


def land_temperature(path: Path) -> None:
    time = pd.date_range("2015-01-01", periods=24, freq="8D")
    shape, dims = (len(time), 7, 8), ("time", "ydim", "xdim")
    kelvin = 290 + np.arange(len(time))[:, None, None] / 2 + 2 * _smooth(shape, (1, 2, 2), 0)
    cloud = _smooth(shape, (0, 1, 1), 1)
    variables = {
        "LST_Day_1km": (dims, np.where(cloud > 1, np.nan, kelvin), {"units": "K"}),
        "QC_Day": (dims, np.where(cloud > 0.6, 65, 0).astype(np.uint8)),
    }
    coords = {"time": time, "ydim": -1e3 * np.arange(7), "xdim": 1e3 * np.arange(8)}
    xr.Dataset(variables, coords).to_netcdf(path)


def air_quality(path: Path) -> None:
    rng, dates = np.random.default_rng(2), pd.date_range("2018-01-01", periods=30)
    field, rows = 8 * np.exp(0.3 * _smooth((len(dates), 25, 80), (0.5, 20, 20), 3)), []
    for station, (i, j) in enumerate(rng.integers(0, [25, 80], (9, 2))):
        for day in range(0, len(dates), 3 if station < 2 else 1):
            reading = round(field[day, i, j] + 0.3 * rng.normal(), 1)
            rows.append(
                [f"{dates[day]:%m/%d/%Y}", 37000 + station, reading, 34 + i / 10, j / 10 - 84]
            )
    columns = "Date", "Site ID", "Daily Mean PM2.5 Concentration", "SITE_LATITUDE", "SITE_LONGITUDE"
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False)


def flux_tower(path: Path) -> None:
    time = pd.date_range("1998-06-05", periods=10 * 48, freq="30min")
    hour, rng = np.asarray(time.hour + time.minute / 60), np.random.default_rng(4)
    clouds, warmth, damp = _smooth((3, len(time)), (0, 10), 5)
    light = np.sin(np.pi * (hour - 5) / 14).clip(0) * (550 + 150 * clouds)
    air = 14 + light / 100 + 2 * warmth
    humidity = 90 - air + 5 * damp
    flux = 2 * 1.07**air - 28 * light / (light + 300) + 1.5 * rng.normal(size=len(time))
    flux[200:280] = flux[rng.random(len(time)) < 0.1] = -9999
    columns = {"Year": time.year, "DoY": time.day_of_year, "Hour": hour, "NEE": flux, "Rg": light}
    columns |= {"Tair": air, "Tsoil": 12 + warmth, "rH": humidity, "VPD": 20 - humidity / 5}
    header, *rows = pd.DataFrame(columns).round(2).to_csv(sep="\t", index=False).splitlines()
    units = "\t".join(["-", "-", "-", "umolm-2s-1", "Wm-2", "degC", "degC", "%", "hPa"])
    path.write_text("\n".join([header, units, *rows]), "utf-8")


def sea_temperature(path: Path) -> None:
    values = 15 + _smooth((90, 1, 5, 7), (0, 0, 2, 2), 6)
    values[..., -1, -1] = np.nan
    coords = {
        "time": pd.date_range("2000-01-01", periods=len(values), freq="MS"),
        "depth": [0.0],
        "latitude": 30.0 + 5 * np.arange(5),
        "longitude": 150.0 + 10 * np.arange(7),
    }
    xr.DataArray(values, coords, tuple(coords), "sst", {"units": "degree_C"}).to_netcdf(path)


STAND_INS = {
    "MOD11A2.006_aid0001.nc": land_temperature,
    "EPAair_PM25_NC2018_raw.csv": air_quality,
    "Example_DETha98.txt": flux_tower,
    "fig1.sst.nc": sea_temperature,
}
