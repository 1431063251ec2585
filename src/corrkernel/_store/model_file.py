"""Format 1 of the model file: a fitted model as labelled arrays, and back.

Large arrays are variables. The tuned numbers are JSON in the attribute ``parameters``, which
holds floats exactly. Every name is written out here, so that renaming a field in the code cannot
change the format.
"""

import json
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.grid import Grid
from corrkernel._base.arrays import Bools
from corrkernel._learn.held_out import Row
from corrkernel._prior.localised import Settings, Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._solve.autoregression import AutoregressivePredictor
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.fitted import Calibrated, Fitted, Timing
from corrkernel._solve.kalman import Dynamics
from corrkernel._solve.members import Members
from corrkernel._solve.patches import Reach
from corrkernel._solve.predictor import CorrelationPredictor, LocalisedPredictor, Predictor

_SETTINGS = ("offset", "levels", "tilts", "floors", "shares", "tapers", "stretch", "memory")
_CALIBRATION = ("weights", "limits", "widths")
_ROW = ("regime", "in_time", "cells", "rmse", "mae", "coverage", "baselines")
Limits = tuple[float, float]


def to_dataset(fitted: Fitted, grid: Grid, inside: Bools, limits: Limits) -> xr.Dataset:
    """The contents of a model's file."""
    spectrum, sites, timing = fitted.spectrum, fitted.sites, fitted.timing
    variables: dict[str, Any] = {
        "domain": ("cell", inside.astype(np.int8)),
        "mean": ("site", spectrum.mean),
        "eigenvalues": ("component", spectrum.eigenvalues),
        "components": (("site", "component"), spectrum.basis),
        "positions": (("site", "axis"), sites.positions),
        "extra_variance": ("site", sites.extra),
    }
    parameters: dict[str, Any] = {
        "signals": fitted.signals,
        "transform": fitted.transform,
        "bounds": limits,
        "axis_groups": sites.groups.tolist(),
        "variance": sites.variance,
        "alone": _describe(fitted.alone, variables),
        "validation": [dict(zip(_ROW, row, strict=True)) for row in fitted.validation],
    }
    if timing:
        parameters["time"] = {
            "step": timing.step,
            "helps": bool(timing.helps),
            "layered": _describe(timing.layered, variables),
            "autoregressive": timing.autoregressive and _describe(timing.autoregressive, variables),
        }
    if fitted.members:
        variables["member_fingerprints"] = "member", fitted.members.fingerprints
        variables["member_scores"] = ("member", "component"), fitted.members.scores
    labels = grid.to_dataset()
    return labels.assign(variables).assign_attrs(parameters=json.dumps(parameters))


def from_dataset(dataset: xr.Dataset) -> tuple[Fitted, Grid, Bools, Limits]:
    """The parts of the model that `to_dataset` stored."""
    parameters = json.loads(dataset.attrs["parameters"])
    spectrum = Spectrum(
        *(dataset[name].to_numpy() for name in ("mean", "eigenvalues", "components"))
    )
    sites = Sites(
        dataset["positions"].to_numpy(),
        np.array(parameters["axis_groups"]),
        parameters["variance"],
        dataset["extra_variance"].to_numpy(),
    )
    timing = members = None
    if time := parameters.get("time"):
        even = time["autoregressive"] and _rebuild(time["autoregressive"], sites, dataset)
        timing = Timing(
            time["step"], _rebuild(time["layered"], sites, dataset), even, time["helps"]
        )
    if "member_scores" in dataset:
        members = Members(
            dataset["member_fingerprints"].to_numpy(), dataset["member_scores"].to_numpy()
        )
    fitted = Fitted(
        spectrum,
        sites,
        _rebuild(parameters["alone"], sites, dataset),
        timing,
        members,
        parameters["transform"],
        parameters["signals"],
        [Row(*(row[name] for name in _ROW)) for row in parameters["validation"]],
    )
    lower, upper = parameters["bounds"]
    return fitted, Grid.from_dataset(dataset), dataset["domain"].to_numpy() == 1, (lower, upper)


def _describe(method: Calibrated, variables: dict[str, Any]) -> dict[str, Any]:
    """A method's small numbers. Its large arrays are added to `variables`."""
    predictor, calibration = method
    record: dict[str, Any] = {name: getattr(calibration, name).tolist() for name in _CALIBRATION}
    record |= {"unit": calibration.unit, "high_misfit": calibration.high_misfit}
    record = {"calibration": record}
    if isinstance(predictor, CorrelationPredictor):
        return record | {"kernel": "correlation", "d": predictor.d, "gamma": predictor.gamma}
    if isinstance(predictor, AutoregressivePredictor):
        variables["autoregression"] = ("site", "state"), predictor.dynamics.coefficients
        variables["innovation"] = ("site", "other_site"), predictor.dynamics.innovation
        return record | {"kernel": "autoregressive"}
    assert isinstance(predictor, LocalisedPredictor)
    settings = {name: getattr(predictor.settings, name).tolist() for name in _SETTINGS}
    return record | {"kernel": "localised", "window": predictor.reach.window, **settings}


def _rebuild(record: dict[str, Any], sites: Sites, dataset: xr.Dataset) -> Calibrated:
    predictor: Predictor
    if record["kernel"] == "correlation":
        predictor = CorrelationPredictor(record["d"], record["gamma"])
    elif record["kernel"] == "autoregressive":
        arrays = dataset["autoregression"].to_numpy(), dataset["innovation"].to_numpy()
        predictor = AutoregressivePredictor(Dynamics(*arrays))
    else:
        settings = Settings(**{name: np.array(record[name], float) for name in _SETTINGS})
        window = record["window"]
        reach = Reach.of_series(len(sites.positions), window) if window else Reach()
        predictor = LocalisedPredictor(sites, settings, reach)
    numbers = record["calibration"]
    weights, limits, widths = (np.array(numbers[name], float) for name in _CALIBRATION)
    calibration = Calibration(weights, limits, widths, numbers["unit"], numbers["high_misfit"])
    return Calibrated(predictor, calibration)
