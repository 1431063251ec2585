"""Encoding signals block by block, so that only their codes are held together, and decoding."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from corrkernel._archive.layout import Layout
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.checks import choice, number, whole
from corrkernel._base.limits import check_memory
from corrkernel._codes import live_model
from corrkernel._codes.budget import encode_within
from corrkernel._codes.encoder import Encoder
from corrkernel._run.parts import ModelParts
from corrkernel._run.signals import Signals
from corrkernel._sparse.pursuits import METHODS
from corrkernel._store.format1.codec import Codec, SignalCode
from corrkernel._store.format1.output import OutputRule
from corrkernel._store.format1.recipe import Recipe

_MOST_SCALES = 16
_BYTES_PER_CELL = 32  # the fit, the matrix of results and its labelled copy


@dataclass(frozen=True, eq=False)
class Encoded:
    """What a `Code` consists of."""

    method: str
    signals: list[SignalCode]
    layout: Layout
    inside: Bools
    recipe: Recipe
    output: OutputRule
    fingerprint: str  # of the model

    @property
    def n_support(self) -> Ints:
        return np.array([signal.terms for signal in self.signals], np.intp)

    def only(self, signal: int) -> "Encoded":
        """The code of one of the signals."""
        layout = self.layout.part(np.array([signal]))
        return replace(self, signals=[self.signals[signal]], layout=layout)

    def support(self) -> pd.DataFrame:
        """The table of `Code.support`."""
        layers, scales = self.recipe.layers, self.recipe.scales
        # Corrections count as one more layer.
        sites, kinds = [], []
        for code in self.signals:
            corrections = np.union1d(code.corrected, code.verbatim)
            sites += [code.atoms // layers, corrections]
            kinds += [code.atoms % layers, np.full(len(corrections), layers)]
        cells, layer = np.flatnonzero(self.inside)[np.concatenate(sites)], np.concatenate(kinds)
        first = {"signal": np.repeat(np.arange(len(self.signals)), self.n_support), "index": cells}
        last = pd.DataFrame({"kind": np.where(layer < layers, "kernel", "correction")})
        if scales:
            last["d"] = np.array([*scales, np.nan])[layer]
        places = self.layout.grid.describe(cells)
        taken = {name: f"{name}_" for name in (*first, *last)}
        return pd.concat([pd.DataFrame(first), places.rename(columns=taken), last], axis=1)


@dataclass(frozen=True, eq=False)
class EncodingPlan:
    """The checked arguments of `encode`. It can be pickled."""

    codec: Codec
    method: str
    epsilon: float | None
    max_support: int | None


def plan(
    model: ModelParts,
    layout: Layout,
    epsilon: Any = None,
    max_support: Any = None,
    method: Any = None,
    scales: Any = None,
) -> EncodingPlan:
    """Check the arguments of `encode`, for an input of this `layout`."""
    if (epsilon is None) == (max_support is None):
        raise ValueError(
            "Give either epsilon, the largest error allowed, or max_support, the most support "
            "points for each signal, and not both."
        )
    if epsilon is None:
        max_support = whole(max_support, "max_support", least=0)
    elif not 1e-300 < (epsilon := number(epsilon, "epsilon")) < 1e300:
        raise ValueError(f"epsilon is the largest error allowed. Make it positive, not {epsilon}.")
    powers = _scales(scales)
    default = "kmp" if len(powers) > 1 else "reweighted"
    method = choice(default if method is None else method, "method", tuple(METHODS))
    _check_method(method, int(model.inside.sum()), max(1, len(powers)))

    fitted, (lower, upper) = model.fitted, model.limits
    output = OutputRule(
        transform=fitted.transform,
        lower=float(lower if fitted.transform == "none" else max(lower, 0)),
        upper=float(upper),
        dtype=layout.dtype.name,
        # Writing such an image rounds its pixels, which must not add to the error.
        whole=str(layout.labels.attrs.get("depth")) in ("8-bit", "16-bit"),
    )
    recipe = live_model.recipe_for(fitted, powers, orthogonal=not METHODS[method].in_kernel_norm)
    codec = Codec(live_model.arrays_of(fitted, model.inside), recipe, output)
    return EncodingPlan(codec, method, epsilon, max_support)


def encode(model: ModelParts, plan: EncodingPlan, signals: Signals) -> Encoded:
    """Encode every block, and join their codes."""
    codes = list(chain.from_iterable(signals.map(partial(_encode_block, plan), "Encoding")))
    if all(code.gap_edges.tolist() == [0] for code in codes):
        raise ValueError("The input has no observed cell inside the model's domain.")
    rules = plan.codec.recipe, plan.codec.output
    return Encoded(plan.method, codes, signals.layout, model.inside, *rules, fingerprint(model))


def _encode_block(plan: EncodingPlan, values: Floats) -> list[SignalCode]:
    encoder = Encoder(plan.codec, plan.method, reuse=plan.epsilon is None)
    if plan.max_support is not None:
        return encode_within(encoder, values, plan.max_support, "Encoding")
    return encoder.encode(values, np.full(len(values), plan.epsilon), "Encoding")


def decode(model: ModelParts, code: Encoded) -> Any:
    """The labelled signals, once it is sure that `model` made their code."""
    if code.fingerprint != (own := fingerprint(model)):
        raise ValueError(
            f"This code was made with another model: {code.fingerprint[:12]}, not {own[:12]}. "
            "Decode it with the model that encoded it; `corrkernel info` shows the identity of "
            "each."
        )
    check_memory(len(code.signals) * model.grid.size * _BYTES_PER_CELL, "The decoded code")
    codec = Codec(live_model.arrays_of(model.fitted, model.inside), code.recipe, code.output)
    return code.layout.restore(codec.decode(code.signals, "Decoding"))


def fingerprint(model: ModelParts) -> str:
    """The identity by which a code knows its model."""
    return live_model.fingerprint(model.fitted, model.grid.shape, model.inside, model.limits)


def _scales(scales: Any) -> list[float]:
    if scales is None:
        return []
    listed = list(scales) if np.iterable(scales) and not isinstance(scales, str) else [scales]
    powers = list(dict.fromkeys(number(d, "Each of the scales") for d in listed))
    if not 0 < len(powers) <= _MOST_SCALES:
        raise ValueError(f"scales must list 1 to {_MOST_SCALES} powers d, such as [0, 0.5, 1].")
    return powers


def _check_method(name: str, sites: int, layers: int) -> None:
    method = METHODS[name]
    if layers > 1 and method.in_kernel_norm:
        others = ", ".join(repr(n) for n, other in METHODS.items() if not other.in_kernel_norm)
        raise ValueError(f"The method {name!r} takes one scale. For several, use one of {others}.")
    if sites * layers > method.most_atoms:
        raise ValueError(
            f"The method {name!r} takes at most {method.most_atoms:,} sites times scales, and "
            f"here are {sites:,} times {layers}. Use the default method with at most one scale, "
            "which has no limit."
        )
