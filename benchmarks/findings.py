"""From a fill to a finding: patterns, regional means, new places, and a user's own split."""

import importlib
import time
import warnings

import numpy as np
import pandas as pd
import xarray as xr
from _common import labelled, publish, start
from _station_peers import inverse_distance, ordinary_kriging
from scipy.ndimage import gaussian_filter

import corrkernel as ck

CLOUD = 0.4
DRAWS = 3  # of the clouds, since one draw has too few steps to tell 97% from 99%
REGIONS = ["all", "a quarter", "a strip"]
MODES = 3
FOLDS = 3
STEPS = 120  # the last ones of a longer field
SCORED_STEPS = 400  # of a station network, on which all methods are scored


def cpu(function, *args, **kwargs):
    began = time.process_time()
    return function(*args, **kwargs), time.process_time() - began


def arrays(data, name):
    stored = np.load(data / "arrays" / f"{name}.npz")
    coords = {key: stored[key] for key in ("time", "lat", "lon") if key in stored}
    if coords["time"].dtype.kind == "U":
        coords["time"] = coords["time"].astype("M8[s]")
    return labelled(stored["X"].astype(float), coords)


def cloudy(field, seed=0):
    """Smooth clouds over `CLOUD` of the sea, so that some steps lose far more than others."""
    noise = np.random.default_rng(seed).normal(size=field.shape)
    noise = gaussian_filter(noise, (0, 3, 3), mode="wrap")
    return field.where(noise > np.quantile(noise[np.isfinite(field)], CLOUD))


def reference_modes(field):
    """Scores and shares of variance by a plain weighted SVD."""
    weighted = (field - field.mean("time")) * np.sqrt(np.cos(np.radians(field.lat)))
    matrix = weighted.transpose("time", ...).to_numpy().reshape(len(field), -1)
    left, singular, _ = np.linalg.svd(matrix[:, np.isfinite(matrix[0])], full_matrices=False)
    return left[:, :MODES].T, singular[:MODES] ** 2 / np.sum(singular**2)


def compare_modes(result, truth):
    """The correlation of each score with the complete field's, and the worst miss of a share."""
    found, (scores, shares) = result.eofs(MODES), reference_modes(truth)
    alike = [abs(np.corrcoef(found["scores"][:, k], scores[k])[0, 1]) for k in range(MODES)]
    return alike, np.abs(found["explained_variance_ratio"].to_numpy() - shares).max()


