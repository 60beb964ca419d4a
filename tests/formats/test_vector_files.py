import gzip
import io
import locale
import pickle
import shutil
import sqlite3
import subprocess
import warnings
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from oracles import FASTTEXT_MODEL, GENSIM_DATA, RECORDED, list_gensim_files
from support import get_error_message, list_files, run_cli, write_source

import w2vcli
from w2vcli.cli.commands.align import align
from w2vcli.cli.commands.convert import convert
from w2vcli.cli.commands.smooth import smooth
from w2vcli.cli.commands.train import train
from w2vcli.data.vector_set import VectorSet
from w2vcli.errors import W2VError, W2VWarning
from w2vcli.files import inputs
from w2vcli.formats.vector_reader import read_vectors
from w2vcli.formats.vector_writer import format_vectors

WORDS = [b"the", "naïve".encode(), b"1984", b"-", b"\xff"]
MATRIX = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
ROWS = [
    word + b" " + " ".join(map(repr, row.tolist())).encode()
    for word, row in zip(WORDS, MATRIX, strict=True)
]
GLOVE = b"\n".join(ROWS) + b"\n"
TEXT = b"5 3\n" + GLOVE
BINARY = b"5 3\n" + b"".join(
    b"%s %s\n" % (w, row.tobytes()) for w, row in zip(WORDS, MATRIX, strict=True)
)
# Before fastText had a magic number, a version and a count of pruned buckets.
OLD_FASTTEXT_MODEL = FASTTEXT_MODEL.read_bytes()[8:84] + FASTTEXT_MODEL.read_bytes()[92:]
FILE_VARIANTS = {
    "binary": BINARY,
    "binary without newlines": b"5 3\n"
    + b"".join(w + b" " + r.tobytes() for w, r in zip(WORDS, MATRIX, strict=True)),
    "gzip binary": gzip.compress(BINARY + b"\n\n"),
    "text": TEXT,
    "glove": GLOVE,
    "three numbers in the header": b"5 3 0\n" + GLOVE,
    "binary with three numbers": BINARY.replace(b"5 3", b"5 3 0", 1),
    "column header": b"word\tx\ty\tz\n" + GLOVE.replace(b" ", b"\t"),
    "spreadsheet": b"\n\n5\t3\t\t\n" + GLOVE.replace(b" ", b"\t") + b"\t\t\t\n",
    "glove with a byte order mark": b"\xef\xbb\xbf" + GLOVE[:-1],
    "windows": b"\xef\xbb\xbf" + TEXT.replace(b"\n", b" \r\n") + b"\r\n\r\n",
    "cr and tabs": TEXT.replace(b"\n", b"\r").replace(b" ", b"\t"),
}


def parse_bytes(data, limit=None):
    return read_vectors(write_source(data, "v")[0], limit, threads=2)


@pytest.mark.parametrize("chunk_bytes", [70, 2**20])
@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_all_file_variants_load_the_same_vectors(monkeypatch, variant, chunk_bytes):
    monkeypatch.setattr(inputs, "READ_BYTES", chunk_bytes)
    for limit in (None, 2, 9):
        vectors = parse_bytes(FILE_VARIANTS[variant], limit)
        assert vectors.words == WORDS[:limit]
        assert vectors.matrix.tobytes() == MATRIX[:limit].tobytes()


@pytest.mark.parametrize(
    "path",
    [
        *sorted(RECORDED.glob("*.vec")),
        *list_gensim_files(
            "crime-and-punishment.vec",
            "lee_fasttext.vec",
            "pang_lee_polarity_fasttext.vec",
            "toy-model.vec",
            *(path.name for path in sorted(GENSIM_DATA.glob("*.1-10.cbow1*"))),
            "test_glove.txt",
            "high_precision.kv.txt",
            "high_precision.kv.bin",
            "euclidean_vectors.bin",
            "poincare_vectors.bin",
            "word2vec_pre_kv_c",
            "w2v_keyedvectors_load_test.modeldata",
        ),
    ],
)
def test_real_files_match_gensim(oracle, path):
    options = {"binary": path.suffix == ".bin", "no_header": "glove" in path.name}
    expected = oracle.open("gensim_word2vec", path, unicode_errors="surrogateescape", **options)
    vectors = w2vcli.load(path)
    assert vectors.words == expected.get("index_to_key")
    np.testing.assert_array_equal(vectors.matrix, np.float32(expected.get("vectors")))


