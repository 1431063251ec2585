"""The four jobs of the demo, each scored on a year that the model has not seen."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

import corrkernel as ck
from corrkernel._api.model import parts_of
from corrkernel._api.reconstruction import fill_of
from corrkernel._base.extras import require
from corrkernel._cli import sections
from corrkernel._cli.sections import amount
from corrkernel._io.atomic import atomic_output
from corrkernel._io.netcdf_library import write_dataset
from corrkernel._learn.baselines import baselines
from corrkernel._run.fields import output_fields
from corrkernel._run.output import Tally
from corrkernel._show import charts
from corrkernel._show.canvas import Scale
from corrkernel._show.canvases import canvas_of
from corrkernel._show.page import Section
from corrkernel._show.panels import png
from corrkernel._solve.task import Task
from corrkernel.methods import local_feature_analysis

INTRODUCTION = (
    "The data are real: monthly OSTIA sea surface temperatures of the equatorial Pacific (UK Met "
    "Office, Open Government Licence). The model learns from 42 months and is scored on the next "
    "12. The cloud is synthetic, and OSTIA is a smooth analysis, which flatters every method."
)
_CLOUD, _EPSILON, _SENSORS, _FEATURES = 0.6, 0.2, 12, 12


def sea_temperatures() -> tuple[xr.DataArray, xr.DataArray]:
    """The archive, and the year after it, in degrees Celsius."""
    require("iris_sample_data", "The demo", "demo")
    import iris_sample_data

    folder = Path(iris_sample_data.path)
    kelvin = xr.load_dataset(folder / "ostia_monthly.nc")["surface_temperature"]
    months = kelvin.sel(longitude=slice(130, 285)).reset_coords(drop=True) - 273.15
    months = months.drop_attrs().drop_encoding().rename("sst").assign_attrs(units="°C")
    return months[:-12], months[-12:]


def learn(archive: xr.DataArray, path: Path) -> ck.Model:
    """Fit the model, and save it."""
    model = ck.fit(archive)
    model.save(path)
    return model


def fill(model: ck.Model, truth: xr.DataArray, cloudy: Path, picture: Path) -> Section:
    """Hide part of each month, and rebuild it."""
    weather = gaussian_filter(np.random.default_rng(0).normal(size=truth.shape), (0, 3, 4))
    given = truth.where(weather > np.quantile(weather, _CLOUD))
    result = model.reconstruct(given)
    tally = Tally.of(output_fields(fill_of(result)))
    section = sections.of_fill(sections.filled_panels(result), tally, model)
    with atomic_output(cloudy) as data, atomic_output(picture) as image:
        write_dataset(given.to_dataset(), data)
        image.write_bytes(png(section.panels[:3]))

    fitted, _, inside, _ = parts_of(model)
    values = given.to_numpy().reshape(len(truth), -1)[:, inside].astype(float)
    gaps, cloud = np.isnan(values), np.asarray(result.filled)
    task, answers = Task(values, ~gaps, gaps, fill_of(result).layout.times), truth.to_numpy()[cloud]
    facts = {"RMSE under the cloud": amount(_rmse(np.asarray(result.mean)[cloud] - answers), model)}
    simple = baselines(
        fitted.folds.moments, fitted.sites.positions, fitted.sites.ranks.argsort(), task
    )
    for name, estimate in simple.items():
        best = min(map(_rmse, np.atleast_2d(estimate.T - answers)))
        facts[f"RMSE of {name}"] = amount(best, model)
    lower, upper = (np.asarray(limit)[cloud] for limit in result.interval(0.95))
    held = (lower <= answers) & (answers <= upper)
    facts["Truth inside the 95% intervals"] = f"{float(held.mean()):.1%}"
    title = f"1. Fill gaps: {_CLOUD:.0%} synthetic cloud"
    return replace(section, title=title, text=f"{INTRODUCTION} {section.text}", facts=facts)


def encode(model: ck.Model, truth: xr.DataArray) -> Section:
    """Store each month as a few kernels."""
    section = sections.of_code(model.encode(truth, _EPSILON), model)
    return replace(section, title=f"2. Encode within {amount(_EPSILON, model)}")


def place(model: ck.Model, truth: xr.DataArray) -> Section:
    """Choose sites for buoys, and rebuild each month from them alone."""
    plan = model.place(_SENSORS)
    buoys = np.isin(np.arange(truth[0].size), plan.indices).reshape(truth.shape[1:])
    rebuilt = model.reconstruct(np.where(buoys, truth, np.nan)).mean
    section = sections.of_placement(plan)
    facts = section.facts | {"Measured RMSE": amount(_rmse(rebuilt - truth), model)}
    return replace(section, title="3. Place sensors", facts=facts)


def extract(model: ck.Model) -> Section:
    """Turn the leading components into local features."""
    components = np.asarray(model.components)[:_FEATURES]
    found = local_feature_analysis(model.eigenvalues[:_FEATURES], components, _FEATURES)
    grid, inside = parts_of(model).grid, parts_of(model).inside
    filters, canvas = found.filters.reshape(_FEATURES, -1), canvas_of(grid, inside)
    panels = [
        charts.field(f"Local feature {n + 1}", canvas, f, Scale.of(f, "weight", "signed"), site)
        for n, (f, site) in enumerate(zip(filters[:2], found.sites[:, None], strict=False))
    ]
    facts = {"Features": str(_FEATURES)}
    for name, rows in ("feature", filters), ("principal component", components):
        # The participation ratio: n for a filter that is even on n sites.
        sites = 1 / np.nansum(rows.reshape(_FEATURES, -1) ** 4, axis=1)
        facts[f"Sites under a typical {name}"] = f"{np.median(sites):,.0f}"
    text = (
        "The features hold the same information as the leading principal components, but each "
        "looks at one region. They are inputs for a classifier or a regression."
    )
    return Section("4. Extract local features", text, facts, panels)


def _rmse(errors: object) -> float:
    return float(np.sqrt(np.nanmean(np.square(np.asarray(errors)))))
