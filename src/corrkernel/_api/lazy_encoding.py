"""`Model.encode` for lazy signals. Only their codes are ever held together."""

from typing import TYPE_CHECKING, Any

import numpy as np

from corrkernel._api.code import Code
from corrkernel._api.encoding import Plan, encode_block, join_blocks, plan_encoding
from corrkernel._api.lazy_result import on_grid
from corrkernel._base.arrays import Floats
from corrkernel._run.blocks import compute, inside_task, spans
from corrkernel._run.signals import shared
from corrkernel._store.format1.codec import SignalCode

if TYPE_CHECKING:
    from corrkernel._api.model import Model


def encode_lazily(model: "Model", signals: Any, dim: str | int | None, *arguments: Any) -> Code:
    """Encode block by block. `arguments` are those of `plan_encoding` after the layout."""
    import dask

    lazy = on_grid(model, signals, dim)
    plan = plan_encoding(model, lazy.layout, *arguments)
    blocks = [np.asarray(span) for span in spans(lazy.layout.n_signals, model._grid.size)]
    task, remote = dask.delayed(_encode), shared(plan)  # type: ignore[attr-defined]
    chunks = lazy.matrix(blocks).to_delayed().ravel()
    tasks = [task(remote, chunk, len(blocks) == 1) for chunk in chunks]
    codes = compute("Encoding", len(blocks[0]) * model._grid.size, *tasks)
    return join_blocks(model, plan, lazy.layout, codes)


def _encode(plan: Plan, values: Floats, alone: bool) -> list[SignalCode]:
    with inside_task(alone):
        return encode_block(plan, values)
