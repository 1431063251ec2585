"""What the readers of all formats have in common."""

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import listing, natural_key
from corrkernel._archive.matching import label_number
from corrkernel._base.arrays import Array
from corrkernel._base.warning import warn
from corrkernel._io.rules import Rule

# Results with the input's labels, by the suffix of their name: "", "_std", "_filled", ...
# Those of several variables are Datasets, or mappings from the variables' names.
Fields = Mapping[str, Any]
Facts = list[tuple[str, str]]

FLAG_SUFFIXES = ("_filled", "_suspect")
RESULT_SUFFIXES = ("_std", "_lower", "_upper", *FLAG_SUFFIXES)


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file that the file does not say itself.

    Attributes
    ----------
    var : the variable, array, column or worksheet to fill, or several of them
    helpers : those that only help, as NAME or FILE:NAME
    likely_var : the one to read if there are several and `var` is not given
    likely_others : further ones to read if they are there, each with whether it is to be filled
    mask_var, noise_var : ones that are not to be taken for the data
    dim : the axis of the signals; in a table, the column that labels the rows
    missing : further numbers or words that mark a gap
    decimal : "point" or "comma", for tables that leave it open
    date_order : "dmy", "mdy" or "ymd", likewise
    site, time : the columns that are the keys of a long table
    keep : the rules that a cell must pass, or else be a gap
    add_rows : whether the steps that a table on a regular clock leaves out become gaps
    """

    var: str | Sequence[str] | None = None
    helpers: Sequence[str] = ()
    likely_var: str | None = None
    likely_others: Mapping[str, bool] = field(default_factory=dict)
    mask_var: str | None = None
    noise_var: str | None = None
    dim: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    date_order: str | None = None
    site: str | None = None
    time: str | None = None
    keep: Sequence[Rule] = ()
    add_rows: bool = True

    @property
    def variables(self) -> list[str]:
        """`var` as a list."""
        return [self.var] if isinstance(self.var, str) else list(dict.fromkeys(self.var or ()))

    def for_labels(self) -> "ReadOptions":
        """For times and places: --missing 0 must erase neither midnight nor the equator."""
        return replace(self, missing=[code for code in self.missing if label_number(code) is None])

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
    name : the variable that is read, if the format names it
    paths : the files that are read
    targets : the variables or columns to fill, where the data have several; None for all
    is_unpacked : whether `paths` came out of a zip file, and last only as long as the source
    """

    dim: str | int | None = None
    name: str = "values"
    paths: Sequence[Path] = ()
    targets: list[str] | None = None
    is_unpacked = False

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

    def select(self, name: str) -> "Source":
        """Another variable of the same files as signals. It is closed together with this one."""
        raise ValueError(f"{self.paths[0]} has only one variable, and no {name!r} beside it.")

    def named_like_results(self) -> dict[str, str]:
        """The file's variables that have the name of a result of this one, by their suffixes."""
        return {}

    def earlier_flag(self) -> str | None:
        """The variable that marks the estimates of an earlier fill, if the file has one."""
        return self.named_like_results().get("_filled")

    def quality_rules(self) -> list[str]:
        """For each variable that seems to tell good cells from bad ones, a rule to try."""
        return []

    def close(self) -> None:  # noqa: B027
        """Let go of the files, if any are open."""


def warn_of_quality(source: Source, options: ReadOptions) -> None:
    """Point out flags of quality, unless the user has given a rule or made a mask of them."""
    rules = [] if options.keep else source.quality_rules()
    if rules := [rule for rule in rules if re.split("[&<>=!]", rule)[0] != options.mask_var]:
        names = listing([re.split("[&<>=!]", rule)[0] for rule in rules])
        warn(
            f"{names} in {source.paths[0]} seems to flag quality, but every cell is used. To make "
            f"gaps of the bad ones, try --keep {shlex.quote(rules[0])}."
        )


