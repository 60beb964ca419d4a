"""A field of JSON Lines, CSV, TSV or Parquet yields the same text as the equivalent plain file."""

import csv
import gzip
import io
import json
import re
import sys
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import generate_zipf_lines, get_error_message, hide_modules, read_field, run_cli

from w2vcli.errors import W2VError, W2VWarning
from w2vcli.files import inputs
from w2vcli.files.corpus_files import find_corpus
from w2vcli.files.sharding import select_shard
from w2vcli.files.tables import blocks, delimited
from w2vcli.files.text_chunks import read_corpus
from w2vcli.progress import SILENT
from w2vcli.settings import TableFormat


def encode_csv(texts, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([("id", "text"), *enumerate(texts)])
    return file.getvalue().encode()


def encode_parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


ENCODERS = {
    "jsonl": lambda texts: "".join(json.dumps({"text": text}) + "\n" for text in texts).encode(),
    "csv": encode_csv,
    "semicolons": lambda texts: encode_csv(texts, delimiter=";", quoting=csv.QUOTE_ALL),
    "tsv": lambda texts: encode_csv(texts, delimiter="\t"),
    "parquet": lambda texts: encode_parquet(
        {"text": pa.array(texts, pa.string())}, row_group_size=300
    ),
}


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(inputs, "READ_BYTES", 13)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 40)


@pytest.mark.parametrize("file_format", ENCODERS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(texts=st.lists(st.none() | st.text('ab é語",;\t\n\\'), max_size=12))
def test_each_record_is_one_line(file_format, tiny_blocks, texts):
    table_format = TableFormat(quoting="double" if file_format == "tsv" else None)
    lines = read_field(ENCODERS[file_format](texts), threads=1, table_format=table_format).split(
        "\n"
    )
    assert [line.split() for line in lines] == [(text or "").split() for text in [*texts, ""]]


@pytest.mark.parametrize("file_format", ENCODERS)
def test_many_blocks_compressed_and_multithreaded(file_format, monkeypatch):
    monkeypatch.setattr(inputs, "READ_BYTES", 4096)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 4096)
    text = generate_zipf_lines(10_000)
    data = ENCODERS[file_format](text.splitlines())
    assert read_field(data, threads=3) == read_field(gzip.compress(data), threads=1) == text


@pytest.mark.parametrize("file_format", ["jsonl", "csv", "parquet"])
def test_record_spanning_several_blocks(file_format):
    texts = ["a", "long\n" * 699_999 + "long", "b"]
    assert read_field(ENCODERS[file_format](texts)) == f"a\n{'long ' * 699_999}long\nb\n"


