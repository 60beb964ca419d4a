"""`w2v sessions`, compared with a sort in plain Python and with pandas."""

import gzip
import json
import re
from datetime import date, datetime
from itertools import groupby, pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import get_error_message, read_sessions, run_cli, run_in_process

from w2vcli._native.events import SessionLines, pack_events, sort_events
from w2vcli.errors import W2VError, W2VWarning
from w2vcli.files import inputs
from w2vcli.files.tables.arrays import make_strings
from w2vcli.files.tables.times import TimeReader
from w2vcli.text import sessions

HALF_AN_HOUR = sessions.Gap(1800 * 10**9, has_unit=True)
COLUMNS = ["--key", "user", "--item", "item", "--time", "at"]


def run_sessions(*times, **overrides):
    """Run on one user's items a, b, c... at `times`, and return the lines joined by `|`."""
    rows = (f"u;{item};{time}\n" for item, time in zip("abcdefgh", times, strict=False))
    Path("log").write_text("user;item;at\n" + "".join(rows))
    return "|".join(read_sessions("log", **overrides))


KEYS = st.builds(bytes.__add__, st.sampled_from([b"", b"k" * 7, b"k" * 30]), st.sampled_from(
    [b"a", b"ab", b"b", b"\xff", b"a\x01", b"abcdefgh"]
))  # fmt: skip
TIMES = st.integers(-3, 3) | st.integers(-(2**63) + 1, 2**63 - 2)


ITEMS = st.sampled_from([b"%d", b"%d", b"%d x", b"y  %d z"])  # an empty element leaves two spaces


@pytest.mark.parametrize("saves_keys", [False, True])
@pytest.mark.parametrize("drop_last", [0, 1, 5, 30])
@given(
    st.lists(st.lists(st.tuples(KEYS, TIMES, ITEMS), max_size=30), max_size=5), st.integers(1, 40)
)
def test_runs_are_sorted_and_merged(saves_keys, drop_last, runs, chunk_bytes):
    events, readers = [], []
    for run in runs:
        run = [(key, time, item % (len(events) + i)) for i, (key, time, item) in enumerate(run * 4)]
        keys, times, items = ([event[i] for event in run] for i in range(3))
        columns = make_strings(keys), make_strings(items), np.array(times, np.int64)
        data = sort_events([pack_events(*columns, -(2**63), 2**63 - 1)[0]])
        readers.append(iter([data[i : i + chunk_bytes] for i in range(0, len(data), chunk_bytes)]))
        events += run
    expected_text = expected_keys = b""
    for key, group in groupby(sorted(events, key=lambda event: event[:2]), lambda event: event[0]):
        group = list(group)
        ends = [b"\n" if b[1] - a[1] > 2 else b" " for a, b in pairwise(group)] + [b"\n"]
        text = b"".join(event[2] + end for event, end in zip(group, ends, strict=True))
        for line in text.splitlines():
            if len(line.split()) > drop_last:
                expected_text += line.rsplit(maxsplit=drop_last)[0] + b"\n"
                expected_keys += (key + b"\0") * saves_keys
    lines = SessionLines(readers, 2, drop_last, saves_keys)
    chunks = list(iter(lambda: lines.read(chunk_bytes), None))
    assert b"".join(text for text, _ in chunks) == expected_text
    assert b"".join(keys for _, keys in chunks) == expected_keys
    assert lines.line_count == expected_text.count(b"\n")


@pytest.mark.parametrize("gap", [0, 1], ids=["many lines", "one line"])
def test_chunks_are_bounded_for_long_keys_and_lines(gap):
    columns = make_strings([b"k" * 1000] * 5000), make_strings([b"a b"] * 5000), np.arange(5000)
    lines = SessionLines([iter([pack_events(*columns, 0, 5000)[0]])], gap, 1, True)
    chunks = list(iter(lambda: lines.read(100), None))
    assert max(len(text) + len(keys) for text, keys in chunks) < 1200


def write_events(*rows):
    records = (dict(zip(["user", "item", "at"], row, strict=True)) for row in rows)
    Path("log").write_text("".join(json.dumps(record) + "\n" for record in records))