@pytest.mark.parametrize("options", [{}, {"binary": True}, {"write_header": False}])
def test_files_written_by_gensim_load_exactly(oracle, options):
    words = ["the", "naïve", "1984", "-", "語"]
    matrix = MATRIX * np.float32([1e-9, 1, 1e12])
    vectors = parse_bytes(
        bytes.fromhex(oracle.open("gensim").call("save_vectors", words, matrix, options))
    )
    assert vectors.words == [word.encode() for word in words]
    np.testing.assert_array_equal(vectors.matrix, matrix)


def test_words_with_spaces_load_and_duplicates_are_skipped():
    with pytest.warns(W2VWarning, match="repeat a word, such as 'a'"):
        vectors = parse_bytes("a 1 2\n. . . 3 4\na 5 6\nRoute 66 7 8\n".encode("utf-16"))
    assert vectors.words == [b"a", b". . .", b"Route 66"]
    assert vectors.matrix.tolist() == [[1, 2], [3, 4], [7, 8]]
    assert "'. . .' has a space" in get_error_message("convert", "v", "-o", "v.bin", "-q")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (BINARY[:-5], "expected 5 rows, found 4"),
        (TEXT.replace(b"5 3", b"7 3", 1), "expected 7 rows, found 5"),
        (BINARY.replace(b"5 3", b"4 3", 1), "expected 4 rows, found 5"),
        (BINARY.replace(b"5 3", b"9" * 15 + b" 3", 1), "expected 999,999,999,999,999 rows"),
        (b"2 3\na 1 2\nb 1 2 3\n", "v:2: the row has fewer than 3 values"),
        (b"a 1 2\n\nb 0.5 1 2\n", "v:3: the row has more than 2 values"),
        (b"a 1 2\nb nan 1\n", "v:2: a value is not a finite number"),
        (b"1 1\na " + np.float32("inf").tobytes(), "row 1: a value is not a finite number"),
        (b"1 99999999999\n", "1 to 10,000 values"),
        (b"some prose\n", "1 to 10,000 values"),
        (b"", "is empty"),
        (FASTTEXT_MODEL.read_bytes()[:999], "a fastText model"),
        (OLD_FASTTEXT_MODEL[:999], "a fastText model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_file_error_message(data, message):
    with pytest.raises(W2VError) as caught:
        parse_bytes(data)
    assert message in str(caught.value)


@settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(list(FILE_VARIANTS.values())),
    st.integers(0, 300),
    st.integers(0, 300),
    st.binary(max_size=4),
)
def test_corrupt_file_raises_or_loads_valid_vectors(data, offset, removed_count, inserted):
    with suppress(W2VError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        vectors = parse_bytes(data[:offset] + inserted + data[offset + removed_count :])
        assert len(set(vectors.words)) == len(vectors.matrix) > 0
        assert np.isfinite(vectors.matrix).all()


def test_text_round_trips_float32_with_shortest_digits():
    rng = np.random.default_rng(0)
    values = rng.integers(2**32, size=300_000, dtype=np.uint32).view(np.float32)
    powers_of_ten = np.float32(10.0) ** np.arange(-8, 8, dtype=np.float32)
    edges = [
        -0.0,
        0,
        1e-45,
        0.1,
        *powers_of_ten,
        *np.nextafter(powers_of_ten, 0),
        *np.nextafter(powers_of_ten, 1e9),
    ]
    values = np.concatenate([edges, rng.normal(size=100_000), values[np.isfinite(values)]]).astype(
        "f"
    )
    matrix = values[: len(values) // 100 * 100].reshape(-1, 100)
    text = b"".join(
        format_vectors(VectorSet([b"w%d" % n for n in range(len(matrix))], matrix), "text")
    )
    assert parse_bytes(text).matrix.tobytes() == matrix.tobytes()
    numpy_matrix = np.array(
        [line.split()[1:] for line in text.decode().splitlines()[1:]], np.float32
    )
    assert numpy_matrix.tobytes() == matrix.tobytes()
    assert text.splitlines()[1].startswith(b"w0 -0 0 1.40129846e-45 0.1 ")


def test_convert_writes_each_layout():
    Path("v").write_bytes(BINARY)
    for name in ("v.txt.gz", "v.npy", "v.tsv"):
        run_cli("convert", "v", "-o", name)
    assert run_cli("convert", "v.txt.gz", "-o", "-", "--to", "binary").stdout == BINARY
    np.testing.assert_array_equal(np.load("v.npy"), MATRIX)
    np.testing.assert_array_equal(np.loadtxt("v.tsv", np.float32, delimiter="\t"), MATRIX)
    for name in ("v.words.txt", "v.metadata.tsv"):
        assert Path(name).read_bytes().splitlines() == WORDS
    flags = ["--to", "glove", "--limit", "1", "--normalize", "--precision", "3"]
    normalized = tuple(MATRIX[0] / np.linalg.norm(MATRIX[0]))
    assert run_cli("convert", "v", "-o", "-", *flags).stdout == b"the %.3f %.3f %.3f\n" % normalized
    assert "--words" in get_error_message("convert", "v", "-o", "-", "--to", "npy", status=2)


def run_command(command, *args):
    result = CliRunner().invoke(command, [*map(str, args)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def make_random_matrix(row_count, dim):
    return np.random.default_rng(row_count).normal(size=(row_count, dim)).astype(np.float32)


def format_binary(words, matrix, end=b"\n", header_dim=None):
    rows = (word + b" " + row.tobytes() + end for word, row in zip(words, matrix, strict=True))
    return b"%d %d\n" % (len(words), header_dim or matrix.shape[1]) + b"".join(rows)


def make_words(count):
    return [b"w%d" % n for n in range(count)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"2 3\nking 1 2 3 4\nqueen 4 5 6 7\n", "v:2: the row has more than 3 values"),
        (b"3 2\na 900 .1 .2\nb 800 .3 .4\nc 70 .5 .6\n", "v:2: the row has more than 2"),
        (b"2 3\nking 1 2\nqueen 4 5\n", "v:2: the row has fewer than 3"),
        (b"3 2\na 1 2\nb 3 4 5\nc 6 7\n", "v:3: the row has more than 2"),
        (b"3 2\na 0.1 0.2\nb 0.9 0.1 0.1\nc 0.3 0.1\n", "v:3: the row has more than 2"),
        (b"3 2\na 0.1 0.2\nb -7.25 0.1 0.1\nc 0.3 0.1\n", "v:3: the row has more than 2"),
        (b"a 1 2 3\nb 4 5\nc 6 7\n", "v:1: the row has more than 2"),
        (b"a 1\nb 4 5\nc 6 7\n", "v:1: the row has fewer than 2"),
        (b"a 0.1 0.2 b 0.3 0.4\nc 0.5 0.6\nd 0.7 0.8\n", "v:1: the row has more than 2"),
        ("3 4\n北 1\n上海上海 1 2 3 4\nb 1 2 3 4\n".encode(), "v:2: the row has fewer than 4"),
    ],
)
def test_inconsistent_row_lengths_are_rejected(data, message):
    with pytest.raises(W2VError, match=message):
        parse_bytes(data)


@pytest.mark.parametrize("header", [b"", b"3 2\n"])
@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("word", [b"web 2.0", b"Route 66", b". . .", b"at a@b.com", b"a 7 b"])
def test_occasional_words_with_spaces_load(word, index, header):
    words = [b"a", b"b"]
    words.insert(index, word)
    vectors = parse_bytes(header + b"".join(b"%s 0.%d 0.1\n" % (w, n) for n, w in enumerate(words)))
    assert vectors.words == words
    np.testing.assert_allclose(vectors.matrix, [[0, 0.1], [0.1, 0.1], [0.2, 0.1]])


@pytest.mark.parametrize("layout", ["text", "glove", "binary", "binary with newlines"])
@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("word", ["", " ", "  ", "\n", "h" * 1200], ids=lambda word: repr(word[:3]))
def test_invalid_word_skips_only_its_row(oracle, word, index, layout):
    words, matrix = ["a", "b"], make_random_matrix(3, 20)
    words.insert(index, word)
    options = {"binary": layout == "binary", "write_header": layout != "glove"}
    saved = oracle.open("gensim").call("save_vectors", words, matrix, options)
    Path("v").write_bytes(bytes.fromhex(saved))
    if layout == "binary with newlines":
        Path("v").write_bytes(format_binary([word.encode() for word in words], matrix))
    with pytest.warns(W2VWarning, match=f"v: 1 row.* row {index + 1}, .* skipped"):
        vectors = w2vcli.load("v")
    assert vectors.words == ["a", "b"]
    np.testing.assert_array_equal(vectors.matrix, np.delete(matrix, index, 0))


@pytest.mark.parametrize("word", [b"new york", b"foo bar", b"a b"])
@pytest.mark.parametrize("end", [b"", b"\n"])
def test_binary_word_with_space_is_rejected(word, end):
    with pytest.raises(W2VError, match="row 2: expected a word without spaces"):
        parse_bytes(format_binary([b"a", word, b"b"], make_random_matrix(3, 50), end))


def test_encoding_applies_to_binary_words():
    Path("v").write_bytes(
        format_binary(["北京".encode("gbk"), "上海".encode("gbk")], make_random_matrix(2, 2))
    )
    assert w2vcli.load("v", encoding="gbk").words == ["北京", "上海"]
    with pytest.raises(W2VError, match="is not in utf-8; check encoding"):
        w2vcli.load("v", encoding="utf-8")


def serialize_with(save, *args):
    save(file := io.BytesIO(), *args)
    return file.getvalue()


UNSUPPORTED_FILES = [
    *(
        (
            format_binary(
                make_words(row_count), make_random_matrix(row_count, dim).astype(dtype), end, 10
            ),
            message,
        )
        for dtype, dim, message in [
            ("f8", 10, "has 64-bit floats"),
            ("f2", 10, "has 16-bit floats"),
            ("f4", 11, "expected 10 values per row as in the header, found 11"),
            ("f4", 9, "expected 10 values per row as in the header, found 9"),
        ]
        for row_count in (2, 40)
        for end in (b"", b"\n")
    ),
    (pickle.dumps({"a": MATRIX}), "a pickle"),
    (serialize_with(np.savez, MATRIX), "a zip archive"),
    (serialize_with(np.save, MATRIX), "with no words; list them in v.words.txt"),
    (b"0.5\t0.25\n-0.5\t0.75\n", "with no words"),
    (b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5"),
    (make_random_matrix(9, 9).astype("f8").tobytes(), "no word2vec header"),
    (b'{"a": [0.5, 1]}', "JSON"),
    (b"word,x,y\na,0.5,1\nb,0.5,2\n", "is CSV"),
    (b'"a"\t"0.5"\t"1"\n', "v:1: a value is not a finite number: '\"0.5\"'"),
    ("a \u22120.5 1\nb \u22120.5 2\n".encode(), "v:1: a value is not a finite number"),
    (b"a, 0.5, 1\nb, 0.5, 2\n", "is CSV"),
    (b"2 2\na;0,5;1\nb;0,5;2\n", "is CSV"),
    (b"2 2\na 0,5 -0,25\nb 0,125 1,0\n", "v:2: the values have decimal commas"),
    (b"a\t0,5\t1\nb\t0,125\t1,0\n", "v:1: the values have decimal commas"),
]


@pytest.mark.parametrize(
    ("data", "message"), UNSUPPORTED_FILES, ids=[m for _, m in UNSUPPORTED_FILES]
)
def test_unsupported_format_is_identified_and_not_reported_as_corrupt(data, message):
    with pytest.raises(W2VError, match=message) as caught:
        parse_bytes(data)
    assert "corrupt" not in str(caught.value)


def test_sqlite_database_is_identified():
    with closing(sqlite3.connect("v.magnitude")) as database:
        database.execute("create table magnitude (key text)")
    with pytest.raises(W2VError, match="an SQLite database"):
        w2vcli.load("v.magnitude")


def read_with_target_tool(oracle, layout):
    if layout == "npy":
        return Path("out.words.txt").read_text("utf-8").split("\n")[:-1], np.load("out.npy")
    if layout == "projector":
        lines = Path("out.metadata.tsv").read_text("utf-8").split("\n")
        labels = [line for line in lines if line.replace("\ufeff", "").strip()]
        assert "\t" not in "".join(labels)
        return labels, np.loadtxt("out.tsv", np.float32, delimiter="\t")
    options = {"binary": layout == "binary", "no_header": layout == "glove"}
    gensim = oracle.open("gensim_word2vec", "out", **options)
    return gensim.get("index_to_key"), np.float32(gensim.get("vectors"))


@pytest.mark.parametrize("layout", ["binary", "text", "glove", "npy", "projector"])
def test_save_round_trips_or_raises(oracle, layout):
    name, matrix = (
        {"npy": "out.npy", "projector": "out.tsv"}.get(layout, "out"),
        make_random_matrix(3, 2),
    )
    supported = ["\xa0", "\u3000", "\x0c", "\u2028", "a\tb", "7", "0.5", "nan", "#", '"']
    for word in [*supported, "\t", "end\r", "\tx", "a\t0.5", "\ufeff", "\ufeffx", "web 2.0", "x y"]:
        for words in ([word, "a", "b"], ["a", word, "b"]):
            for file in list_files():
                Path(file).unlink()
            try:
                w2vcli.Vectors(VectorSet([w.encode() for w in words], matrix)).save(name, layout)
            except W2VError:
                assert word not in supported
                assert not list_files()
                continue
            actual = w2vcli.load(name)
            np.testing.assert_array_equal(actual.matrix, matrix)
            assert actual.words == words or layout == "projector"
            if (layout, word) != ("glove", "x y"):  # as in GloVe's own files
                expected_words, expected_matrix = read_with_target_tool(oracle, layout)
                assert expected_words == actual.words
                np.testing.assert_array_equal(expected_matrix, matrix)


def test_save_rejects_first_row_that_parses_as_header():
    with pytest.raises(W2VError, match="starts with the word '1'"):
        w2vcli.Vectors(VectorSet([b"1", b"a"], np.ones((2, 1), "f"))).save("out", "glove")


def test_underscores_flag_replaces_whitespace_in_words():
    Path("v").write_bytes(b"a 1 2\n. . . 3 4\nRoute\t66 5 6\n")
    run_command(convert, "v", "-o", "v.bin", "--underscores")
    assert w2vcli.load("v.bin").words == ["a", "._._.", "Route_66"]
    Path("v").write_bytes(b"a_b 1 2\na b 3 4\n")
    with pytest.raises(W2VError, match="rename two words to 'a_b'"):
        run_command(convert, "v", "-o", "v.bin", "--underscores")


@pytest.mark.parametrize("name", ["v.npy", "v.npy.gz", "v.tsv"])
def test_sidecar_word_count_must_match_row_count(name):
    w2vcli.Vectors(VectorSet(WORDS, MATRIX)).save(name)
    assert w2vcli.load(name, limit=2).words == ["the", "naïve"]
    sidecar_path = Path("v.metadata.tsv" if name == "v.tsv" else "v.words.txt")
    for count in (4, 6):
        sidecar_path.write_bytes(b"\n".join(make_words(count)))
        with pytest.raises(W2VError, match=f"has {count} words for the 5 rows"):
            w2vcli.load(name)


def test_train_and_align_infer_layout_from_suffix(corpus):
    flags = [corpus, "-size", 4, "-iter", 1, "-threads", 1, "-q"]
    run_command(train, *flags, "-o", "v.bin", "--save-context", "c.bin")
    run_command(train, *flags, "-o", "v.npy", "--save-context", "c.tsv")
    run_command(align, "v.npy", "v.bin", "-o", "a.npy", "--report", "drift.csv")
    vectors, context = w2vcli.load("v.bin"), w2vcli.load("c.bin")
    np.testing.assert_array_equal(np.load("v.npy"), vectors.matrix)
    np.testing.assert_array_equal(np.loadtxt("c.tsv", "f"), context.matrix)
    np.testing.assert_allclose(np.load("a.npy"), vectors.matrix, atol=1e-4)
    for name in ("v.words.txt", "c.metadata.tsv", "a.words.txt"):
        assert Path(name).read_text("utf-8").splitlines() == vectors.words
    assert b"," in Path("drift.csv").read_bytes().splitlines()[0]
    run_command(train, *flags, "-o", "text.tsv", "-binary", 0)
    assert Path("text.tsv").read_bytes().startswith(b"%d 4\n</s> " % len(vectors))
    assert not Path("text.metadata.tsv").exists()


@pytest.mark.skipif(not shutil.which("localedef"), reason="builds a German locale")
def test_numbers_do_not_depend_on_the_locale(corpus, tmp_path, monkeypatch):
    result = subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"])
    if result.returncode:
        pytest.skip("the locale's source is missing")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    matrix = np.array([[1.25e-7, 0.5, 123456.5, 1e30]], np.float32)

    def write_outputs():
        vectors = w2vcli.Vectors(VectorSet([b"a"], matrix))
        vectors.save("short")
        vectors.save("fixed", precision=12)
        np.testing.assert_array_equal(w2vcli.load("short").matrix, matrix)
        run_command(smooth, corpus, "-n", 2, "-o", "table", "-q")
        run_command(smooth, corpus, "-n", 2, "--method", "kneser-ney", "--arpa", "arpa", "-q")
        return [Path(name).read_bytes() for name in ("short", "fixed", "table", "arpa")]

    expected, original_locale = write_outputs(), locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "de_DE.UTF-8")
    try:
        assert locale.localeconv()["decimal_point"] == ","
        assert write_outputs() == expected
    finally:
        locale.setlocale(locale.LC_NUMERIC, original_locale)


def test_align_keeps_words_with_spaces_in_text():
    words = [b"new york", *make_words(20)]
    w2vcli.Vectors(VectorSet(words, make_random_matrix(21, 2))).save("v", "glove")
    run_command(align, "v", "v", "-o", "a.txt", "--report", "drift", "-q")
    assert w2vcli.load("a.txt").words[0] == "new york"


@pytest.mark.parametrize(("scale", "end"), [(2e-19, b""), (1e30, b"\n")])
def test_extreme_binary_values_are_not_mistaken_for_misaligned_rows(scale, end):
    matrix = make_random_matrix(500, 4) * np.float32(scale)
    np.testing.assert_array_equal(
        parse_bytes(format_binary(make_words(500), matrix, end)).matrix, matrix
    )