def test_directory_and_pipe_give_same_vocabulary(corpus):
    lines = corpus.read_text("utf-8").splitlines()
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for index, file_format in enumerate(ENCODERS):
        part = lines[len(lines) * index // 5 : len(lines) * (index + 1) // 5]
        Path(f"parts/{index}.{file_format}").write_bytes(ENCODERS[file_format](part))
    vocab = ["vocab", "--min-count", 1]
    expected = run_cli(*vocab, corpus).stdout
    assert run_cli(*vocab, "parts", "--field", "text").stdout == expected
    assert run_cli(*vocab, "-", "--field", "text", input=ENCODERS["csv"](lines)).stdout == expected


def test_table_is_not_split_across_ranks():
    for name in "ab":
        Path(name).write_bytes(encode_csv([f"{name}\n{name}"] * 100))
    sources = find_corpus(["a", "b"], field="text")
    shards = [b"".join(read_corpus(select_shard(sources, rank, 3), SILENT)) for rank in range(3)]
    assert b"".join(shards) == b"a a\n" * 100 + b"b b\n" * 100


@pytest.mark.parametrize(
    "data",
    [
        '\ufeffid,text\r\n1,"a, b"\r\n2,007\r\n',
        'id,text\r1,"a,\rb"\r2,007',
        "sep=;\nid;text\n1;a, b\n2;007\n",
        'Reviews, by text, 2024\n\nid,text\n1,"a, b"\n\n  \n2,007\n\n',
        'Reviews,,\n,,\nid,text,"two\nlines"\n1,"a, b",\n2,007,\n',
        'id, text\n1, "a, b"\n2, 007\n',
        'id,text\n1,"a, b",,\n2,007,\n',
        'id,text\n1,"a, b"\n\ufeffid,text\n2,007\n',
        ',text\n0,"a, b"\n1,007\n',
        "ID;TEXT\n1;a, b\n2;007\n",
        "Text\n\nText;text\n1;a, b\n2;007\n",
        "id|text\n1|a, b\n2|007\n",
        'text\n"a, b"\n007\n',
        "Reviews\n\ntext\na, b\n007\n",
        "id\ttext\n1\ta, b\n2\t007\n".encode("utf-16"),
        '\ufeff{"text": "a, b"}\r\n\r\n{"text": "007"}',
        '{"text": ["a,", "b"]}\n{"text": "007", "other": NaN}\n',
        '{"text": "a,\\u0000b", "x": 1}\n\ufeff{"x": [], "text": ["007"]}\n',
    ],
)
def test_export_dialects(data):
    assert read_field(data) == "a, b\n007\n"


def test_encodings():
    assert read_field("id;text\n1;café\n".encode("cp1252"), encoding="cp1252") == "café\n"
    assert read_field('{"text": "café"}'.encode("utf-16le"), encoding="utf-16le") == "café\n"
    assert (
        read_field(b"id,text\n1,caf\xe9\n") == read_field(b'{"text": "caf\xe9"}') == "caf\udce9\n"
    )
    assert read_field(r'{"text": "cut \ud83d"}') == "cut \ufffd\n"


def test_tsv_quotes_may_be_literal():
    assert read_field('id\ttext\n1\t"Hi" she said\n2\t"open\n3\tc\n') == '"Hi" she said\n"open\nc\n'
    assert read_field('id\ttext\n1\t"open\n2\tb\n') == '"open\nb\n'


def test_empty_records_keep_their_lines():
    assert read_field('null\n{}\n{"text": null}\n{"text": []}\n{"text": "a"}\n') == "\n\n\n\na\n"
    assert read_field("text\na\n\nb\n") == "a\n\nb\n"
    assert read_field("id,text\n,\n2,b\n") == "\nb\n"


@pytest.mark.parametrize("first", ["", "7", '"a"', "[1]", '["a"]'])
@pytest.mark.parametrize("value", ["1e3", "1.0", "1.50", "12345678901234567890123", "true", "8"])
def test_json_values_keep_source_text(tiny_blocks, first, value):
    data = "".join(
        f'{{"text": {literal}}}\n' for literal in (first, first, value, value) if literal
    )
    assert read_field(data, threads=1).split()[-2:] == [value, value]


def test_dotted_names():
    records = [{"a": None}, {"a": {"b.c": {"d": "x"}, "e": 1}}, {"a": {"b.c": None, "e": 2}}]
    lines = "".join(json.dumps(record) + "\n" for record in records)
    for data in (lines, encode_parquet({"a": [record["a"] for record in records]})):
        assert read_field(data, "a.b.c.d") == "\nx\n\n"
        assert read_field(data, "a.e") == "\n1\n2\n"
    assert read_field(lines + '{"a": "text"}', "a.e") == "\n1\n2\n\n"
    for data in ('{"a.b": "x"}', "n,a.b\n1,x", encode_parquet({"a.b": ["x"]})):
        assert read_field(data, "a.b") == "x\n"


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array([["a", None, "b"], None, []]), "a b||"),
        (pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)), "1 2|3 4"),
        (pa.array(["x", None, "x"]).dictionary_encode(), "x||x"),
        (pa.array([1.0, None, 2.5]), "1||2.5"),
        (pa.array([b"\0\xff"], pa.binary(2)), "00ff"),
        (pa.nulls(2), "|"),
        (pa.array([[["a"], ["b", "c"]], None, [None, ["d"]]]), "a b c||d"),
        (pa.array([[1, 2], None, [3]], pa.list_view(pa.int8())), "1 2||3"),
        (
            pa.array([12345678901.0, 1e20, float("nan"), 0.1]),
            "12345678901|100000000000000000000||0.1",
        ),
        (pa.array([0.1, 7], pa.float32()), "0.1|7"),
        (pa.array(map(Decimal, ("0", "100", "2.50")), pa.decimal128(38, 10)), "0|100|2.5"),
        (pa.array([UUID(int=1).bytes, None], pa.uuid()), f"{UUID(int=1)}|"),
        (pa.array([b"a b", b"\\N"]), "a b|"),
        (pa.array(["a", "NULL", "NA"], pa.string_view()), "a||NA"),
    ],
)
def test_parquet_types(column, text):
    lines = read_field(encode_parquet({"text": column})).splitlines()
    assert "|".join(" ".join(line.split()) for line in lines) == text


def test_list_element_stays_one_token():
    for data in (
        '{"text": ["in", " New\\n York"]}',
        encode_parquet({"text": [["in", "New York"]]}),
    ):
        with pytest.warns(W2VWarning, match="as in 'New_York'"):
            assert read_field(data) == "in New_York\n"


