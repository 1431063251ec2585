"""The rules of ``--keep``, such as ``quality_level>=4`` or ``QC_Day&3==0``. None is evaluated."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from corrkernel._base.arrays import Array, Bools

_COMPARISONS: dict[str, Any] = {
    "==": operator.eq, "!=": operator.ne, "<=": operator.le, ">=": operator.ge,
    "<": operator.lt, ">": operator.gt,
}  # fmt: skip
_RULE = re.compile(r"([^&<>=!]+)(?:&([^&<>=!]+))?(==|!=|<=|>=|<|>|=)([^&|<>=!]*)")
_WHOLE = re.compile(r"[-+]?(0x[0-9a-f]{1,16}|0b[01]{1,64}|\d{1,20})", re.IGNORECASE | re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_QUALITY = re.compile(
    r"(.*[_ .-])?(q[acf]|quality|q?flags?|qual|qualifiers?)([_ .-].*|\d*)", re.IGNORECASE
)
_GOOD = re.compile(r"(^|_)(best|good|acceptable|valid|ok|pass(ed)?)(_|$)", re.IGNORECASE)
_BAD = re.compile(r"(^|_)(no|not|bad)(_|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Rule:
    """A comparison of a variable, or of some of its bits, with a value.

    Attributes
    ----------
    bits : the mask after ``&``, or None
    values : as they were typed. ``==`` and ``!=`` take several, which mean any and none of them.
    """

    text: str
    name: str
    bits: int | None
    comparison: str
    values: tuple[str, ...]

    @property
    def is_numeric(self) -> bool:
        return all(_number(value) is not None for value in self.values)

    @property
    def takes_words(self) -> bool:
        return self.bits is None and self.comparison in ("==", "!=")

    def passes(self, numbers: Array) -> Bools:
        """Where numbers meet the rule. NaN never does."""
        if not self.is_numeric:
            raise ValueError(f"{self.name!r} holds numbers, but the rule {self.text!r} has a word.")
        known = ~np.isnan(numbers)
        if self.bits is not None:
            if (np.isinf(numbers) | (np.trunc(numbers) != numbers))[known].any():
                raise ValueError(
                    f"The rule {self.text!r} tests bits, but {self.name!r} has numbers that are "
                    "not whole."
                )
            whole = np.where(known, numbers, 0).astype(np.int64)
            numbers = whole.astype(np.uint64) & np.uint64(self.bits)
        with np.errstate(over="ignore"):  # of a limit that float32 cannot hold
            met = [_COMPARISONS[self.comparison](numbers, _number(v)) for v in self.values]
        return np.asarray(known & (np.all if self.comparison == "!=" else np.any)(met, axis=0))

    def passes_words(self, words: list[str]) -> Bools:
        """Where text meets the rule, in any letter case."""
        if not self.takes_words:
            raise ValueError(f"{self.name!r} holds words, so {self.text!r} needs == or != alone.")
        wanted = {value.casefold() for value in self.values}
        among = np.array([word.casefold() in wanted for word in words], bool)
        return among if self.comparison == "==" else ~among


def parse_rule(text: str) -> Rule:
    """The rule NAME OP VALUE, or NAME&BITS OP VALUE."""
    # People bracket the bits, since C needs it.
    found = _RULE.fullmatch(re.sub(r"^\s*\(([^()&]*&[^()]*)\)", r"\1", text))
    if found and found[1].strip() and not re.search(r"\d\s+(or|and)\s", found[4]):
        bits = None if found[2] is None else _number(found[2].strip())
        mask = bits if isinstance(bits, int) and 0 < bits < 2**64 else None
        comparison = "==" if found[3] == "=" else found[3]
        values = tuple(value.strip().strip("'\"") for value in found[4].split(","))
        rule = Rule(text, found[1].strip(), mask, comparison, values)
        is_equality = comparison in ("==", "!=")
        bits_fit = found[2] is None or (mask is not None and rule.is_numeric)
        if bits_fit and (is_equality or (rule.is_numeric and len(values) == 1)):
            return rule
    raise ValueError(
        f"--keep cannot read the rule {text!r}. Write one comparison, such as 'quality_level>=4', "
        "'QC_Day&3==0' or 'flag==A,B', in quotation marks, and repeat --keep for more."
    )


def names_quality(name: str) -> bool:
    """True for the names that people give to flags of quality."""
    return bool(_QUALITY.fullmatch(name))


def likely_rule(name: str, attrs: Mapping[Any, Any]) -> str:
    """The rule that keeps the good cells, as far as a flag's attributes or custom tell."""
    if name.lower() == "quality_level":  # GHRSST: 4 is acceptable, and 5 is best
        return f"{name}>=4"
    values = np.ravel(attrs.get("flag_values", ()))
    meanings = str(attrs.get("flag_meanings", "")).split()
    pairs = zip(values, meanings, strict=False)
    good = [str(value) for value, word in pairs if _GOOD.search(word) and not _BAD.search(word)]
    if good and "flag_masks" not in attrs:
        return f"{name}=={','.join(good)}"
    # MODIS keeps its verdict in the two lowest bits.
    return f"{name}&3==0" if re.match(r"QC(_|$)|.*VI_Quality", name) else f"{name}==0"


def _number(text: str) -> int | float | None:
    if _WHOLE.fullmatch(text):
        return int(text, 0 if re.search("[xb]", text, re.IGNORECASE) else 10)
    return float(text) if _DECIMAL.fullmatch(text) else None