def test_save_keys_and_drop_last():
    write_events(
        ("a b", ["x", "y", "z"], 1),
        ("a b", ["p", "", "q"], 100),
        ("b", "dropped", 1),
        ("c\t\r\né\\x", "v", 1),
        ("c\t\r\né\\x", "w", 2),
    )
    command = ["sessions", "log", *COLUMNS, "--gap", "10", "--drop-last", "1", "--save-keys"]
    expected_text, expected_keys = b"x y\np\nv\n", "a b\na b\nc\\t\\r\\né\\x\n".encode()
    assert run_cli(*command, "keys.gz").stdout == expected_text
    assert gzip.decompress(Path("keys.gz").read_bytes()) == expected_keys
    assert run_cli(*command, "-", "-o", "lines").stdout == expected_keys
    assert Path("lines").read_bytes() == expected_text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--save-keys", "keys"], r"ambiguous because the key 'a\\tb'"),
        (["--save-keys", "keys", "--drop-last", 1], "--drop-last 1 leaves no lines"),
        (["--save-keys", "keys", "--drop-last", 10**30], "leaves no lines"),
        (["--save-keys", "lines"], "is given for two outputs"),
        (["--save-keys", "log"], "is also an input"),
    ],
)
def test_an_error_replaces_neither_output(monkeypatch, options, message):
    monkeypatch.setattr(sessions, "READ_BYTES", 1)  # puts the colliding keys in different chunks
    write_events(("a\tb", "x", 1), ("a\\tb", "y", 1))
    Path("lines").write_text("old")
    with pytest.raises(W2VError, match=message):
        run_in_process("sessions", "log", *COLUMNS, "-o", "lines", *options)
    assert Path("lines").read_text() == "old"
    assert not Path("keys").exists()


def test_a_backslash_in_a_key_is_not_escaped():
    write_events(("corp\\tom", "x", 1))
    run_in_process("sessions", "log", *COLUMNS, "-o", "lines", "--save-keys", "keys")
    assert Path("keys").read_text() == "corp\\tom\n"


@pytest.mark.parametrize("threads", [1, 3])
def test_a_log_in_three_formats_and_many_runs(monkeypatch, threads):
    monkeypatch.setattr(inputs, "READ_BYTES", 4096)
    monkeypatch.setattr(sessions, "_MAX_RUN_BYTES", 8192)
    user, item, minute = np.random.default_rng(0).integers(0, [[80], [999], [900]], (3, 6000))
    log = pd.DataFrame({"user": user, "item": item, "at": pd.to_datetime(minute, unit="m")})
    log[:2000].to_csv("1.csv")
    log[2000:4000].to_json("2.jsonl", orient="records", lines=True, date_format="iso")
    log[4000:].to_parquet("3.parquet")
    log = log.astype({"user": str, "item": str}).sort_values(["user", "at"], kind="stable")
    is_start = ~(log.groupby("user")["at"].diff() <= pd.Timedelta("30min"))
    expected = log.groupby(is_start.cumsum())["item"].agg(" ".join).tolist()
    assert (
        read_sessions("1.csv", "2.jsonl", "3.parquet", gap=HALF_AN_HOUR, threads=threads)
        == expected
    )


@pytest.mark.parametrize(
    "times",
    [
        ("2024-03-01 11:00:01", "2024-03-01T10:00", "2024-03-01 10:30:00"),
        ("2024-03-01T06:00:01-05:00", "2024-03-01T12:00:00+0200", "2024-03-01T10:30:00Z"),
        ("2024-03-01T11:00:00.000000001Z", "2024/3/1 10:00", " 2024-03-01 10:30:00 UTC"),
        ("20240301T110001Z", "2024-03-01 10:00:00+00", "2024-03-01t10:30:00,0z"),
        ("Fri Mar 01 11:00:01 +0000 2024", "01/Mar/2024:11:00:00 +0100", "2024-03-01T10:30Z"),
        ("1 Mar 2024 11:00:01", "March 1, 2024 10:00 AM", "01-Mar-2024 10:30"),
        (1709290801, 1709287200, 1709289000),
        (1709290800.5, 1709287200, 1709289000.0),
        (1709290800001, 1709287200000, 1709289000000),
        ("1.709290801e12", "1709287200000.0", 1709289000000),
        (1709290800000001, 1709287200000000, 1709289000000000),
        (1709290800000000001, 1709287200000000000, 1709289000000000000),
    ],
)
def test_time_formats_are_detected(times):
    assert run_sessions(*times, gap=HALF_AN_HOUR) == "b c|a"
    assert run_sessions(*times, since="2024-03-01T10:30") == "c a"
    assert run_sessions(*times, until="2024-03-01T11:30+01:00") == "b"
    assert run_sessions(*times, since="2024-03-01", until="1709290800") == "b c"


