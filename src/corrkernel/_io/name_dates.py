"""Dates inside the names of files and bands, such as sst_20230401.tif or A2023091."""

import calendar
import datetime
import re
from collections.abc import Sequence

_YEAR = r"(?P<year>(?:1[89]|2[01])\d\d)"
_CLOCK = (
    r"(?:[T_. -]?(?P<hour>[01]\d|2[0-3])"
    r"(?:[:_-]?(?P<minute>[0-5]\d)(?:[:_-]?(?P<second>[0-5]\d))?)?)?"
)
# From the most to the least telling.
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_YEAR}(?P<mark>[-_./]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)",
        rf"{_YEAR}(?P<mark>[-_./]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d){_CLOCK}",
        rf"(?:(?<![a-z])[aet]|doy_?){_YEAR}[-_.]?(?P<doy>\d{{3}})",
        rf"(?:(?<![a-z])[aet]|doy_?){_YEAR}[-_.]?(?P<doy>\d{{3}}){_CLOCK}",
        rf"{_YEAR}[-_.]?(?P<doy>\d{{3}})",
        rf"{_YEAR}[-_.]?(?P<month>\d\d)(?![-_.]\d)",
    )
]


def dates_in(names: Sequence[str]) -> list[datetime.datetime] | None:
    """A date for each name, if all have one of the same form and place, and no two are equal.

    A name may hold other dates too, such as that of its processing. The first that will do is used.
    """
    found = [[list(form.finditer(name)) for name in names] for form in _FORMS]
    options = [place for matches in found for place in zip(*matches, strict=False)]
    for place in sorted(options, key=lambda place: place[0].start("year")):
        times = [time for match in place if (time := _date(match))]
        if len(set(times)) == len(names):
            return times
    return None


def _date(found: re.Match[str]) -> datetime.datetime | None:
    part = {name: int(text) for name, text in found.groupdict().items() if text and name != "mark"}
    day = part.pop("doy", 1)
    if not 1 <= day <= 365 + calendar.isleap(part["year"]):
        return None
    try:
        start = datetime.datetime(**{"month": 1, "day": 1} | part)  # type: ignore[arg-type]
    except ValueError:
        return None
    return start + datetime.timedelta(days=day - 1)
