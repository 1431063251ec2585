"""Transforms under which data are nearer to Gaussian. `Variable` applies them."""

import numpy as np

from corrkernel._base.arrays import Bools, Floats

CIRCULAR, INTERMITTENT = "circular", "intermittent"
# The formula of each. `forward` and `refusal` take any name, the others that of a formula.
BASES = {"none": "none", "log": "log", "sqrt": "sqrt", CIRCULAR: "none", INTERMITTENT: "sqrt"}


def outside(name: str, values: Floats) -> Bools:
    """The values that a transform cannot take."""
    return values <= 0 if name == "log" else values < (0 if name == "sqrt" else -np.inf)


def refusal(name: str, finding: str, least: float) -> ValueError:
    """The error for values `outside` a transform."""
    needed, other = (
        ("positive", "'sqrt' or 'none'") if name == "log" else ("non-negative", "'none'")
    )
    return ValueError(
        f"The {name} transform needs {needed} values, but {finding}, the least being "
        f"{least:g}. Mark them as missing, or fit with the transform {other}."
    )


def forward(name: str, values: Floats) -> Floats:
    """Transform `values`, refusing any outside the transform's domain."""
    if BASES[name] == "none":
        return values
    if count := (refused := outside(BASES[name], values)).sum():
        finding = f"{count:,} {'is' if count == 1 else 'are'} not"
        raise refusal(name, finding, values[refused].min())
    return np.log(values) if name == "log" else np.sqrt(values)


def inverse(name: str, values: Floats) -> Floats:
    """Back to the user's units."""
    if name == "none":
        return values
    return np.exp(np.minimum(values, 700)) if name == "log" else np.maximum(values, 0) ** 2


def noise_variance(name: str, values: Floats, noise: Floats) -> Floats:
    """The variance after the transform of `values` with standard deviation `noise`."""
    if name == "log":
        noise = np.log1p(noise / values)
    elif name == "sqrt":
        noise = np.sqrt(values + noise) - np.sqrt(values)
    return np.nan_to_num(noise**2)