def test_small_numbers_are_ordered_as_numbers():
    assert run_sessions(10, 9, -1, 100) == "c b a d"
    assert run_sessions(0.5, 0.25, 1, "1e-7") == "d b a c"
    assert run_sessions(0, 1800, 3601, gap=sessions.Gap(1800 * 10**9, has_unit=False)) == "a b|c"
    assert run_sessions(45292.5, 45293, 45295, gap=sessions.Gap(10**9, has_unit=False)) == "a b|c"
    assert run_sessions(1709287200, 0, gap=HALF_AN_HOUR) == "b|a"
    assert run_sessions(20240302, 20240301, 20240229, since="20240301") == "b a"
    assert run_sessions(20240302, 20240301) == run_sessions(20240301100001, 20240301100000) == "b a"


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime(2024, 3, 2), None, datetime(2024, 3, 1)], pa.timestamp("ms")),
        pa.array([1709337600, None, 1709251200], pa.timestamp("s", "Asia/Tokyo")),
        pa.array([date(2024, 3, 2), None, date(2024, 3, 1)]),
        pa.array([1709337600, None, 1709251200], pa.uint32()),
        pa.array([1709337600e3, float("nan"), 1709251200e3]),
        pa.array(["2024-03-02", "", "2024-03-01"]).dictionary_encode(),
    ],
)
def test_parquet_times(times):
    pq.write_table(pa.table({"user": [1] * 3, "item": list("abc"), "at": times}), "log")
    with pytest.warns(W2VWarning, match="skipped 1 of 3 events"):
        assert read_sessions("log", since="2024-03-01", gap=HALF_AN_HOUR) == ["c", "a"]


def test_options_resolve_ambiguous_times():
    assert run_sessions("02/01/2024", "01/02/2024", time_format="%d/%m/%Y") == "a b"
    assert (
        run_sessions("02/01/2024", "01/02/2024", time_format="%m/%d/%Y", until="2024-01-03") == "b"
    )
    mixed = "2024-07-01 12:00", "2024-07-01T11:30+01:00"
    assert run_sessions(*mixed, timezone="Europe/Paris") == "a b"
    assert run_sessions(*mixed, timezone="UTC") == "b a"
    dst_transition = "2024-03-31 01:50", "2024-03-31 03:10"
    assert run_sessions(*dst_transition, timezone="Europe/Paris", gap=HALF_AN_HOUR) == "a b"


@pytest.mark.parametrize(
    ("times", "overrides", "message"),
    [
        (["2024-01-01", "01/02/2024"], {}, "log:3: the time '01/02/2024' may have the day or"),
        (["2024-01-01", "soon"], {}, "log:3: the time 'soon' is not a time"),
        (["2024-02-30"], {}, "log:2: the time '2024-02-30' is not a time"),
        (["2024-01-01", "9999-01-01"], {}, "log:3: the time '9999-01-01' is not between"),
        ([1709287200, 1709287200000], {}, "looks like milliseconds, but earlier times are seconds"),
        (["2024-01-01", 5], {}, "log:3: the time '5' differs in type from earlier"),
        (["2024-01-01 10:00", "2024-01-01 10:00+02:00"], {}, "give the --timezone"),
        ([45292.5, 45293], {"gap": HALF_AN_HOUR}, "their unit is unknown"),
        ([20240301], {"gap": HALF_AN_HOUR}, "give their --time-format"),
        ([20240301100000], {"since": "2024-01-01"}, "--since 2024-01-01 cannot be compared"),
        ([1709287200000], {"gap": sessions.Gap(30 * 10**9, False)}, "as in 30s or 30ms"),
        ([1], {"time_format": "%Y-%m"}, "does not fit --time-format"),
        ([1], {"timezone": "Mars"}, "--timezone Mars is unknown"),
        ([1], {"since": "01/02/2024"}, "--since 01/02/2024 may have the day or"),
        ([1], {"since": "3", "until": "2"}, "is not before --until"),
        ([1], {"since": "3"}, "check --since and --until"),
        ([1], {"time": None, "gap": HALF_AN_HOUR}, "--gap needs --time"),
        ([1], {"time": "when"}, "the fields are user, item, at"),
        ([], {}, "has no events"),
        ([2024060110, 2024060311], {"gap": HALF_AN_HOUR}, "give their --time-format"),
        ([2024060110], {"since": "20240601"}, "--since 20240601 cannot be compared"),
        ([526309, 1031018], {"gap": HALF_AN_HOUR}, "their unit is unknown"),
        ([5], {"until": "2024-01-01"}, "--until 2024-01-01 cannot be compared"),
        *(
            ([time], {"since": bound}, f"--since {bound} may be a date or a count")
            for time in ("2024-06-02", 1717252200)
            for bound in ("2024", "202406", "20240601", "2024060110", "20240601103000")
        ),
        (["Mon Jun 03 22:19:49 PDT 2024"], {}, "is in PDT; give the --timezone"),
        ([1], {"time_format": "%d/%m/%Y %H:%m"}, "repeats a directive"),
        ([1], {"time_format": "%Y-%M-%d"}, "%m is the month"),
        ([1], {"time_format": "%b %d %H:%M"}, "year"),
        ([1], {"time_format": "%F %H:%M %p"}, "needs either %I with %p"),
        ([1], {"time_format": "%F %I:%M"}, "needs either %I with %p"),
        ([1], {"time_format": "%s"}, "bad directive"),
    ],
)
def test_invalid_times_and_options_are_rejected(times, overrides, message):
    with pytest.raises(W2VError, match=re.escape(message)):
        run_sessions(*times, **overrides)


