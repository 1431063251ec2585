"""Whether two spellings name the same unit. Nothing is ever converted."""

import re
import unicodedata
from collections import Counter

_SPELLINGS = {
    "degC": r"(deg(ree)?s?|°)?[ _.]*(c|cel[sc]ius|centigrade)",
    "degF": r"(deg(ree)?s?|°)?[ _.]*(f|fahrenheit)",
    "K": r"(deg(ree)?s?|°)?[ _.]*(k|kelvins?)",
    "%": r"%|per ?cent",
    "1": r"1|-|none|unitless|dimensionless|fraction",
    "psu": r"psu|pss(-78)?|1e-0?3|0\.001",
}
_WORDS = {
    "meter": "m", "metre": "m", "gram": "g", "second": "s", "sec": "s", "minute": "min",
    "hour": "h", "hr": "h", "day": "d", "year": "yr", "liter": "L", "litre": "L", "l": "L",
    "pascal": "Pa", "pa": "Pa", "watt": "W", "joule": "J", "mole": "mol", "kelvin": "K",
    "millibar": "hPa", "mbar": "hPa", "mb": "hPa", "hpa": "hPa",
}  # fmt: skip
_PREFIXES = {"": "", "kilo": "k", "hecto": "h", "centi": "c", "milli": "m", "micro": "u"}
_SYMBOLS = {
    prefix + word: letter + symbol
    for prefix, letter in _PREFIXES.items()
    for word, symbol in _WORDS.items()
}
_FACTOR = re.compile(r"(/)?\s*([A-Za-z%°]+|\d+(?:\.\d+)?(?:e-?\d+)?)(?:\^|\*\*)?(-?\d+)?")


def same_unit(first: str, second: str) -> bool:
    """True for pairs such as "degC" and "degree Celsius", or "mg m-3" and "mg/m^3"."""
    return _powers(first) == _powers(second)


def _powers(unit: str) -> dict[str, int]:
    text = unicodedata.normalize("NFKC", unit.replace("º", "°")).strip()
    text = text.replace("μ", "u").replace("−", "-").replace(" per ", "/")
    for symbol, spellings in _SPELLINGS.items():
        if re.fullmatch(spellings, text, re.IGNORECASE):
            return {symbol: 1}
    powers: Counter[str] = Counter()
    for divided, word, power in _FACTOR.findall(re.sub(r"[{}()]", "", text)):
        singular = word.lower().removesuffix("s") if len(word) > 3 else word
        symbol = _SYMBOLS.get(singular, singular)
        powers[symbol] += int(power or 1) * (-1 if divided else 1)
    return {symbol: power for symbol, power in powers.items() if symbol != "1"} or {text: 1}
