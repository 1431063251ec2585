"""The reader of format 1 model files, which says what that format left to its release's code.

Format 2 stores all that format 1 did under the same names. The rest was fixed by the release that
wrote format 1, and is frozen here, so that such a model fills as it always did.
"""

import json
from typing import Any

import numpy as np
import xarray as xr

_FOLDS = 60  # interleaved groups in which members were left out
_FEATURES = 8  # of a calibration in format 2
_VARIABLE = {
    "name": "", "target": True, "centre": 0.0, "scale": 1.0, "least": -np.inf,
    "turn": 0.0, "bearing": 0.0, "dry": 0.0,
}  # fmt: skip
_LONE = {
    "tile": 128, "neighbours": 200, "exact": 1000,
    "window": 0, "steps": 0, "others": 0, "run": 1, "spare": 0, "rims": 0, "single": 2**13,
}  # fmt: skip


def upgraded(dataset: xr.Dataset) -> xr.Dataset:
    """The contents of a format 1 model file, as format 2 would hold them."""
    parameters, sites = json.loads(dataset.attrs["parameters"]), dataset.sizes["site"]
    added: dict[str, Any] = {"ranks": ("site", np.arange(sites))}
    if "member_scores" in dataset:
        members = dataset.sizes["member"]
        added["member_folds"] = "member", np.arange(members) % min(members, _FOLDS)
    parameters["variables"] = [_VARIABLE | {"transform": parameters["transform"]}]
    for score in parameters["validation"]:
        score |= {"variable": "", "by_distance": []}
    added["site_variables"] = "site", np.zeros(sites, np.intp)
    parameters["forecasts"], methods = [], [parameters["alone"]]
    if time := parameters.get("time"):
        time |= {"origin": 0.0, "parts": [], "corrected": None}  # only lags mattered
        methods.append(time["layered"])
        if time["autoregressive"]:  # on all the sites, as one tile
            methods.append(time["autoregressive"])
            time["autoregressive"] |= {"tiles": [sites], "nugget": 1e-6}
            added["tile_sites"] = "tile_site", np.arange(sites)
            added["tile_weights"] = "tile_site", np.ones(sites)
            added["tile_coefficients"] = "coefficient", dataset["autoregression"].to_numpy().ravel()
            added["tile_innovations"] = "innovation_entry", dataset["innovation"].to_numpy().ravel()
    for method in methods:
        method["calibration"] |= _calibration(method["calibration"])
        if method["kernel"] == "localised":
            method |= {"neighbourhood": _neighbourhood(sites, method["window"]), "periods": []}
            method["memory"] = [[*term, -np.inf] for term in method["memory"]]  # none drifts
    return dataset.assign(added).assign_attrs(parameters=json.dumps(parameters))


def _calibration(stored: dict[str, Any]) -> dict[str, Any]:
    """It was of one variable, knew only the first four features, and moved no centre."""
    *weights, constant = stored["weights"]
    later = [0.0] * (_FEATURES - len(weights))
    limits = [[*side, *later] for side in stored["limits"]]
    return {"weights": [[*weights, *later, constant]], "limits": [limits], "shifts": [[0.0] * 3]}


def _neighbourhood(sites: int, window: int) -> dict[str, int]:
    """How much of the data a patch took in."""
    if not window:
        return _LONE
    if sites > 1000:
        tile, neighbours, others, run = 256 if sites > 2**18 else 128, 140, max(20, 56 // window), 1
    else:
        run = min(6, max(1, window // 2))
        tile, neighbours, others = 48, max(64, 200 // run), 40
    sizes = {"tile": tile, "neighbours": neighbours, "others": others, "run": run}
    return _LONE | sizes | {"exact": 0, "window": window, "steps": 12}
