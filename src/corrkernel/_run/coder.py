"""What a model needs to write and read codes, kept from one call to the next."""

import hashlib
import json
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from corrkernel._archive.layout import Layout, signal_layout
from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.checks import position
from corrkernel._base.limits import check_memory
from corrkernel._codes import live_model
from corrkernel._run.parts import ModelParts
from corrkernel._sparse.pursuits import METHODS
from corrkernel._store import code_file
from corrkernel._store.code_file import COMPACT, CompactSignals, Encoded, SparseSignals
from corrkernel._store.format1.arrays import ModelArrays
from corrkernel._store.format1.codec import Codec
from corrkernel._store.format1.output import OutputRule
from corrkernel._store.format1.packing import unpack
from corrkernel._store.format1.recipe import Recipe
from corrkernel._store.format2.codec import CompactCodec, compact_recipe
from corrkernel._store.format2.stream import KERNEL, Decoded

_BYTES_PER_CELL = 32  # the fit, the matrix of results and its labelled copy


class Coder:
    """A model as its codes see it. It keeps the prepared tiles of the last compact code."""

    def __init__(self, model: ModelParts) -> None:
        self.model = model
        self._compact: CompactCodec | None = None

    @cached_property
    def arrays(self) -> ModelArrays:
        return live_model.arrays_of(self.model.fitted, self.model.inside)

    @cached_property
    def fingerprint(self) -> str:
        """The identity by which a code knows its model."""
        model = self.model
        return live_model.fingerprint(model.fitted, model.grid.shape, model.inside, model.limits)

    def recipe(self, method: str, scales: list[float]) -> Recipe:
        """The numbers that fix the kernels of this method's codes."""
        if method == COMPACT:
            return compact_recipe(live_model.recipe_for(self.model.fitted, [], True), self.arrays)
        return live_model.recipe_for(self.model.fitted, scales, not METHODS[method].in_kernel_norm)

    def output(self, dtype: str, whole: bool) -> OutputRule:
        """How decoded values of this type are limited and rounded. Stored bytes rely on it."""
        transform, (lower, upper) = self.model.fitted.transform, self.model.limits
        lower = lower if transform == "none" else max(lower, 0)
        if (variable := self.model.fitted.variables.each[0]).turn:  # a direction keeps its circle
            lower, upper = max(lower, variable.least), min(upper, variable.least + variable.turn)
        return OutputRule(transform, float(lower), float(upper), dtype, whole)

    def compact_codec(self, recipe: Recipe, output: OutputRule, epsilon: float) -> CompactCodec:
        """The last call's codec if it will do, or else a new one."""
        codec = self._compact
        if not codec or (codec.recipe, codec.output, codec.epsilon) != (recipe, output, epsilon):
            codec = self._compact = CompactCodec(self.arrays, recipe, output, epsilon)
        return codec

    def decode(self, code: Encoded, rows: Ints, label: str = "") -> Floats:
        """Some signals of a code, as (signals, cells)."""
        if isinstance(code.signals, CompactSignals):
            return self.decode_compact(code, code.signals, rows, label).values
        self._check(code, rows)
        chosen = [code.signals.codes[row] for row in rows]
        return Codec(self.arrays, code.recipe, code.output).decode(chosen, label)

    def decode_compact(
        self, code: Encoded, signals: CompactSignals, rows: Ints, label: str = ""
    ) -> Decoded:
        """Some signals of a compact code, and their support points."""
        self._check(code, rows)
        codec = self.compact_codec(code.recipe, code.output, signals.epsilon)
        return codec.decode(signals.packed, code.layout.n_signals, rows, label)

    def from_bytes(self, data: bytes) -> Encoded:
        """The inverse of `to_bytes`. The signals lie on the model's grid."""
        header, packed = code_file.split_header(data)
        # The scales are either the user's, or the power d of a model with the paper's kernel.
        for scales in header.scales, []:
            recipe = self.recipe(header.method, scales)
            if header.mark == _mark(self.fingerprint, recipe):
                break
        else:
            raise ValueError(
                "These bytes were made with another model. Pass the model that encoded them."
            )
        count = header.signals or 1
        check_memory(count * code_file.BYTES_PER_SIGNAL, "The code")
        signals: SparseSignals | CompactSignals
        if header.method == COMPACT:
            parts = np.full(count, code_file.ERROR_PARTS, np.uint8)
            signals = CompactSignals(packed, header.epsilon, parts, None)
        else:
            signals = SparseSignals(unpack(packed, count, self.model.grid.size * recipe.layers))
        rules = recipe, self.output(header.dtype, header.whole)
        layout, inside = self._layout(header), self.model.inside
        return Encoded(header.method, signals, layout, inside, *rules, self.fingerprint)

    def _layout(self, header: code_file.CodeHeader) -> Layout:
        grid, lone = self.model.grid, header.signals is None
        blank = np.broadcast_to(np.nan, grid.shape if lone else (header.signals or 1, *grid.shape))
        labelled = grid.attach(blank, None if lone else "signal")
        layout = signal_layout(labelled, grid, None if lone else 0)
        return replace(layout, dtype=np.dtype(header.dtype))

    def _check(self, code: Encoded, rows: Ints) -> None:
        if code.fingerprint != self.fingerprint:
            raise ValueError(
                f"This code was made with another model: {code.fingerprint[:12]}, not "
                f"{self.fingerprint[:12]}. Decode it with the model that encoded it; `corrkernel "
                "info` shows the identity of each."
            )
        check_memory(len(rows) * self.model.grid.size * _BYTES_PER_CELL, "The decoded code")


