"""The model file: a fitted model as labelled arrays, and back. Format 2 is written.

Large arrays are variables. The tuned numbers are JSON in the attribute ``parameters``, which
holds floats exactly. Every name is written out here, so that renaming a field in the code cannot
change the format.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from corrkernel._archive.catalogue import Catalogue
from corrkernel._base.arrays import Bools
from corrkernel._io.container import VERSION, read_container, write_container
from corrkernel._prior.mean import Cycle, Mean, Trend
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters, Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.variables import Variable, Variables
from corrkernel._solve.autoregression import AutoregressivePredictor, DynamicTile
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.correction import CorrectedPredictor
from corrkernel._solve.fitted import Calibrated, Fitted, GapScore, Timing
from corrkernel._solve.forest import Forest
from corrkernel._solve.kalman import Dynamics
from corrkernel._solve.members import Folds
from corrkernel._solve.patches import Neighbourhood
from corrkernel._solve.predictor import CorrelationPredictor, LocalisedPredictor, Predictor
from corrkernel._solve.surroundings import Surroundings
from corrkernel._store.format1.model import upgraded

# The stored name of each field of `KernelParameters`.
_KERNEL = {
    "offset": "constant", "levels": "levels", "tilts": "eigenvalue_weights", "floors": "floors",
    "shares": "shares", "tapers": "tapers", "stretch": "anisotropy", "memory": "memory",
}  # fmt: skip
_NEIGHBOURHOOD = ("tile", "neighbours", "exact", "window", "steps", "others", "run", "spare")
_CALIBRATION = ("weights", "limits", "widths")
_SCORE = ("regime", "in_time", "cells", "rmse", "mae", "coverage", "baselines", "variable")
_VARIABLE = ("name", "target", "transform", "centre", "scale")
_SURROUNDINGS = ("spread", "peers", "correlations", "weights", "companions")
Limits = tuple[tuple[float, float], ...]  # of each variable


def write_model(
    path: Path, fitted: Fitted, catalogue: Catalogue, inside: Bools, limits: Limits
) -> None:
    """Write a model's file, whole or not at all."""
    folds, sites, timing = fitted.folds, fitted.sites, fitted.timing
    arrays: dict[str, Any] = {
        "domain": ("cell", inside.astype(np.int8)),
        "mean": ("site", fitted.mean.level),
        "eigenvalues": ("component", fitted.spectrum.eigenvalues),
        "components": (("site", "component"), fitted.spectrum.basis),
        "positions": (("site", "axis"), sites.positions),
        "extra_variance": ("site", sites.extra),
        "site_variables": ("site", sites.variables.astype(np.int16)),
        "ranks": ("site", sites.ranks.astype(np.int32)),
    }
    parameters: dict[str, Any] = {
        "signals": fitted.signals,
        "variables": [dict(zip(_VARIABLE, each, strict=True)) for each in fitted.variables.each],
        "bounds": limits,
        "axis_groups": sites.groups.tolist(),
        "variance": sites.variance,
        "alone": _describe(fitted.alone, arrays),
        "validation": [dict(zip(_SCORE, score, strict=True)) for score in fitted.validation],
    }
    if timing:
        parameters["time"] = {
            "step": timing.step,
            "origin": timing.origin,
            "helps": bool(timing.helps),
            "layered": _describe(timing.layered, arrays),
            "autoregressive": timing.autoregressive and _describe(timing.autoregressive, arrays),
            "corrected": timing.corrected and _describe(timing.corrected, arrays),
            "parts": _describe_cycles(timing.folds, fitted.spectrum, arrays),
        }
    if len(folds.fold):
        arrays["member_fingerprints"] = "member", fitted.fingerprints
        arrays["member_scores"] = ("member", "component"), folds.scores
        arrays["member_folds"] = "member", folds.fold
    dataset = catalogue.to_dataset().assign(arrays).assign_attrs(parameters=json.dumps(parameters))
    write_container(path, "model", dataset, version=2)


