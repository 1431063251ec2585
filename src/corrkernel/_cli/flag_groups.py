"""Flags that several commands take together, each group as one argument."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from enum import Enum
from typing import Any

from corrkernel._cli import options


@dataclass(frozen=True)
class Reading:
    """How to read the input."""

    var: options.Var = None
    site: options.Site = None
    time: options.Time = None
    dim: options.Dim = None
    keep: options.Keep = None
    mask: options.Mask = None
    coords: options.Coords = None
    missing: options.Missing = None
    gaps: options.Gaps = None
    decimal: options.Decimal = None
    date_order: options.DateOrder = None

    @property
    def files(self) -> list[Any]:
        """The files that these flags may name, and None for a flag that is not set."""
        return [self.mask, self.coords, self.gaps]

    def given(self) -> dict[str, Any]:
        """Those that the user set."""
        return given(**asdict(self))


@dataclass(frozen=True)
class Learning:
    """How to learn a model."""

    transform: options.Transform = None
    bounds: options.Bounds = None
    window: options.Window = None
    cycles: options.Cycles = None
    correction: options.Correction = None
    kernel: options.Kernel = None
    d: options.Exponent = None
    rank: options.Rank = None
    gamma: options.Gamma = None

    def given(self) -> dict[str, Any]:
        """Those that the user set, as arguments of ``fit``."""
        cycles = ",".join(self.cycles).split(",") if self.cycles else None
        return given(**asdict(self) | {"cycles": cycles})


def given(**flags: Any) -> dict[str, Any]:
    """The flags that the user set, so that the library's defaults hold for the rest."""
    return {
        name: value.value if isinstance(value, Enum) else value
        for name, value in flags.items()
        if value is not None and value is not False
    }


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The `command` as Typer needs it: with a parameter for each flag of each group."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def run(**flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{field.name: flags.pop(field.name) for field in fields(group)})
        command(**flags)

    by_name = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    run.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