def cover_means(result, truth):
    """For each region, the share of steps that three kinds of error bar cover, and the time."""
    west, south = truth.lon < truth.lon.median(), truth.lat < truth.lat.median()
    box = truth.lon.isin(truth.lon[len(truth.lon) // 2 :][:7]) & south
    regions = xr.concat([west | ~west | south, west & south, box], pd.Index(REGIONS, name="region"))
    average, seconds = cpu(result.average, regions)
    weights = regions * np.cos(np.radians(truth.lat)) * truth[0].notnull()
    weights = weights / weights.sum(["lat", "lon"])
    errors = abs(average["mean"] - (truth * weights).sum(["lat", "lon"]))
    independent = np.sqrt(((result.std * weights) ** 2).sum(["lat", "lon"]))
    averaged = (result.std * weights).sum(["lat", "lon"])
    bars = xr.concat([average["std"], independent, averaged], "kind")
    covered = (errors <= 1.96 * bars).where(average["std"] > 0).mean("time")
    return covered.transpose("region", "kind").to_numpy(), seconds


def fields(data):
    modes, means = [], []
    for name in "ersst_npacific", "ostia_sst", "um_a1b":
        truth = arrays(data, name)[-STEPS:]
        draws = []
        for seed in range(DRAWS):
            result, filling = cpu(ck.fill, cloudy(truth, seed))
            draws.append((*compare_modes(result, truth), *cover_means(result, truth), filling))
        alike, apart, covered, averaging, filling = map(np.array, zip(*draws, strict=True))
        modes.append([name, ", ".join(f"{r:.4f}" for r in alike.min(axis=0)), f"{apart.max():.4f}"])
        seconds = f"{averaging.mean():.0f}", f"{filling.mean():.0f}"
        for region, shares in zip(REGIONS, covered.swapaxes(0, 1), strict=True):
            ours, *others = (f"{share:.1%}" for share in shares.mean(axis=0))
            each = ", ".join(f"{share:.1%}" for share in shares[:, 0])
            means.append([name, region, ours, each, *others, *seconds])
            print(*means[-1], flush=True)
    publish(
        "eofs", ["Data", "Correlation of the three scores", "Largest difference in a share"], modes
    )
    header = ["Data", "Region", "`average`", "In each draw", "Errors taken as independent"]
    header += ["Mean of `std`", "CPU s, all three regions", "CPU s of the fill"]
    publish("average", header, means)


def networks(data):
    files = data / "files"
    heights = pd.read_csv(files / "colorado_stations.csv")["elev"].to_numpy()
    colorado = arrays(data, "colorado_tmax")[-120:]
    with warnings.catch_warnings(action="ignore"):  # about stations with two instruments
        carolina = ck.read(files / "EPAair_PM25_NC2018_raw.csv", "Daily Mean PM2.5 Concentration")
    return {
        "colorado_tmax, with heights": colorado.assign_coords(elevation=("station", heights)),
        "beijing_pm25": arrays(data, "beijing_pm25")[:1000],
        "North Carolina PM2.5": carolina,
        "US climate divisions, rain": ck.read(files / "climdiv_prcp.nc")
        .rename(instance="station")
        .T[1320:1440],
    }


def places(data):
    rows = []
    for name, network in networks(data).items():
        network = network.isel(station=network.notnull().any("time").to_numpy())
        steps = np.unique(np.linspace(0, len(network) - 1, SCORED_STEPS).astype(int))
        fold = np.random.default_rng(0).permutation(network.sizes["station"]) % FOLDS
        columns = [column for column in ("lat", "lon", "elevation") if column in network.coords]
        table = pd.DataFrame({column: network[column].to_numpy() for column in columns})
        truth = network.to_numpy()[steps]
        ours, lower, upper, simple, kriged = np.full((5, *truth.shape), np.nan)
        reported, seconds = [], 0.0
        for k in range(FOLDS):
            given, out = network.isel(station=fold != k), fold == k
            result, took = cpu(ck.fill, given, at=table[out])
            ours[:, out], lower[:, out], upper[:, out] = (
                field.to_numpy()[steps] for field in (result.mean, *result.interval(0.95))
            )
            arguments = truth[:, ~out], table[~out], table[out]
            simple[:, out], kriged[:, out] = (
                inverse_distance(*arguments),
                ordinary_kriging(*arguments),
            )
            reported.append(result.model.validation.rmse)
            seconds += took / FOLDS
        scored = np.isfinite(truth) & np.isfinite(simple)
        errors = [
            np.sqrt(np.mean((found - truth)[scored] ** 2)) for found in (ours, simple, kriged)
        ]
        covered = np.mean(((lower <= truth) & (truth <= upper))[scored])
        figures = [f"{error:.4g}" for error in (*errors, np.mean(reported))]
        rows.append([name, len(table), *figures, f"{covered:.1%}", f"{seconds:.0f}"])
        print(*rows[-1], flush=True)
    header = ["Data", "Stations", "corrkernel", "Inverse distance", "Ordinary kriging"]
    publish("new-places", [*header, "Its own forecast", "Coverage", "CPU s"], rows)


def own_split(data):
    truth = arrays(data, "ersst_npacific")[-60:]
    given = cloudy(truth)
    hidden = (given.isnull() & truth.notnull()).to_numpy()
    validation, result = ck.validate(truth, hide=hidden), ck.fill(given)
    errors, (lower, upper) = (result.mean - truth).to_numpy()[hidden], result.interval(0.95)
    covered = ((lower <= truth) & (truth <= upper)).to_numpy()[hidden]
    rows = [
        ["`validate`", validation.rmse, validation.mae, validation.coverage],
        ["By hand", np.sqrt(np.mean(errors**2)), np.abs(errors).mean(), covered.mean()],
    ]
    rows = [[name, *(f"{figure:.6f}" for figure in figures)] for name, *figures in rows]
    publish("own-split", ["", "RMSE", "MAE", "Coverage"], rows)


if __name__ == "__main__":
    _, parts = start(__doc__)
    for part in fields, places, own_split:
        if part.__name__ in parts or not parts:
            part(importlib.import_module("field_tasks").DATA)
