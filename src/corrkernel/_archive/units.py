"""Units, as the UDUNITS library reads them. Values are never converted."""

import math
import re
import unicodedata
from collections.abc import Hashable, Mapping
from typing import Any

import cf_units

# Customary spellings that UDUNITS does not know, or reads otherwise: C as coulomb, mb as millibarn.
_SPELLINGS = {
    "degC": r"(deg(ree)?s?|°)?[ _.]*(c|cel[sc]ius|centigrade)",
    "degF": r"(deg(ree)?s?|°)?[ _.]*(f|fahrenheit)",
    "K": r"(deg(ree)?s?|°)?[ _.]*(k|kelvins?)",
    "hPa": r"mb|hpa",
    "%": r"per ?cent",
    "1": r"-|none|unitless|dimensionless|fraction",
    "1e-3": r"psu|pss(-78)?",
}


def same_unit(first: str, second: str) -> bool:
    """True for pairs such as "degC" and "degree Celsius", or "mg m-3" and "mg/m^3"."""
    one, other = parse_unit(first), parse_unit(second)
    if one is None or other is None:
        return _bare(first) == _bare(second)
    return bool(one == other)


def whole_of_share(name: Hashable, attrs: Mapping[Any, Any]) -> float:
    """100 for a percentage, 1 for a fraction, and infinity for what is neither.

    A table's column often has its units in its name, as "Humidity (%)" does.
    """
    units = str(attrs.get("units", "")).strip()
    if re.search(r"%|per ?cent(?!ile)|(?<![a-z])pct(?![a-z])", units or str(name), re.I):
        return 100.0
    names = f"{name} {attrs.get('standard_name')} {attrs.get('long_name')} {units}"
    fraction = re.search(r"(?<!re)(?<!dif)(?<!\bin)fraction(?!ation)|albedo", names, re.I)
    return 1.0 if fraction and same_unit(units or "1", "1") else math.inf


def parse_unit(text: str) -> cf_units.Unit | None:
    """The unit that `text` names, if it names one."""
    text = _typed(text)
    usual = (unit for unit, others in _SPELLINGS.items() if re.fullmatch(others, text, re.I))
    try:
        with cf_units.suppress_errors():
            unit = cf_units.Unit(next(usual, text))
    except ValueError:
        return None
    return unit if unit.is_udunits() else None


def _typed(text: str) -> str:
    """Without superscripts, braces and other typesetting."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).strip()
    return text.translate(str.maketrans("μ−", "u-", "{}"))


def _bare(text: str) -> str:
    """What is left to compare of a unit that is not known, such as "ug/m3 LC" or "counts"."""
    words = re.sub(r"[^\W\d]{4,}", lambda word: word[0].lower().removesuffix("s"), _typed(text))
    return re.sub(r"[\s^*.]", "", re.sub(r"(?:/| per )\s*([^\W\d]+)\^?(\d*)", _inverse, words))


def _inverse(divisor: re.Match[str]) -> str:
    return f"{divisor[1]}-{divisor[2] or 1}"
