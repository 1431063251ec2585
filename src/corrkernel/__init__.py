"""Learn a correlation kernel from an archive of aligned signals.

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corrkernel._api.code import Code, load_code
    from corrkernel._api.holding_out import validate
    from corrkernel._api.learning import fill, fit
    from corrkernel._api.model import Model, load
    from corrkernel._api.placement import Placement
    from corrkernel._api.reading import read
    from corrkernel._api.reconstruction import Reconstruction
    from corrkernel._api.svr import Solution, basis_pursuit, solve_svr
    from corrkernel._api.validation import Validation

__version__ = "0.1.0"

__all__ = [
    "Code",
    "Model",
    "Placement",
    "Reconstruction",
    "Solution",
    "Validation",
    "basis_pursuit",
    "fill",
    "fit",
    "load",
    "load_code",
    "read",
    "solve_svr",
    "validate",
]

_HOMES = {
    "code": ("Code", "load_code"),
    "holding_out": ("validate",),
    "learning": ("fill", "fit"),
    "model": ("Model", "load"),
    "placement": ("Placement",),
    "reading": ("read",),
    "reconstruction": ("Reconstruction",),
    "svr": ("Solution", "basis_pursuit", "solve_svr"),
    "validation": ("Validation",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"corrkernel._api.{home}"), name)
    raise AttributeError(f"module 'corrkernel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