def test_names_are_not_patterns():
    Path("a1.parquet").write_bytes(encode_parquet({"x": ["wrong"]}))
    field = 'x"; select *'
    assert read_field(encode_parquet({field: ["right"]}), field, "a[1].parquet") == "right\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Title\n\nid,body\n1,a\n", "no field 'text'; the fields are id, body"),
        ("id,kind\n1,image\n2,text\n3,text\n", "the fields are id, kind"),
        ('{"id": 1}\n{"body": "a"}\n', "no field 'text'; the fields are id, body"),
        (encode_parquet({"id": [1], "a": [{"b": 1}]}), "the fields are id, a.b"),
        ("text,text\na,b\n", "table:1: two columns are named"),
        ('id,text\n1,"a\nb"\n2,c, d\n', "table:4: expected 2 fields as in line 1, got 3"),
        ("id,text\n" + "1,a\n" * 50 + "b\n", "table:52: expected 2 fields as in line 1, got 1"),
        ('id,text\n1,a\n2,"b\n3,c\n', "table:3: a quoted field is never closed"),
        ('id,text\n1,"a\n2,"b"\n', "table:2: a quoted field has text after it"),
        ('{"text": "a"}\n' * 50 + '\n{"text": "b', "table:52: is not a JSON record"),
        ('{"text": "a"}{"text": "b"}\n', "table:1: is not a JSON record (extra data"),
        ('{\n  "text": "a"\n}\n', "jq -c"),
        ('[{"text": "a"}]', "is a JSON array"),
        ('{"text": "a"}\n7\n', "table:2: '7' is not a JSON object"),
        ('{"text": "a"}\n{"text": {"en": "b"}}', "table:2: the field 'text' is not text"),
        ('{"text": [{"a": 1}]}', "table:1: the field 'text' is not text"),
        (encode_parquet({"text": [{"en": "a"}]}), "name one of text.en"),
        (encode_parquet({"text": pa.array([[("a", 1)]], pa.map_("str", "int8"))}), "is not text"),
        (encode_parquet({"text": ["a"]})[:-9], "cannot be read as Parquet"),
        (b"PK\3\4\0\0", "save it as CSV"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "binary",
)
def test_errors_include_location(tiny_blocks, data, message):
    with pytest.raises(W2VError, match=re.escape(message)):
        read_field(data)


def test_oversized_record_is_rejected(tiny_blocks, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_RECORD_BYTES", 100)
    with pytest.raises(W2VError, match="table:3: the record is longer"):
        read_field('id,text\n1,a\n2,"b\n' + "3,c\n" * 100)


@pytest.mark.parametrize("name", ["t.jsonl", "t.NDJSON.gz", "t.parquet", "t.json", "t.csv"])
def test_table_without_field_is_rejected(name):
    with pytest.raises(W2VError, match="give --field NAME"):
        read_field("a,b\n1,2\n" if name == "t.csv" else '{"text": "a b"}\n', None, name)


def test_table_on_stdin_is_read_as_text():
    assert read_field("a b, c\n", None, "prose.csv") == "a b, c\n"
    for name, data in [("t.csv", "id,text\n1,a b\n"), ("wiki_00", '{"text": "a"}\n')]:
        with pytest.raises(W2VError, match="--field"):
            read_field(data, None, name)
    assert run_cli("vocab", "-", "--min-count", 1, input=b"a,b\n").stdout == b"</s> 1\na,b 1\n"
    Path("t.jsonl").write_text("{}")
    assert "--field" in get_error_message("vocab", "t.jsonl")


def test_vocabulary_files_have_no_fields():
    assert "--field" in get_error_message("vocab", "--merge", "-", "--field", "text", status=2)


def test_repeated_field_flag_is_rejected():
    assert "twice" in get_error_message("vocab", "-", "--field", "title", "--field=body", status=2)


def test_plain_text_has_no_fields():
    with pytest.raises(W2VError, match="looks like plain text"):
        read_field("it was the best of times\nit was the worst of times\n")


def test_text_output_rejects_parquet_suffix():
    assert "PARQUET" in get_error_message("vocab", "-", "-o", "words.parquet", input=b"a", status=2)
    assert not Path("words.parquet").exists()


def test_plain_text_commands_import_neither_pyarrow_nor_numpy():
    for command in (["vocab", "-", "-min-count", 1], ["tokenize", "-", "--web"]):
        run_cli(*command, program=hide_modules("pyarrow", "numpy"), input=b"a")


def test_without_pyarrow(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(W2VError, match=re.escape('pip install ".[tables]"')):
        read_field("text\na\n")
