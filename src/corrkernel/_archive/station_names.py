"""What people call a column of stations, from the names that leave no doubt to mere hints."""

import re

from corrkernel._archive.labels import plain

_THING = r"sensor|buoy|gau?ge|well|location|monitor|plot|tower|device|logger|sta"
_NUMBERED = r"[_ .]?(id|name|code|no|nr|num|number)"
_SURE = re.compile(rf"(stations?|site|stn)({_NUMBERED})?|({_THING}){_NUMBERED}", re.IGNORECASE)
_AMONG_PLACES = "sensor", "buoy", "name", "id", "code"
_HINT = re.compile("|".join((_THING, *_AMONG_PLACES, "wmo|wban|icao|usaf|stid")), re.IGNORECASE)


def surely_names_a_station(name: str) -> bool:
    """True for a name such as station or Gauge ID, which no column of measurements has."""
    return bool(_SURE.fullmatch(name))


def names_a_station(name: object) -> bool:
    """The same in a table that is known to list places, where id or name is enough."""
    return surely_names_a_station(plain(name)) or plain(name) in _AMONG_PLACES


def hints_at_a_station(name: str) -> bool:
    """True for a name such as well or wmo, which counts if the column's contents agree."""
    return bool(_HINT.fullmatch(name))