def chosen_signals(layout: Layout, signals: Any) -> Ints:
    """The numbers of the signals that the user asks for: by default, all."""
    count = layout.n_signals
    if signals is None or isinstance(signals, slice):
        rows = np.arange(count)[signals or slice(None)]
    else:
        listed = signals if np.iterable(signals) and not isinstance(signals, str) else [signals]
        rows = np.array([position(one, "signal", count) for one in listed], np.intp)
    if not len(rows):
        raise ValueError(f"signals={signals!r} chooses none of the code's {count:,} signals.")
    return rows[:1] if layout.signal_dim is None else rows


def to_bytes(code: Encoded) -> bytes:
    """A code without its labels, and without all that its model can supply."""
    signals, output = code.signals, code.output
    header = code_file.CodeHeader(
        method=code.method,
        signals=None if code.layout.signal_dim is None else code.layout.n_signals,
        dtype=output.dtype,
        whole=output.whole,
        mark=_mark(code.fingerprint, code.recipe),
        epsilon=signals.epsilon if isinstance(signals, CompactSignals) else 0.0,
        scales=code.recipe.scales,
    )
    return code_file.with_header(header, signals.packed)


def support_table(code: Encoded, rows: Ints, coder: Coder | None) -> pd.DataFrame:
    """The table of `Code.support`, for some of the signals."""
    layers, scales = code.recipe.layers, code.recipe.scales
    # Corrections count as one more layer.
    if isinstance(code.signals, SparseSignals):
        sites, kinds, codes = [], [], [code.signals.codes[row] for row in rows]
        for signal in codes:
            corrections = np.union1d(signal.corrected, signal.verbatim)
            sites += [signal.atoms // layers, corrections]
            kinds += [signal.atoms % layers, np.full(len(corrections), layers)]
        cells, layer = np.flatnonzero(code.inside)[np.concatenate(sites)], np.concatenate(kinds)
        owners = np.repeat(rows, [signal.terms for signal in codes])
    elif coder is None:
        raise ValueError(
            "Only its model can find the support points of a compact code. Pass the model to "
            "`load_code`."
        )
    else:
        found = coder.decode_compact(code, code.signals, rows).kinds
        chosen, cells = np.nonzero(found)
        owners, layer = rows[chosen], np.where(found[chosen, cells] == KERNEL, 0, layers)
    first: dict[str, Any] = {"signal": owners, "index": cells}
    last = pd.DataFrame({"kind": np.where(layer < layers, "kernel", "correction")})
    if scales:
        last["d"] = np.array([*scales, np.nan])[layer]
    places = code.layout.grid.describe(cells)
    taken = {name: f"{name}_" for name in (*first, *last)}
    return pd.concat([pd.DataFrame(first), places.rename(columns=taken), last], axis=1)


def _mark(fingerprint: str, recipe: Recipe) -> bytes:
    """Four bytes that differ if the reader's model, or the recipe that it derives, is another.

    The last digits of a sparse code's recipe vary between machines, which its margins allow for.
    """
    numbers = asdict(recipe)
    if tilts := numbers["localised"].get("tilts"):  # logarithms, whose errors are absolute
        numbers["localised"]["tilts"] = np.rint(np.array(tilts) * 1e6).astype(int).tolist()
    rounded = json.loads(json.dumps(numbers), parse_float=lambda text: f"{float(text):.6e}")
    return hashlib.sha256(json.dumps([fingerprint, rounded], sort_keys=True).encode()).digest()[:4]
