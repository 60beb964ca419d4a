"""Ids, partition directories and corrupt data in typed tables."""

import json
import resource
import subprocess
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import W2V_COMMAND, make_resource_limiter, needs_linux, read_field, read_sessions

from w2vcli.errors import W2VError, W2VWarning
from w2vcli.files.inputs import find_file
from w2vcli.files.tables.columns import TableReader
from w2vcli.settings import DETECTED_FORMAT


def test_an_id_is_the_same_token_in_every_format():
    frame = pd.DataFrame({"user": [7.0] * 3, "item": [12345678901.0, None, 2.5], "at": [1, 2, 3]})
    frame.to_csv("1.csv")
    frame.to_json("2.jsonl", orient="records", lines=True)
    frame.to_parquet("3.parquet")
    items = pa.array([Decimal(12345678901), None, Decimal("2.5")], pa.decimal128(38, 10))
    pq.write_table(pa.table({"user": [b"7"] * 3, "item": items, "at": [1, 2, 3]}), "4.parquet")
    with pytest.warns(W2VWarning, match="skipped 4 of 12"):
        lines = read_sessions("1.csv", "2.jsonl", "3.parquet", "4.parquet")
    assert lines == [" ".join(["12345678901"] * 4 + ["2.5"] * 4)]


def test_binary_keys_stay_distinct():
    users = [n.to_bytes(8) for n in (1, 256, 1, 256)]
    items = pa.array([UUID(int=n).bytes for n in range(4)], pa.uuid())
    pq.write_table(pa.table({"user": users, "item": items, "at": [1, 2, 3, 4]}), "log")
    assert read_sessions("log") == [f"{UUID(int=n)} {UUID(int=n + 2)}" for n in (0, 1)]


def test_null_markers_are_neither_keys_nor_items():
    keys = [f"{key},a,1" for key in ("NA", "null", "None", "\\N", "NaN", "-")]
    items = [f"7,{item},2" for item in ("e", "\\N", "NULL", "nan", "NA")]
    Path("log").write_text("\n".join(["user,item,at", *keys, *items]))
    with pytest.warns(W2VWarning, match="skipped 9 of 11"):
        assert read_sessions("log") == ["e NA"]


@pytest.mark.parametrize("name", ["log.jsonl", "log.parquet"])
def test_lists_of_structs(name):
    events = [[{"id": 10, "at": 2}, {"id": 20, "at": 1}], None, [{"id": 30, "at": 3}]]
    records = [{"user": 1, "e": value} for value in events]
    Path("log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    pq.write_table(pa.Table.from_pylist(records), "log.parquet")
    assert read_field(Path(name).read_bytes(), "e.id") == "10 20\n\n30\n"
    assert read_sessions(name, item="e.id", time="e.at") == ["20 10 30"]
    with pytest.raises(W2VError, match="not a list of the same length"):
        read_sessions(name, item="user", time="e.at")


def test_spark_markers_are_skipped_and_other_underscores_are_data():
    for name in ("part-0.csv", "_2024.csv", "_temporary/0/part-0.csv"):
        Path("log", name).parent.mkdir(parents=True, exist_ok=True)
        Path("log", name).write_text("user,item,at\n1,a,1\n")
    for name in ("_SUCCESS", "_committed_12", "_started_12", "_common_metadata"):
        Path("log", name).write_text('{"added": []}')
    assert read_sessions("log") == ["a a"]
    Path("log/_delta_log").mkdir()
    with pytest.raises(W2VError, match="Delta Lake"):
        read_sessions("log")


def test_hive_partitions_are_columns():
    table = pa.table(
        {"user": ["u", "u", "u", None], "item": ["a/b", "c", "c", "d"], "at": range(4)}
    )
    pq.write_to_dataset(table, "log", partition_cols=["user", "item"])
    Path("log/user=other").mkdir()
    Path("log/user=other/0.csv").write_text("user,item,at\nu,e,9\n")  # overrides the partition
    with pytest.warns(W2VWarning, match="skipped 1 of 5"):
        assert read_sessions("log") == ["a/b c c e"]


def test_parquet_checksums_are_verified():
    table = pa.table({"text": ["the quick fox"]})
    pq.write_table(table, "t", write_page_checksum=True, write_statistics=False)
    with pytest.raises(W2VError, match="checksum"):
        read_field(Path("t").read_bytes().replace(b"quick", b"quack"))


@pytest.mark.parametrize("is_list", [False, True])
def test_a_batch_is_bounded_by_its_decoded_size(is_list):
    column = pa.DictionaryArray.from_arrays([0] * 3000 + [1] * 3000, ["a", "b" * 10_000])
    column = pa.ListArray.from_arrays(range(6001), column) if is_list else column
    pq.write_table(pa.table({"text": column}), "t", store_schema=False)
    reader = TableReader(DETECTED_FORMAT, threads=1)
    sizes = list(map(len, reader.read_lines(find_file("t"), "text", lambda _: None)))
    assert (sum(sizes), max(sizes) <= 2**23) == (3000 * 10_003, True)


@needs_linux
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet"])
def test_address_space_limit_gives_result_or_error(name):
    frame = pd.DataFrame({"text": ["a b"] * 10})
    frame.to_csv("t.csv"), frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    for megabytes in (300, 420, 1300):
        result = subprocess.run(
            [*W2V_COMMAND, "vocab", name, "--field", "text"],
            capture_output=True,
            preexec_fn=make_resource_limiter(resource.RLIMIT_AS, megabytes << 20),
        )
        if result.returncode:
            assert (result.returncode, b"ulimit -v" in result.stderr) == (1, True), result.stderr
        else:
            assert result.stdout == b"</s> 10\na 10\nb 10\n"
    assert result.returncode == 0
