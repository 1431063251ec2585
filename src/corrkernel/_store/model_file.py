"""The model file: a fitted model as labelled arrays, and back. Format 2 is written.

Large arrays are variables. The tuned numbers are JSON in the attribute ``parameters``, which
holds floats exactly. Every stored name is written out here. Most are also the names of fields, so
a field that is renamed needs a table like `_KERNEL`.

Some stored numbers take their meaning from the code, and a change to any of these needs a new
format: the order of a `Band`'s fields, `KNOTS`, the correlations of `memory.py`, `NORMAL_WIDTHS`,
the features of a calibration, the columns that the trees of a correction see, the order of the
functions of a `Cycle` and a `Trend`, the `RULES` of summer time, the constants of `folding.py`,
the conditions and the functions of a response, and the hash of `members.fingerprints`.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.catalogue import Catalogue
from corrkernel._base.arrays import Bools
from corrkernel._io.container import VERSION, write_container
from corrkernel._prior.mean import Cycle, Mean, Part, Trend
from corrkernel._prior.moments import Moments
from corrkernel._prior.parameters import KernelParameters, Sites
from corrkernel._prior.spectrum import Spectrum
from corrkernel._prior.summer_time import SummerTime
from corrkernel._prior.variables import Variable, Variables
from corrkernel._solve.autoregression import AutoregressivePredictor, DynamicTile
from corrkernel._solve.blend import BlendedPredictor
from corrkernel._solve.calibration import Calibration
from corrkernel._solve.correction import CorrectedPredictor
from corrkernel._solve.drift import Drift
from corrkernel._solve.fitted import Band, Calibrated, Fitted, Forecast, GapScore, Timing
from corrkernel._solve.folding import FoldedPredictor
from corrkernel._solve.forest import NO_FOREST, Forest
from corrkernel._solve.kalman import Dynamics
from corrkernel._solve.members import Folds
from corrkernel._solve.patches import Neighbourhood
from corrkernel._solve.predictor import CorrelationPredictor, LocalisedPredictor, Predictor
from corrkernel._solve.response import Basis, Drivers, RespondingPredictor
from corrkernel._solve.surroundings import Surroundings
from corrkernel._store.format1.model import upgraded

# The stored name of each field of `KernelParameters`.
_KERNEL = {
    "offset": "constant", "levels": "levels", "tilts": "eigenvalue_weights", "floors": "floors",
    "shares": "shares", "tapers": "tapers", "stretch": "anisotropy", "memory": "memory",
}  # fmt: skip
_NEIGHBOURHOOD = (
    "tile",
    "neighbours",
    "exact",
    "window",
    "steps",
    "others",
    "run",
    "spare",
    "rims",
    "single",
)
_CALIBRATION = ("weights", "limits", "shifts", "widths")
_SCORE = (
    "regime",
    "in_time",
    "cells",
    "rmse",
    "mae",
    "coverage",
    "baselines",
    "variable",
    "by_distance",
)
_VARIABLE = (
    *("name", "target", "transform", "centre", "scale"),
    *("least", "most", "turn", "bearing", "dry"),
)
_FORECAST = ("variable", "cells", "rmse", "untried")
_CYCLE = ("name", "period", "harmonics", "weekend", "year", "span")
_SUMMER_TIME = ("rule", "origin", "step")
_FOLDING = ("period", "turns", "share")
# The axes of each array of a response.
_RESPONSE = {
    "sites": ("responding",), "group": ("responding",), "of_group": ("group", "driver"),
    "turns": ("driver",), "periods": ("phase",), "origin": ("group", "condition"),
    "scale": ("group", "condition"), "centres": ("group", "centre", "condition"),
    "weights": ("response_function", "responding"), "shares": ("responding",),
    "left": ("responding",),
}  # fmt: skip
_FOREST = ("features", "thresholds", "leaves")
_SURROUNDINGS = ("spread", "peers", "correlations", "weights", "companions")
Limits = tuple[tuple[float, float], ...]  # of each variable


def write_model(
    path: Path, fitted: Fitted, catalogue: Catalogue, inside: Bools, limits: Limits, **more: str
) -> None:
    """Write a model's file, whole or not at all, with `more` attributes."""
    arrays, parameters = record_of(fitted)
    dataset = catalogue.to_dataset().assign(domain=("cell", inside.astype(np.int8)), **arrays)
    text = json.dumps(parameters | {"bounds": limits})
    write_container(path, "model", dataset.assign_attrs(parameters=text, **more), version=2)


