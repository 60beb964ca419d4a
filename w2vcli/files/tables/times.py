"""A log's time column, as nanoseconds since 1970 in UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.errors import SettingError, W2VError
from w2vcli.files.tables import timestamps as ts
from w2vcli.files.tables.arrays import get_values
from w2vcli.files.tables.timestamps import LOCAL, NO_TIME, SECOND, UNITS, Time
from w2vcli.files.tables.tokens import KEY_NULLS, convert_to_strings, mask_nulls

Times = NDArray[np.int64]

_DURATION = "a duration"
_DAY = 86_400 * SECOND
_YEAR_1980 = 315_532_800 * SECOND
_COMPACT_DATE = re.compile(
    r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])\d*)?)?"
)


def _format_digits(time: Time) -> str:
    """Return the digits of a number that could also be a date such as 20240601, or else ""."""
    digits = str(time.nanoseconds // UNITS[time.kind]) if time.kind in UNITS else ""
    return digits if _COMPACT_DATE.fullmatch(digits) else ""


def _is_instant(time: Time) -> bool:
    """Return whether it is a date or an epoch count, and not a number of an unknown unit."""
    if time.kind not in UNITS:
        return time.kind != _DURATION
    return time.nanoseconds >= _YEAR_1980 and not _format_digits(time)


class TimeReader:
    """For all the files of one log, in order."""

    def __init__(self, zone_name: str | None, time_format: str | None) -> None:
        self._parser = ts.TimeParser(zone_name, time_format)
        self._kinds: dict[str, None] = {}
        self._bounds: dict[str, Time] = {}
        self._latest = NO_TIME

    def _convert_to_utc(self, local: Times) -> Times:
        if (zone := self._parser.zone) is None:
            return local

        def get_offsets(times: Times) -> Times:
            moments = (ts.EPOCH + timedelta(seconds=s) for s in (times // SECOND).tolist())
            seconds = [
                (zone.utcoffset(moment) or timedelta()).total_seconds() for moment in moments
            ]
            return np.array(seconds, np.int64) * SECOND

        days, day_indices = np.unique(local // _DAY, return_inverse=True)
        starts, ends = get_offsets(days * _DAY), get_offsets(days * _DAY + _DAY)
        offsets, has_transition = starts[day_indices], (starts != ends)[day_indices]
        offsets[has_transition] = get_offsets(local[has_transition])
        return np.asarray(local - offsets)

    def parse_bound(self, flag: str, text: str) -> int:
        try:
            time = self._parser.parse(text.strip(), requires_format=False)
        except ValueError as error:
            raise SettingError(f"{flag} {text} {error}") from None
        self._bounds[f"{flag} {text}"] = time
        times = np.array([time.nanoseconds])
        return int((self._convert_to_utc(times) if time.kind == LOCAL else times)[0])

    def _add_kind(self, kind: str) -> None:
        """Raise ValueError if times of this kind cannot be ordered among the earlier ones."""
        others = self._kinds.keys() - {kind}
        if kind in UNITS and (units := others & UNITS.keys()):
            raise ValueError(
                f"looks like {kind}, but earlier times are {units.pop()}; use one unit"
            )
        if others and not {kind, *others} <= {LOCAL, ts.IN_UTC, ts.OFFSET}:
            raise ValueError("differs in type from earlier times; use only numbers or only dates")
        if self._parser.zone is None and {LOCAL, ts.OFFSET} <= {kind, *others}:
            raise ValueError(
                f"has {kind}, but an earlier time has {ts.OFFSET if kind == LOCAL else LOCAL}; "
                "give the --timezone of those that have none, such as UTC"
            )
        self._kinds[kind] = None

    def _cast_uniform(self, column: pa.Array) -> tuple[Times, str]:
        """Return times of one kind and that kind, or raise ValueError. `column` has no nulls."""
        kind, types = column.type, pa.types
        if types.is_timestamp(kind) or types.is_date(kind):
            zone = getattr(kind, "tz", None)
            return get_values(column.cast(pa.timestamp("ns", zone))), ts.IN_UTC if zone else LOCAL
        if types.is_duration(kind) or types.is_time(kind):
            unit = pa.duration("ns") if types.is_duration(kind) else pa.time64("ns")
            return get_values(column.cast(unit)), _DURATION
        if self._parser.time_format is not None:
            raise ValueError
        if types.is_integer(kind):
            times = get_values(column.cast(pa.int64()))
            ends = (Decimal(int(end)) for end in (times.min(), times.max()))
            low, high = (ts.convert_number(end).kind for end in ends)
            if low != high or (times.min() < 0 and low != "seconds"):
                raise ValueError
            return times * UNITS[low], low
        if types.is_floating(kind):
            seconds = get_values(column.cast(pa.float64()), np.float64)
            if not 1e6 < seconds.min() <= seconds.max() < ts.MAX_NUMBER / SECOND:
                raise ValueError
            # A double represents such a time only to the microsecond.
            return np.rint(seconds * 1e6).astype(np.int64) * 1000, "seconds"
        sample = column[0].as_py()
        if (sample_kind := self._parser.parse(sample).kind) in UNITS:
            return self._cast_uniform(column.cast("int64" if sample.isdecimal() else "float64"))
        if sample_kind == LOCAL:
            return self._cast_uniform(column.cast(pa.timestamp("ns")))
        is_utc = pc.all(pc.or_(pc.ends_with(column, "Z"), pc.ends_with(column, "00:00"))).as_py()
        times = get_values(column.cast(pa.timestamp("ns", "UTC")))
        return times, ts.IN_UTC if is_utc else ts.OFFSET

    def _parse_each(self, column: pa.Array, locate: Callable[[int], str]) -> Times:
        strings = mask_nulls(convert_to_strings(column, are_ids=False), KEY_NULLS)
        cells = strings.cast(pa.large_binary()).to_pylist()
        parsed: dict[bytes | None, tuple[int, bool]] = {None: (NO_TIME, False)}
        for row, cell in enumerate(cells):
            if cell not in parsed:
                text = cell.decode(errors="replace").strip()
                try:
                    time = Time(NO_TIME, "")
                    if not text.startswith(("0000-00-00", "00/00/0000")):  # MySQL's null
                        time = self._parser.parse(text)
                        self._add_kind(time.kind)
                except ValueError as error:
                    raise W2VError(f"{locate(row)}: the time {text[:60]!r} {error}") from None
                parsed[cell] = time.nanoseconds, time.kind == LOCAL
        times, is_local = np.array([parsed[c] for c in cells], np.int64).reshape(-1, 2).T.copy()
        times[is_local > 0] = self._convert_to_utc(times[is_local > 0])
        return np.asarray(times)

    def read(self, column: pa.Array, locate: Callable[[int], str]) -> Times:
        """Return `NO_TIME` for a null."""
        kind, types, times = column.type, pa.types, None
        if not (types.is_temporal(kind) or types.is_integer(kind) or types.is_floating(kind)):
            column = mask_nulls(convert_to_strings(column, are_ids=False), KEY_NULLS)
        if column.null_count < len(column):
            with suppress(ValueError):  # PyArrow's errors about values are of this class too
                values, time_kind = self._cast_uniform(column.drop_null())
                self._add_kind(time_kind)
                times = values = self._convert_to_utc(values) if time_kind == LOCAL else values
                if column.null_count:
                    times = np.full(len(column), NO_TIME)
                    times[get_values(pc.indices_nonzero(column.is_valid()))] = values
        times = self._parse_each(column, locate) if times is None else times
        self._latest = int(times.max(initial=self._latest))
        return times

    def validate_options(self, location: str, gap_has_unit: bool | None) -> None:
        """After the last batch, require the options' units to be comparable with the log's."""
        if (kind := next(iter(self._kinds), None)) is None:
            return
        latest = Time(self._latest, kind)
        is_instant, digit_count = _is_instant(latest), len(_format_digits(latest))
        template = (
            f"{location}: the times, such as {latest.nanoseconds // UNITS.get(kind, SECOND)}, are "
            "not dates or counts since 1970, so {}; give their --time-format, such as %Y%m%d%H, "
            "or give {} as a bare number in their own unit"
        )
        if gap_has_unit and not is_instant and kind != _DURATION:
            raise W2VError(template.format("their unit is unknown", "--gap"))
        if gap_has_unit is False and UNITS.get(kind, SECOND) != SECOND:
            raise SettingError(
                f"{location}: the times are in {kind}, so --gap is ambiguous; add its unit, as in "
                "30s or 30ms"
            )
        for option, bound in self._bounds.items():
            has_other_length = digit_count and len(_format_digits(bound)) != digit_count
            if is_instant and bound.nanoseconds and not _is_instant(bound):
                raise SettingError(
                    f"{option} may be a date or a count since 1970; write it as 2024-01-31 or "
                    "2024-01-31T14:30:00Z"
                )
            if not is_instant and (bound.kind not in UNITS or has_other_length):
                raise W2VError(template.format(f"{option} cannot be compared", option.split()[0]))
