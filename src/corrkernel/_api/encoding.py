"""`Model.encode` and `Model.decode`, and their parts for work that comes in blocks.

A stream calls `plan_encoding` once, `encode_block` on each block of signals and `join_blocks` on
the results; and to go back, `codec_of` once and `decode_range` for each block.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from corrkernel._api.code import Code
from corrkernel._archive.layout import Layout
from corrkernel._archive.stack import stack_signals
from corrkernel._base.arrays import Floats
from corrkernel._base.checks import choice, number, whole
from corrkernel._base.limits import check_memory
from corrkernel._codes import live_model
from corrkernel._codes.budget import encode_within
from corrkernel._codes.encoder import Encoder
from corrkernel._run.signals import is_lazy
from corrkernel._sparse.pursuits import METHODS
from corrkernel._store.format1.codec import Codec, SignalCode
from corrkernel._store.format1.output import OutputRule

if TYPE_CHECKING:
    from corrkernel._api.model import Model

_MOST_SCALES = 16
_BYTES_PER_CELL = 32  # the fit, the matrix of results and its labelled copy


def encode(
    self: "Model",
    signals: Any,
    epsilon: float | None = None,
    *,
    max_support: int | None = None,
    method: str | None = None,
    scales: float | Sequence[float] | None = None,
    dim: str | int | None = None,
) -> Code:
    """Write each signal as a few kernels, within a guaranteed maximum error.

    Parameters
    ----------
    signals : array, DataArray or DataFrame
        One signal or many. NaN means missing. Labelled input is matched to the model by label.
    epsilon : float
        The largest error allowed in any observed cell, in the data's units. It holds for any
        signal, after saving, loading and decoding.
    max_support : int
        Instead of `epsilon`: the most support points for each signal. The code's ``error`` tells
        what they reached.
    method : {"reweighted", "svr", "bpdn", "kmp", "omp", "lp"}, optional
        "svr" is support vector regression, which is basis pursuit in the kernel's norm (eq.
        21-24). "reweighted", the default, repeats it to shed weak points. The others are basis
        pursuit de-noising in L2 (eq. 25), and kernel and orthogonal matching pursuit, each for up
        to 16,384 sites times scales; and the linear programming machine, for up to 1,200.
    scales : float or sequence of float, optional
        Use the paper's R_d for these powers d instead of the model's kernel. With several, the
        default method is "kmp", and the first two do not apply.
    dim : str or int, optional
        As in `fit`.
    """
    if is_lazy(signals):
        from corrkernel._api.lazy_encoding import encode_lazily  # it builds on this module

        return encode_lazily(self, signals, dim, epsilon, max_support, method, scales)
    stack = stack_signals(signals, self._grid, dim)
    plan = plan_encoding(self, stack.layout, epsilon, max_support, method, scales)
    return join_blocks(self, plan, stack.layout, [encode_block(plan, stack.values, "Encoding")])


def decode(self: "Model", code: Code) -> Any:
    """The signals of a `code` that this model made, of their kind and with their labels.

    Cells that were missing are missing again; `reconstruct` fills them.
    """
    codec = codec_of(self, code)
    check_memory(len(code) * self._grid.size * _BYTES_PER_CELL, "The decoded code")
    return code._layout.restore(decode_range(codec, code, 0, len(code), "Decoding"))


@dataclass(frozen=True, eq=False)
class Plan:
    """The checked arguments of `encode`. It can be pickled."""

    codec: Codec
    method: str
    epsilon: float | None
    max_support: int | None


def plan_encoding(
    model: "Model",
    layout: Layout,
    epsilon: Any = None,
    max_support: Any = None,
    method: Any = None,
    scales: Any = None,
) -> Plan:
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
    _check_method(method, int(model._inside.sum()), max(1, len(powers)))

    fitted, (lower, upper) = model._fitted, model._limits
    output = OutputRule(
        transform=fitted.transform,
        lower=float(lower if fitted.transform == "none" else max(lower, 0)),
        upper=float(upper),
        dtype=layout.dtype.name,
        # Writing such an image rounds its pixels, which must not add to the error.
        whole=str(layout.labels.attrs.get("depth")) in ("8-bit", "16-bit"),
    )
    recipe = live_model.recipe_for(fitted, powers, orthogonal=not METHODS[method].in_kernel_norm)
    codec = Codec(live_model.arrays_of(fitted, model._inside), recipe, output)
    return Plan(codec, method, epsilon, max_support)


def encode_block(plan: Plan, values: Floats, label: str = "") -> list[SignalCode]:
    """The codes of a float64 matrix (signals, cells of the model's grid), with NaN for gaps."""
    encoder = Encoder(plan.codec, plan.method, reuse=plan.epsilon is None)
    if plan.max_support is not None:
        return encode_within(encoder, values, plan.max_support, label)
    return encoder.encode(values, np.full(len(values), plan.epsilon), label)


def join_blocks(
    model: "Model", plan: Plan, layout: Layout, blocks: Iterable[list[SignalCode]]
) -> Code:
    """One code from those of the blocks, in order. `layout` is that of the whole input."""
    signals, codec = list(chain.from_iterable(blocks)), plan.codec
    if all(signal.gap_edges.tolist() == [0] for signal in signals):
        raise ValueError("The input has no observed cell inside the model's domain.")
    parts = codec.arrays.inside, codec.recipe, codec.output
    return Code(plan.method, signals, layout, *parts, fingerprint(model), model)


def codec_of(model: "Model", code: Code) -> Codec:
    """What decodes `code`, once it is sure that `model` made it. It can be pickled."""
    if not isinstance(code, Code):
        raise ValueError(
            f"decode needs a Code, not {type(code).__name__}. Read a file with `load_code`."
        )
    if code._model != (own := fingerprint(model)):
        raise ValueError(
            f"This code was made with another model: {code._model[:12]}, not {own[:12]}. Decode "
            "it with the model that encoded it; `corrkernel info` shows the identity of each."
        )
    return Codec(live_model.arrays_of(model._fitted, model._inside), code._recipe, code._output)


def decode_range(codec: Codec, code: Code, start: int, stop: int, label: str = "") -> Floats:
    """Some of the signals, as a matrix (signals, cells of the model's grid)."""
    return codec.decode(code._signals[start:stop], label)


def fingerprint(model: "Model") -> str:
    """The identity by which a code knows its model."""
    return live_model.fingerprint(model._fitted, model._grid.shape, model._inside, model._limits)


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
