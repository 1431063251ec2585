"""Encoding signals block by block, so that only their codes are held together."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from corrkernel._archive.layout import Layout
from corrkernel._base.arrays import Floats
from corrkernel._base.checks import choice, number, whole
from corrkernel._codes.budget import encode_within
from corrkernel._codes.compact import encode_compactly
from corrkernel._codes.encoder import Encoder
from corrkernel._run.blocks import map_chunks
from corrkernel._run.coder import Coder
from corrkernel._run.fill import NOTHING_OBSERVED
from corrkernel._run.signals import Signals
from corrkernel._sparse.pursuits import METHODS
from corrkernel._store.code_file import (
    COMPACT,
    ERROR_PARTS,
    CompactSignals,
    Encoded,
    SparseSignals,
    short_epsilon,
)
from corrkernel._store.format1.codec import Codec, SignalCode
from corrkernel._store.format2.codec import CompactCodec, join_streams

_MOST_SCALES = 16


@dataclass(frozen=True, eq=False)
class EncodingPlan:
    """The checked arguments of `encode`. It can be pickled."""

    codec: Codec | CompactCodec
    method: str
    epsilon: float | None
    max_support: int | None


def plan(
    coder: Coder,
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
    method = choice(default if method is None else method, "method", (*METHODS, COMPACT))
    # Writing such an image rounds its pixels, which must not add to the error.
    pixels = str(layout.labels.attrs.get("depth")) in ("8-bit", "16-bit")
    output = coder.output(layout.dtype.name, whole=pixels)
    if method != COMPACT:
        _check_method(method, len(coder.arrays.mean), max(1, len(powers)))
        codec = Codec(coder.arrays, coder.recipe(method, powers), output)
        return EncodingPlan(codec, method, epsilon, max_support)
    if epsilon is None or powers:
        raise ValueError(
            "The method 'compact' takes epsilon alone. Leave out max_support and scales, or use "
            "another method."
        )
    compact = coder.compact_codec(coder.recipe(method, []), output, short_epsilon(epsilon))
    return EncodingPlan(compact, method, epsilon, None)


def encode(coder: Coder, plan: EncodingPlan, signals: Signals) -> Encoded:
    """Encode every block, and join their codes."""
    codec = plan.codec
    coded: SparseSignals | CompactSignals
    if isinstance(codec, CompactCodec):
        coded = _compact(codec, signals)
    else:
        blocks = signals.map(partial(_sparse_block, codec, plan), "Encoding")
        coded = SparseSignals(list(chain.from_iterable(blocks)))
        if all(code.gap_edges.tolist() == [0] for code in coded.codes):
            raise ValueError(NOTHING_OBSERVED)
    rules = codec.recipe, codec.output
    return Encoded(
        plan.method, coded, signals.layout, coder.model.inside, *rules, coder.fingerprint
    )


def _sparse_block(codec: Codec, plan: EncodingPlan, values: Floats) -> list[SignalCode]:
    encoder = Encoder(codec, plan.method, reuse=plan.epsilon is None)
    if plan.max_support is not None:
        return encode_within(encoder, values, plan.max_support, "Encoding")
    return encoder.encode(values, np.full(len(values), plan.epsilon), "Encoding")


def _compact(codec: CompactCodec, signals: Signals) -> CompactSignals:
    # Blocks hold whole groups, so the code is the same however the input is stored.
    length = -(-len(signals.spans()[0]) // codec.group) * codec.group
    rows = np.arange(signals.layout.n_signals)
    matrix = signals.matrix(np.split(rows, range(length, len(rows), length)))
    blocks = map_chunks(partial(encode_compactly, codec, label="Encoding"), matrix, "Encoding")
    streams = [stream for block in blocks for stream in block.streams]
    if not any(any(streams[tile :: len(codec.cells)]) for tile in range(len(codec.tiles))):
        raise ValueError(NOTHING_OBSERVED)
    error = np.concatenate([block.error for block in blocks])
    parts = np.ceil(error / codec.epsilon * ERROR_PARTS).astype(np.uint8)
    counts = np.concatenate([block.n_support for block in blocks])
    return CompactSignals(join_streams(streams), codec.epsilon, parts, counts)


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
