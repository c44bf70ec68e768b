"""Times as logs write them. Many leave out the year, the offset or both."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple

_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_FORMS = re.compile(
    r"(?:(?:(?P<year>\d{4})[-/])?(?P<month>\d\d?)[-/]?(?P<day>\d\d)(?:[-/](?P<year_2>\d{4}))?"
    r"|(?P<name>[A-Z][a-z]{2}) +(?P<day_2>\d\d?))"
    r"[T _]+(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,]\d+)?(?: (?P<half>[AP]M)\b)?"
    r"(?:(?P<utc>Z| UTC)|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d))?(?:(?: [A-Z]{2,5})? (?P<year_3>\d{4}))?"
)
# Stand-ins for a year that is not written. Only a leap year can hold 29 February.
_COMMON_YEAR, _LEAP_YEAR = 2002, 2004


class Moment(NamedTuple):
    at: datetime
    has_year: bool

    def near(self, other: Moment | None) -> Moment:
        """Without a year of its own, it takes the one that puts it nearest to the other."""
        if self.has_year or other is None:
            return self
        choices = []
        for year in (other.at.year - 1, other.at.year, other.at.year + 1):
            with suppress(ValueError):
                choices.append(self.at.replace(year=year))
        return Moment(min(choices, key=lambda at: abs(_difference(at, other.at)), default=self.at), other.has_year)


@lru_cache(maxsize=4096)
def moment_of(time: str | None) -> Moment | None:
    if not (time and (found := _FORMS.search(time))):
        return None
    month = int(found["month"]) if found["month"] else _MONTHS.find(found["name"]) // 3 + 1
    day = int(found["day"] or found["day_2"])
    written = found["year"] or found["year_2"] or found["year_3"]
    year = int(written) if written else _LEAP_YEAR if (month, day) == (2, 29) else _COMMON_YEAR
    try:
        zone = UTC if found["utc"] else None
        if found["sign"]:
            offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"]))
            zone = timezone(-offset if found["sign"] == "-" else offset)
        hour = int(found["hour"]) % 12 + 12 * (found["half"] == "PM") if found["half"] else int(found["hour"])
        at = datetime(year, month, day, hour, int(found["minute"]), int(found["second"]), tzinfo=zone)
    except ValueError:
        return None
    return Moment(at, bool(written))


def seconds_between(earlier: Moment | None, later: Moment | None) -> float | None:
    if earlier is None or later is None:
        return None
    if later.has_year or (later.at.month, later.at.day) == (2, 29):
        earlier = earlier.near(later)
    return _difference(earlier.at, later.near(earlier).at)


def _difference(earlier: datetime, later: datetime) -> float:
    """A time without an offset is taken to be in the other's zone."""
    if earlier.tzinfo is None or later.tzinfo is None:
        earlier, later = earlier.replace(tzinfo=None), later.replace(tzinfo=None)
    return (later - earlier).total_seconds()
