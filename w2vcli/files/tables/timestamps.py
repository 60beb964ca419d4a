"""Parse the timestamps of cells, `--since` and `--until`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from w2vcli.errors import SettingError

NO_TIME, END_OF_TIME = -(2**63), 2**63 - 1
SECOND = 10**9
EPOCH = datetime(1970, 1, 1)

# A number is in the coarsest unit in which it is before the year 2255.
UNITS = {"seconds": SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
MAX_NUMBER = 9 * 10**18
LOCAL, IN_UTC, OFFSET = "no time zone", "UTC", "an offset from UTC"

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", re.IGNORECASE)
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)|\Z)|(\d\d)(\d\d))"
    r"(?:[T\s]+(\d\d?)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)?)?"
    r"\s*(?:(Z|UTC|GMT)|(?:UTC|GMT)?([-+])(\d\d):?([0-5]\d)?(?: UTC|\[\S+\])?)?",
    re.IGNORECASE,
)
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_ZONE_NAME = re.compile(r"(?<![A-Za-z])(?:[A-Z]\w+/[\w/-]+|[A-Z]{3,5}|Z)(?![A-Za-z])")
_NAMED_MONTH_FORMATS = (
    "%a %b %d %H:%M:%S %z %Y",  # Twitter's
    "%a %b %d %H:%M:%S %Z %Y",  # date(1)'s and Java's
    "%d/%b/%Y:%H:%M:%S %z",  # web servers'
    *(f"%a, %d %b %Y %H:%M:%S {zone}" for zone in ("%z", "%Z")),  # mail's
    *(
        day + clock
        for month in ("%b", "%B")
        for day in (f"%d {month} %Y", f"{month} %d, %Y", f"%d-{month}-%Y")
        for clock in (" %H:%M:%S", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p")
    ),
)


class Time(NamedTuple):
    nanoseconds: int  # since 1970 in UTC, or on the wall clock if `kind` is LOCAL
    kind: str  # a key of UNITS, or how a date is zoned


def convert_number(number: Decimal) -> Time:
    unit = next((u for u in UNITS if abs(number) * UNITS[u] < MAX_NUMBER), "nanoseconds")
    return Time(round(number * UNITS[unit]), unit)


def _convert_datetime(moment: datetime, nanoseconds: int = 0) -> Time:
    offset = moment.utcoffset()
    elapsed = moment.replace(tzinfo=None) - EPOCH - (offset or timedelta())
    nanoseconds += elapsed // timedelta(microseconds=1) * 1000
    return Time(nanoseconds, LOCAL if offset is None else OFFSET if offset else IN_UTC)


def _validate_format(time_format: str) -> None:
    """Round-trip a time, and require a run of its fields that starts at the year or the hour."""
    sample = datetime(2001, 11, 22, 15, 44, 55, tzinfo=UTC)
    try:
        parsed = datetime.strptime(sample.strftime(time_format), time_format).timetuple()
    except (ValueError, re.PatternError) as error:
        cause = "it repeats a directive" if isinstance(error, re.PatternError) else str(error)
        problem = f"is invalid ({cause.partition('. ')[0]})"
    else:
        mask = "".join("01"[a == b] for a, b in zip(parsed[:6], sample.timetuple(), strict=False))
        if ("%p" in time_format and re.search("%[HkTR]", time_format)) or parsed.tm_hour == 3:
            problem = "needs either %I with %p, or %H alone"
        elif not re.fullmatch("(000)?1+0*", mask):
            problem = "needs the year, and each unit between its largest and its smallest"
        else:
            return
    raise SettingError(
        f"--time-format {time_format!r} {problem}; %m is the month and %M the minute"
    )


class TimeParser:
    def __init__(self, zone_name: str | None, time_format: str | None) -> None:
        try:
            self.zone = None if zone_name is None else ZoneInfo(zone_name)
        except KeyError, ValueError, OSError:
            raise SettingError(
                f"--timezone {zone_name} is unknown; give a name such as UTC or Europe/Paris"
            ) from None
        if time_format is not None:
            _validate_format(time_format)
        self.time_format = time_format

    def _attach_zone(self, moment: datetime, name: str) -> datetime:
        if name in ("Z", "UTC", "GMT") or "/" in name:
            with suppress(KeyError, ValueError, OSError):
                return moment.replace(tzinfo=ZoneInfo(name) if "/" in name else UTC)
        for fold in (0, 1):  # an abbreviation disambiguates a repeated wall-clock time
            if (zoned := moment.replace(tzinfo=self.zone, fold=fold)).tzname() == name:
                return zoned
        raise ValueError(f"is in {name}; give the --timezone that uses that name at that time")

    def _match_format(self, text: str, time_format: str) -> datetime | None:
        """strptime's own %Z depends on the machine's zone, and discards what it matched."""
        for name in _ZONE_NAME.findall(text) if "%Z" in time_format else [""]:
            try:
                moment = datetime.strptime(text, time_format.replace("%Z", name))
            except ValueError:
                continue
            return self._attach_zone(moment, name) if name and not moment.tzinfo else moment
        return None

    def _parse_unformatted(self, text: str) -> Time:
        if _NUMBER.fullmatch(text):
            return convert_number(Decimal(text))
        if _DAY_OR_MONTH_FIRST.match(text):
            raise ValueError(
                "may have the day or the month first; specify which, as in "
                "--time-format '%d/%m/%Y %H:%M'"
            )
        if match := _YEAR_FIRST.fullmatch(text):
            year, month, day = match[1], match[2] or match[4], match[3] or match[5] or 1
            *clock, fraction, utc, sign, hours, minutes = match.groups("")[5:]
            with suppress(ValueError):
                offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
                zone = timezone(-offset if sign == "-" else offset) if utc or sign else None
                moment = datetime(*(int(part or 0) for part in (year, month, day, *clock)))  # type: ignore[arg-type]
                nanoseconds = int(fraction[:9].ljust(9, "0"))
                return _convert_datetime(moment.replace(tzinfo=zone), nanoseconds)
        for time_format in _NAMED_MONTH_FORMATS:
            if named := self._match_format(text, time_format):
                return _convert_datetime(named)
        raise ValueError("is not a time; write it as 2024-01-31T14:30:00Z, or give --time-format")

    def parse(self, text: str, requires_format: bool = True) -> Time:
        """Raise ValueError with the rest of a sentence that starts with `text`."""
        if self.time_format and (moment := self._match_format(text, self.time_format)):
            time = _convert_datetime(moment)
        elif self.time_format and requires_format:
            raise ValueError(f"does not fit --time-format {self.time_format}; fix one of them")
        else:
            time = self._parse_unformatted(text)
        if not NO_TIME < time.nanoseconds < END_OF_TIME:
            raise ValueError("is not between the years 1678 and 2261; fix or remove it")
        return time
