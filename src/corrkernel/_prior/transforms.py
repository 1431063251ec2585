"""Transforms under which skewed, non-negative data are nearer to Gaussian."""

import numpy as np

from corrkernel._base.arrays import Floats

NAMES = ("none", "log", "sqrt")


def forward(name: str, values: Floats) -> Floats:
    """Transform `values`, refusing any outside the transform's domain."""
    if name == "none":
        return values
    outside = values <= 0 if name == "log" else values < 0
    if outside.any():
        needed, other = (
            ("positive", "'sqrt' or 'none'") if name == "log" else ("non-negative", "'none'")
        )
        raise ValueError(
            f"The {name} transform needs {needed} values, but {outside.sum():,} are not, the "
            f"least being {values[outside].min():g}. Mark them as missing, or fit with the "
            f"transform {other}."
        )
    return np.log(values) if name == "log" else np.sqrt(values)


def inverse(name: str, values: Floats) -> Floats:
    """Back to the user's units."""
    if name == "none":
        return values
    return np.exp(np.minimum(values, 700)) if name == "log" else np.maximum(values, 0) ** 2


def candidates(values: Floats) -> list[str]:
    """The transforms worth a trial: none but "none" unless the data are skewed to the right."""
    known = values[np.isfinite(values)]
    if known.min() < 0:
        return ["none"]
    centred = known[:: 1 + len(known) // 10**6] - known.mean()
    skewed = np.mean((centred / (centred.std() or 1)) ** 3) > 1
    # Far from zero both transforms are nearly linear.
    if not skewed or known.min() > known.mean() / 2:
        return ["none"]
    return ["none", "sqrt", "log"] if known.min() > 0 else ["none", "sqrt"]


def noise_variance(name: str, values: Floats, noise: Floats) -> Floats:
    """The variance after the transform of `values` with standard deviation `noise`."""
    if name == "log":
        noise = np.log1p(noise / values)
    elif name == "sqrt":
        noise = np.sqrt(values + noise) - np.sqrt(values)
    return np.nan_to_num(noise**2)