def read_model(path: Path) -> tuple[Fitted, Catalogue, Bools, Limits]:
    """The parts of the model in a file of any format."""
    dataset = read_container(path, "model")
    if dataset.attrs[VERSION] == 1:
        dataset = upgraded(dataset)
    parameters = json.loads(dataset.attrs["parameters"])
    arrays = {name: variable.to_numpy() for name, variable in dataset.variables.items()}
    spectrum = Spectrum(arrays["eigenvalues"], arrays["components"])
    folds = Folds(
        Moments(Mean(arrays["mean"]), spectrum),
        parameters["signals"],
        arrays.get("member_scores", np.empty((0, spectrum.rank))),
        arrays.get("member_folds", np.empty(0, np.intp)),
    )
    sites = Sites(
        arrays["positions"],
        np.array(parameters["axis_groups"]),
        parameters["variance"],
        arrays["extra_variance"],
        arrays["ranks"],
        arrays["site_variables"].astype(np.intp),
    )
    timing = None
    if time := parameters.get("time"):
        layered = _rebuild(time["layered"], sites, arrays)
        even = time["autoregressive"] and _rebuild(time["autoregressive"], sites, arrays)
        gaussian, corrected = (even or layered).predictor, time.get("corrected")
        corrected = corrected and _rebuild(corrected, sites, arrays, gaussian)
        seasonal = _rebuild_cycles(time.get("parts"), folds, arrays)
        timing = Timing(
            time["step"], time["origin"], seasonal, layered, even, corrected, time["helps"]
        )
    fitted = Fitted(
        folds,
        arrays.get("member_fingerprints", np.empty(0, np.uint64)),
        sites,
        Variables(tuple(Variable(**each) for each in parameters["variables"]), sites.variables),
        _rebuild(parameters["alone"], sites, arrays),
        timing,
        [GapScore(*(score.get(name, "") for name in _SCORE)) for score in parameters["validation"]],
    )
    limits = tuple(map(tuple, np.reshape(parameters["bounds"], (-1, 2)).tolist()))
    return fitted, Catalogue.from_dataset(dataset), arrays["domain"] == 1, limits


def _describe(method: Calibrated, arrays: dict[str, Any]) -> dict[str, Any]:
    """A method's small numbers. Its large arrays are added to `arrays`."""
    predictor, calibration = method.predictor, method.calibration
    record: dict[str, Any] = {name: getattr(calibration, name).tolist() for name in _CALIBRATION}
    record |= {"unit": calibration.unit, "high_misfit": calibration.high_misfit}
    record = {"calibration": record}
    if isinstance(predictor, CorrelationPredictor):
        return record | {"kernel": "correlation", "d": predictor.d, "gamma": predictor.gamma}
    if isinstance(predictor, CorrectedPredictor):
        by_site = {name: getattr(predictor.around, name) for name in _SURROUNDINGS}
        for name, values in (by_site | {"traits": predictor.traits}).items():
            axes = ("site", f"correction_{name}_column")[: values.ndim]
            arrays[f"correction_{name}"] = axes, values
        for name, values in zip(
            ("features", "thresholds", "leaves"), predictor.forest, strict=True
        ):
            arrays[f"tree_{name}"] = ("tree", "leaf" if name == "leaves" else "node"), values
        around = {"periods": predictor.around.periods.tolist(), "reach": predictor.around.reach}
        return record | around | {"kernel": "corrected"}
    if isinstance(predictor, AutoregressivePredictor):
        sites, weights, dynamics = zip(*predictor.tiles, strict=True)
        coefficients = [tile.coefficients.ravel() for tile in dynamics]
        innovations = [tile.innovation.ravel() for tile in dynamics]
        arrays["tile_sites"] = "tile_site", np.concatenate(sites)
        arrays["tile_weights"] = "tile_site", np.concatenate(weights)
        arrays["tile_coefficients"] = "coefficient", np.concatenate(coefficients)
        arrays["tile_innovations"] = "innovation_entry", np.concatenate(innovations)
        return record | {
            "kernel": "autoregressive",
            "tiles": [len(tile) for tile in sites],
            "nugget": predictor.nugget,
        }
    assert isinstance(predictor, LocalisedPredictor)
    numbers = {key: getattr(predictor.parameters, name).tolist() for key, name in _KERNEL.items()}
    sizes = {name: int(getattr(predictor.neighbourhood, name)) for name in _NEIGHBOURHOOD}
    periods = predictor.parameters.periods
    return record | numbers | {"kernel": "localised", "neighbourhood": sizes, "periods": periods}