def model_of(dataset: xr.Dataset) -> tuple[Fitted, Catalogue, Bools, Limits]:
    """The parts of the model that a file of any format holds."""
    if dataset.attrs[VERSION] == 1:
        dataset = upgraded(dataset)
    parameters = json.loads(dataset.attrs["parameters"])
    arrays = {name: variable.to_numpy() for name, variable in dataset.variables.items()}
    fitted = fitted_of(arrays, parameters)
    limits = tuple(map(tuple, np.reshape(parameters["bounds"], (-1, 2)).tolist()))
    return fitted, Catalogue.from_dataset(dataset), arrays["domain"] == 1, limits


def record_of(fitted: Fitted) -> tuple[dict[str, Any], dict[str, Any]]:
    """What is stored of a model: (axes, values) by name, and the parameters."""
    folds, sites, timing = fitted.folds, fitted.sites, fitted.timing
    arrays: dict[str, Any] = {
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
        "variables": [_named(each, _VARIABLE) for each in fitted.variables.each],
        "axis_groups": sites.groups.tolist(),
        "variance": sites.variance,
        "alone": _describe(fitted.alone, arrays),
        "validation": [_named(score, _SCORE) for score in fitted.validation],
        "forecasts": [_named(each, _FORECAST) for each in fitted.forecasts],
    }
    if fitted.variables.bearings is not None:
        arrays["bearings"] = "site", fitted.variables.bearings
    if timing:
        parameters["time"] = {
            "step": timing.step,
            "origin": timing.origin,
            "helps": bool(timing.helps),
            "layered": _describe(timing.layered, arrays),
            "autoregressive": timing.even and _describe(timing.even, arrays),
            "corrected": timing.corrected and _describe(timing.corrected, arrays),
            "parts": _describe_cycles(timing.folds, fitted.spectrum, arrays),
        }
        if timing.drift:
            arrays["drift_times"] = "drift_time", timing.drift.times
            arrays["drift_shares"] = ("drift_time", "site"), timing.drift.shares
    if len(folds.fold):
        arrays["member_fingerprints"] = "member", fitted.fingerprints
        arrays["member_scores"] = ("member", "component"), folds.scores
        arrays["member_folds"] = "member", folds.fold
    return arrays, parameters


def fitted_of(arrays: dict[Any, Any], parameters: dict[str, Any]) -> Fitted:
    """The model with these stored values and parameters."""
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
        even = time["autoregressive"] and _rebuild(
            time["autoregressive"], sites, arrays, layered.predictor
        )
        gaussian, corrected = (even or layered).predictor, time["corrected"]
        corrected = corrected and _rebuild(corrected, sites, arrays, gaussian)
        seasonal = _rebuild_cycles(time["parts"], folds, arrays)
        drift = None
        if "drift_times" in arrays:
            drift = Drift(arrays["drift_times"], arrays["drift_shares"])
        timing = Timing(
            time["step"], time["origin"], seasonal, layered, even, corrected, time["helps"], drift
        )
    return Fitted(
        folds,
        arrays.get("member_fingerprints", np.empty(0, np.uint64)),
        sites,
        Variables(
            tuple(Variable(**each) for each in parameters["variables"]),
            sites.variables,
            arrays.get("bearings"),
        ),
        _rebuild(parameters["alone"], sites, arrays),
        timing,
        list(map(_score, parameters["validation"])),
        tuple(Forecast(**each) for each in parameters["forecasts"]),
    )


def _named(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _describe(method: Calibrated, arrays: dict[str, Any]) -> dict[str, Any]:
    """A method's small numbers. Its large arrays are added to `arrays`."""
    predictor, calibration = method.predictor, method.calibration
    record: dict[str, Any] = {name: getattr(calibration, name).tolist() for name in _CALIBRATION}
    record |= {"unit": calibration.unit, "high_misfit": calibration.high_misfit}
    record |= {"bend": calibration.bend}
    record = {"calibration": record}
    if isinstance(predictor, CorrelationPredictor):
        return record | {"kernel": "correlation", "d": predictor.d, "gamma": predictor.gamma}
    if isinstance(predictor, CorrectedPredictor):
        by_site = {name: getattr(predictor.around, name) for name in _SURROUNDINGS}
        for name, values in (by_site | {"traits": predictor.traits}).items():
            axes = ("site", f"correction_{name}_column")[: values.ndim]
            arrays[f"correction_{name}"] = axes, values
        for kind, forest in ("tree", predictor.forest), ("hardness", predictor.hardness):
            for name, values in zip(_FOREST, forest, strict=True) if len(forest.leaves) else ():
                arrays[f"{kind}_{name}"] = (kind, "leaf" if name == "leaves" else "node"), values
        around = {"periods": predictor.around.periods.tolist(), "reach": predictor.around.reach}
        return record | around | {"kernel": "corrected", "remote_trust": predictor.remote_trust}
    if isinstance(predictor, RespondingPredictor):
        parts = predictor.drivers._asdict() | predictor.basis._asdict() | vars(predictor)
        arrays |= {f"response_{name}": (axes, parts[name]) for name, axes in _RESPONSE.items()}
        plain = _describe(method._replace(predictor=predictor.gaussian), arrays)
        return plain | {"response": {"memory": predictor.drivers.memory}}
    if isinstance(predictor, FoldedPredictor):
        plain = _describe(method._replace(predictor=predictor.gaussian), arrays)
        return plain | {"folding": _named(predictor, _FOLDING)}
    if isinstance(predictor, BlendedPredictor):  # with the kernel in time
        plain = _describe(method._replace(predictor=predictor.gaussian), arrays)
        return plain | {"layered_share": predictor.share}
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
            "stormy_share": predictor.stormy_share,
        }
    assert isinstance(predictor, LocalisedPredictor)
    numbers = {key: getattr(predictor.parameters, name).tolist() for key, name in _KERNEL.items()}
    sizes = {name: int(getattr(predictor.neighbourhood, name)) for name in _NEIGHBOURHOOD}
    periods = predictor.parameters.periods
    return record | numbers | {"kernel": "localised", "neighbourhood": sizes, "periods": periods}


