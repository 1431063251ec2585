"""A call in Python, as a result remembers it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._api.description import describe
from corrkernel._api.validation import Validation, figures_of
from corrkernel._io.provenance import Provenance
from corrkernel._io.source import file_names
from corrkernel._run.parts import ModelParts

_LISTED = 12  # a longer list counts as data, and is described by its length


def provenance(
    model: ModelParts, validation: Validation, function: str, data: Any, /, **settings: Any
) -> Provenance:
    """The provenance of the call ``function(data, **settings)``."""
    given = {name: _summary(value) for name, value in settings.items()}
    stated = [f"{k}={v!r}" for k, v in given.items() if v is not None and v is not False]
    inputs = _files(data) or [str(_summary(data))]
    call = f"{function}({', '.join([*inputs[:1], *['...'] * (len(inputs) > 1), *stated])})"
    scores = {
        str(name): _summary(figures._asdict()) for name, figures in figures_of(validation).items()
    }
    figures = scores if len(scores) > 1 else next(iter(scores.values()))
    return Provenance(call, inputs, given, describe(model, validation).strip("<>"), figures)


def _files(data: Any) -> list[str]:
    """The files that were named, or that xarray read the data from."""
    if isinstance(data, xr.DataArray | xr.Dataset):
        data = data.encoding.get("source")
    return list(map(str, file_names(data)))


def _summary(value: Any) -> Any:
    """A value that JSON can hold. Data are described by their kind and shape."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return None
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, xr.DataArray | xr.Dataset):
        names = list(value.data_vars) if isinstance(value, xr.Dataset) else [value.name]
        title = [type(value).__name__, *(str(name) for name in names if name is not None)]
        return f"<{' '.join(title)} ({', '.join(f'{d}: {n}' for d, n in value.sizes.items())})>"
    if isinstance(value, Mapping | list | tuple) and len(value) > _LISTED:
        return f"<{type(value).__name__} of {len(value):,}>"
    if isinstance(value, Mapping):
        return {str(key): _summary(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_summary(item) for item in value]
    if getattr(value, "shape", None):
        return f"<{type(value).__name__} {value.shape}>"
    return str(value)