def _rebuild(
    record: dict[str, Any], sites: Sites, arrays: dict[Any, Any], gaussian: Any = None
) -> Calibrated:
    predictor: Predictor
    if record["kernel"] == "correlation":
        predictor = CorrelationPredictor(record["d"], record["gamma"])
    elif record["kernel"] == "corrected":
        by_site = {name: arrays[f"correction_{name}"] for name in _SURROUNDINGS}
        around = Surroundings(
            **by_site, periods=np.array(record["periods"], float), reach=record["reach"]
        )
        forest = Forest(arrays["tree_features"], arrays["tree_thresholds"], arrays["tree_leaves"])
        predictor = CorrectedPredictor(gaussian, around, arrays["correction_traits"], forest)
    elif record["kernel"] == "autoregressive":
        predictor = AutoregressivePredictor(
            _tiles(np.array(record["tiles"]), arrays), record["nugget"]
        )
    else:
        numbers = {name: np.array(record[key], float) for key, name in _KERNEL.items()}
        parameters = KernelParameters(**numbers, periods=tuple(record["periods"]))
        predictor = LocalisedPredictor(sites, parameters, Neighbourhood(**record["neighbourhood"]))
    stored = record["calibration"]
    weights, limits, widths = (np.array(stored[name], float) for name in _CALIBRATION)
    calibration = Calibration(weights, limits, widths, stored["unit"], stored["high_misfit"])
    return Calibrated(predictor, calibration)


def _tiles(sizes: Any, arrays: dict[Any, Any]) -> tuple[DynamicTile, ...]:
    """The tiles of an autoregression, whose arrays are stored end to end."""
    order = len(arrays["tile_coefficients"]) // len(arrays["tile_innovations"])
    lengths = {
        "sites": sizes,
        "weights": sizes,
        "coefficients": order * sizes**2,
        "innovations": sizes**2,
    }
    parts = (
        np.split(arrays[f"tile_{name}"], np.cumsum(each)[:-1]) for name, each in lengths.items()
    )
    return tuple(
        DynamicTile(sites, weights, Dynamics(*(m.reshape(len(sites), -1) for m in matrices)))
        for sites, weights, *matrices in zip(*parts, strict=True)
    )


def _describe_cycles(seasonal: Folds, spectrum: Spectrum, arrays: dict[str, Any]) -> list[Any]:
    """The parts of the mean. Its arrays lie in the span of `spectrum`, and are stored in that."""
    mean, own, basis = seasonal.moments.mean, seasonal.moments.spectrum, spectrum.basis
    if mean.parts:
        arrays["cycle_level"] = "site", mean.level
        arrays["cycle_loadings"] = ("component", "function"), basis.T @ mean.loadings
        arrays["anomaly_eigenvalues"] = "anomaly", own.eigenvalues
        arrays["anomaly_components"] = ("component", "anomaly"), basis.T @ own.basis
        arrays["anomaly_scores"] = ("anomaly_member", "anomaly"), seasonal.scores
    return [
        {"span": part.span}
        if isinstance(part, Trend)
        else dict(zip(("name", "period", "harmonics", "weekend"), part, strict=True))
        for part in mean.parts
    ]


def _rebuild_cycles(records: list[Any] | None, folds: Folds, arrays: dict[Any, Any]) -> Folds:
    if not records:
        return folds
    parts = tuple(Trend(**record) if "span" in record else Cycle(**record) for record in records)
    basis = folds.moments.spectrum.basis
    mean = Mean(arrays["cycle_level"], parts, basis @ arrays["cycle_loadings"])
    spectrum = Spectrum(arrays["anomaly_eigenvalues"], basis @ arrays["anomaly_components"])
    return replace(folds, moments=Moments(mean, spectrum), scores=arrays["anomaly_scores"])