def _rebuild(
    record: dict[str, Any], sites: Sites, arrays: dict[Any, Any], earlier: Any = None
) -> Calibrated:
    """The method of a record, which may build on the predictor of an `earlier` one."""
    predictor: Predictor
    if record["kernel"] == "correlation":
        predictor = CorrelationPredictor(record["d"], record["gamma"])
    elif record["kernel"] == "corrected":
        by_site = {name: arrays[f"correction_{name}"] for name in _SURROUNDINGS}
        around = Surroundings(
            **by_site, periods=np.array(record["periods"], float), reach=record["reach"]
        )
        forests = _forest("tree", arrays), _forest("hardness", arrays)
        traits, trust = arrays["correction_traits"], record.get("remote_trust", 1.0)
        predictor = CorrectedPredictor(earlier, around, traits, *forests, trust, sites.extra)
    elif record["kernel"] == "autoregressive":
        predictor = AutoregressivePredictor(
            _tiles(np.array(record["tiles"]), arrays),
            record["nugget"],
            record.get("stormy_share", 1.0),
        )
        if share := record.get("layered_share"):
            predictor = BlendedPredictor(predictor, earlier, share)
    else:
        numbers = {name: np.array(record[key], float) for key, name in _KERNEL.items()}
        parameters = KernelParameters(**numbers, periods=tuple(record["periods"]))
        predictor = LocalisedPredictor(sites, parameters, Neighbourhood(**record["neighbourhood"]))
    if folding := record.get("folding"):
        predictor = FoldedPredictor(predictor, **folding)
    if response := record.get("response"):
        parts = response | {name: arrays[f"response_{name}"] for name in _RESPONSE}
        drivers = Drivers._make(parts[name] for name in Drivers._fields)
        basis = Basis._make(parts[name] for name in Basis._fields)
        learned = parts["weights"], parts["shares"], parts["left"]
        predictor = RespondingPredictor(predictor, drivers, basis, *learned)
    stored = record["calibration"]
    weights, limits, shifts, widths = (np.array(stored[name], float) for name in _CALIBRATION)
    bend = tuple(stored["bend"]) if stored.get("bend") else None
    calibration = Calibration(
        weights, limits, shifts, widths, stored["unit"], stored["high_misfit"], bend
    )
    return Calibrated(predictor, calibration)


def _forest(kind: str, arrays: dict[Any, Any]) -> Forest:
    if f"{kind}_leaves" not in arrays:
        return NO_FOREST
    return Forest(*(arrays[f"{kind}_{name}"] for name in _FOREST))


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
    return [_describe_part(part) for part in mean.parts]


def _describe_part(part: Part) -> dict[str, Any]:
    if isinstance(part, Trend):
        return {"span": part.span}
    return _named(part, _CYCLE) | {"summer": part.summer and _named(part.summer, _SUMMER_TIME)}


def _rebuild_part(record: dict[str, Any]) -> Part:
    if "period" not in record:
        return Trend(**record)
    summer = record.get("summer")
    return Cycle(**record)._replace(summer=SummerTime(**summer) if summer else None)


def _rebuild_cycles(records: list[Any], folds: Folds, arrays: dict[Any, Any]) -> Folds:
    if not records:
        return folds
    parts = tuple(map(_rebuild_part, records))
    basis = folds.moments.spectrum.basis
    mean = Mean(arrays["cycle_level"], parts, basis @ arrays["cycle_loadings"])
    spectrum = Spectrum(arrays["anomaly_eigenvalues"], basis @ arrays["anomaly_components"])
    return replace(folds, moments=Moments(mean, spectrum), scores=arrays["anomaly_scores"])


def _score(stored: dict[str, Any]) -> GapScore:
    return GapScore(**stored)._replace(by_distance=tuple(map(Band._make, stored["by_distance"])))