def test_a_month_is_its_first_day():
    assert run_sessions("2024-03-01", "2024-11-02", "2024-11", since="2024-11") == "c b"


def test_a_zero_date_is_a_null():
    with pytest.warns(W2VWarning, match="skipped 1 of 3"):
        assert run_sessions("2024-06-01 10:00:00", "0000-00-00 00:00:00", "2024-06-02") == "a c"


def test_zone_names_in_a_format():
    options = {"time_format": "%F %H:%M %Z", "timezone": "America/Los_Angeles"}
    times = ["01:10 PST", "01:50 PDT", "09:00 UTC", "17:55 Asia/Tokyo"]  # daylight saving time ends
    assert run_sessions(*(f"2024-11-03 {time}" for time in times), **options) == "b d c a"


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "Asia/Kathmandu"])
@pytest.mark.parametrize("form", ["%F %T", "%Y/%m/%d %T"], ids=["by Arrow", "one by one"])
def test_local_times_follow_zoneinfo(zone, form):
    """2040 is past the last transition that a zone's file lists."""
    datetimes = pd.date_range("2040-03-20", "2040-04-05", freq="17min").to_pydatetime()
    column = pa.array([value.strftime(form) for value in datetimes])
    expected = [int(m.replace(tzinfo=ZoneInfo(zone)).timestamp()) * 10**9 for m in datetimes]
    assert TimeReader(zone, None).read(column, str).tolist() == expected


def test_the_unit_and_the_zone_come_from_the_type():
    def write_log(times, **options):
        pq.write_table(
            pa.table({"user": [1] * 3, "item": list("abc"), "at": times}), "log", **options
        )

    write_log(pa.array([0, 60_000, 7_200_000], pa.duration("ms")))
    assert read_sessions("log", gap=HALF_AN_HOUR) == ["a b", "c"]
    int96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    write_log(np.array(["2024-06-01T10", "2024-06-01T12", "2024-06-01T13"], "M8[us]"), **int96)
    assert read_sessions("log", timezone="Asia/Tokyo", since="2024-06-01T11:00Z") == ["b c"]
    write_log(np.array(["2024-06-01", "2024-06-02", "9999-12-31"], "M8[us]"), **int96)
    with pytest.raises(W2VError, match=r"row 3: the time '9999.* years"):
        read_sessions("log")


def test_incomplete_events_are_skipped_and_counted():
    Path("log").write_text(
        "user,item,at\nu,a,1\n,b,2\nNULL,c,3\nu, ,4\nu,e,\nu,f,NaN\n,,\nu,NA,0\n"
    )
    with pytest.warns(W2VWarning, match="skipped 5 of 8 events"):
        assert read_sessions("log") == ["NA a"]


def test_ids_stay_text_and_an_item_is_one_word():
    rows = [("7", "red mug"), ("007", "1e3"), (7, ["x", "y z"]), ("007 ", 5)]
    Path("log").write_text("".join(json.dumps({"user": u, "item": i}) + "\n" for u, i in rows))
    with pytest.warns(W2VWarning, match="red_mug"):
        assert read_sessions("log", time=None) == ["1e3 5", "red_mug x y_z"]


def test_a_long_key_is_rejected():
    Path("log").write_text(f'user,item\nu,"a"\n\n{"u" * 1001},b\n')
    with pytest.raises(W2VError, match="log:4: the key is longer"):
        read_sessions("log", time=None)


def test_the_command_within_a_memory_cap():
    log = b"user,item,at\nv,d,1700000000\nu,b,1700005400\nu,a,1700000000\nu,c,1700010801\n"
    result = run_cli("sessions", "-", *COLUMNS, "--gap", "1h30m", "--memory", "200M", input=log)
    assert (result.stdout, result.stderr) == (b"a b\nc\nd\n", b"")
    assert "such as 90s" in get_error_message("sessions", "-", *COLUMNS, "--gap", "soon", status=2)
    assert "give at least" in get_error_message(
        "sessions", "-", *COLUMNS, "--memory", "1M", input=log
    )