def by_variable(fields: Fields, name: str | None = None) -> dict[str, Fields]:
    """The results of each variable. `name` is that of a lone one, if it should not use its own."""
    main = fields[""]
    if not isinstance(main, Mapping):
        own = main.name if isinstance(main, xr.DataArray) else None
        return {name or ("values" if own is None else str(own)): fields}
    check_result_names(map(str, main))
    return {str(key): {s: f[key] for s, f in fields.items() if key in f} for key in main}


def result_names(name: str, among: Container[Any]) -> dict[str, str]:
    """The names of a variable's results that are `among` those of a file, by their suffixes."""
    return {suffix: name + suffix for suffix in RESULT_SUFFIXES if name + suffix in among}


def check_result_names(variables: Iterable[str]) -> None:
    """Refuse variables of which one has the name of another's error bars or flags."""
    names = list(variables)
    for name, suffix in product(names, RESULT_SUFFIXES):
        if name + suffix in names:
            raise ValueError(
                f"The variable {name + suffix!r} has the name that the output gives to a result of "
                f"{name!r}. Rename it, or leave it out of the variables to fill."
            )


def kept(values: Array, source: Source, rules: Sequence[Rule]) -> Array:
    """`values` with gaps where a rule fails, for a format whose variables are plain arrays."""
    for rule in rules:
        flags = values if rule.name == source.name else source.variable(rule.name)
        if flags is None or flags.dtype.kind not in "biuf":
            raise ValueError(
                f"{source.paths[0]} has no numeric variable {rule.name!r}, which --keep names. The "
                f"data themselves are called {source.name!r}."
            )
        if flags.shape not in (values.shape, values.shape[1:]):
            raise ValueError(
                f"--keep needs the shape {values.shape}, but {rule.name!r} has {flags.shape}."
            )
        values = np.where(rule.passes(flags), values, np.nan)
    return values


def choose_variable(
    path: Path, names: Sequence[str], candidates: Sequence[str], options: ReadOptions
) -> str:
    """The variable that the user named, or else the only one that could be the data."""
    for name in options.variables[:1]:
        if name not in names:
            raise ValueError(f"{path} has no variable {name!r}. Choose from {listing(names, 30)}.")
        return name
    results = {name + suffix for name in candidates for suffix in RESULT_SUFFIXES}
    aside = {*results, options.mask_var, options.noise_var, *options.helpers}
    candidates = [name for name in candidates if name not in aside]
    # A rule is about the quality of the data, unless the data are all that there is.
    ruled = [rule.name for rule in options.keep]
    candidates = [name for name in candidates if name not in ruled] or candidates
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


def file_names(data: Any) -> list[Any]:
    """The names of files that `data` is, or none."""
    names = list(data) if isinstance(data, list | tuple) else [data]
    return names if all(isinstance(name, str | os.PathLike) for name in names) else []


def file_and_name(option: str) -> tuple[str, str]:
    """The parts of FILE or FILE:NAME. The file is empty if `option` is a name alone."""
    file, _, name = (option, "", "") if Path(option).exists() else option.rpartition(":")
    return file, name


def relative_names(paths: Sequence[Path], root: Path | None) -> list[str]:
    """Each path below `root`, or else below the folder that holds them all."""
    whole = [path.absolute() for path in paths]
    top = root.absolute() if root else os.path.commonpath([path.parent for path in whole])
    return [path.relative_to(top).as_posix() for path in whole]


def path_key(path: Path) -> list[Any]:
    """Sorts 2.png before 10.png, folder by folder."""
    return [natural_key(part) for part in path.parts]


def sibling(path: Path, suffix: str) -> Path:
    """The file beside `path` for the result with this suffix: out.csv -> out_std.csv."""
    ending = "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix
    return path.with_name(f"{path.name.removesuffix(ending)}{suffix}{ending}")


def sibling_folder(path: Path, suffix: str) -> Path:
    """`sibling`, for a folder, whose name has no ending."""
    whole = path if path.name not in ("", "..") else path.resolve()
    return whole.with_name(whole.name + suffix)


def axis_option(dim: str | None) -> str | int | None:
    """--dim as a name, or as a position if it is a whole number."""
    return int(dim) if dim is not None and re.fullmatch(r"-?\d+", dim) else dim
