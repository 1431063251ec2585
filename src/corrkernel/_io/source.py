"""What the readers of all formats have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corrkernel._archive.labels import listing, natural_key

# Results with the input's labels, by the suffix of their name: "", "_std", "_filled", ...
Fields = Mapping[str, Any]
Facts = list[tuple[str, str]]

RESULT_SUFFIXES = ("_std", "_filled", "_lower", "_upper")


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file that the file does not say itself.

    Attributes
    ----------
    var : the variable, array or sheet to read
    likely_var : the one to read if there are several and `var` is not given
    mask_var : one that is not to be taken for the data
    dim : the axis of the signals; in a table, the column that labels the rows
    missing : further numbers or words that mark a gap
    decimal : "point" or "comma", for tables that leave it open
    date_order : "dmy" or "mdy", likewise
    """

    var: str | None = None
    likely_var: str | None = None
    mask_var: str | None = None
    dim: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    date_order: str | None = None

    @property
    def missing_numbers(self) -> list[float]:
        """`missing`, for formats that can hold nothing but numbers."""
        try:
            return [float(code) for code in self.missing]
        except ValueError:
            raise ValueError(
                f"--missing needs a number for this kind of file, not {listing(self.missing)}."
            ) from None


class Source(ABC):
    """Opened signals, from one file or many.

    Attributes
    ----------
    dim : the axis of the signals, where the user or the format has settled it
    """

    dim: str | int | None = None

    @abstractmethod
    def outline(self) -> Any:
        """An object with the kind, shape and labels of `read()`, whose values mean nothing."""

    @abstractmethod
    def read(self) -> Any:
        """The signals as an array, DataArray or DataFrame, with NaN for gaps."""

    @abstractmethod
    def facts(self) -> Facts:
        """How the signals are stored, as pairs of a heading and a text."""

    def variable(self, name: str) -> Any | None:
        """Another variable of the same file, such as a mask, if there is one of that name."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of the files, if any are open."""


def choose_variable(
    path: Path, names: Sequence[str], candidates: Sequence[str], options: ReadOptions
) -> str:
    """The variable that the user named, or else the only one that could be the data."""
    if options.var is not None:
        if options.var not in names:
            raise ValueError(
                f"{path} has no variable {options.var!r}. Choose from {listing(names, 30)}."
            )
        return options.var
    results = {name + suffix for name in candidates for suffix in RESULT_SUFFIXES}
    candidates = [name for name in candidates if name not in {*results, options.mask_var}]
    if options.likely_var in candidates:
        return str(options.likely_var)
    if len(candidates) == 1:
        return candidates[0]
    if not names:
        raise ValueError(f"{path} holds no data.")
    raise SeveralVariablesError(
        f"{path} holds {'several variables' if candidates else 'no variable'} that could be the "
        f"signals. Choose one with --var: {listing(candidates or names, 30)}.",
        candidates or names,
    )


class SeveralVariablesError(ValueError):
    """The file leaves open which variable is meant."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = names


def path_key(path: Path) -> list[Any]:
    """Sorts 2.png before 10.png, folder by folder."""
    return [natural_key(part) for part in path.parts]


def sibling(path: Path, suffix: str) -> Path:
    """The file beside `path` for the result with this suffix: out.csv -> out_std.csv."""
    return path.with_name(f"{path.stem}{suffix}{path.suffix}")


def axis_option(dim: str | None) -> str | int | None:
    """--dim as a name, or as a position if it is a whole number."""
    return int(dim) if dim is not None and re.fullmatch(r"-?\d+", dim) else dim
