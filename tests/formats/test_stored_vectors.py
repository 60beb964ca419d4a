"""Reading vectors from checkpoints and memory-mapped .npy files."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from support import compute_expected_vocabulary, needs_linux

import w2vcli
from w2vcli.cli.commands.align import align
from w2vcli.cli.commands.convert import convert
from w2vcli.cli.commands.train import train
from w2vcli.data.row_index import RowIndex
from w2vcli.errors import SettingError, W2VError, W2VWarning
from w2vcli.files import inputs
from w2vcli.formats.vector_reader import read_vectors

MATRIX = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)
WORDS = [f"w{row}" for row in range(len(MATRIX))]


def run_command(command, *args):
    result = CliRunner().invoke(command, [*map(str, args), "-q"], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def read_file(path, **options):
    return read_vectors(inputs.find_file(path), **options)


def save_npy(matrix=MATRIX, words=WORDS, name="v"):
    np.save(f"{name}.npy", matrix)
    Path(f"{name}.words.txt").write_text("\n".join(words))
    return Path(f"{name}.npy")


def train_with_checkpoint(corpus, *flags):
    run_command(
        train, corpus, "-size", 7, "-iter", 1, "-threads", 1, "--checkpoint", "run.ck", *flags
    )


def test_checkpoint_loads_vectors_counts_and_output_weights(corpus):
    train_with_checkpoint(corpus, "-o", "v.bin", "--save-context", "c.bin")
    Path("compressed").write_bytes(gzip.compress(Path("run.ck").read_bytes()))
    for path, limit in (("run.ck", None), ("compressed", 9)):
        stored = read_file(path, limit=limit)
        pairs = list(zip(stored.words, stored.counts, strict=True))
        assert pairs == compute_expected_vocabulary(corpus.read_bytes(), 5)[:limit]
        np.testing.assert_array_equal(stored.matrix, read_file("v.bin").matrix[:limit])
        np.testing.assert_array_equal(
            stored.predictor.output_weights, read_file("c.bin").matrix[:limit]
        )
    run_command(convert, "run.ck", "-o", "again.bin")
    assert Path("again.bin").read_bytes() == Path("v.bin").read_bytes()


def test_checkpoint_replaced_during_read_loads_consistently(corpus, monkeypatch):
    train_with_checkpoint(corpus, "-o", "v.bin")
    monkeypatch.setattr(inputs, "READ_BYTES", 1000)

    class CheckpointReplacer(w2vcli.Progress):
        def advance_to(self, done):
            if done == 2000:
                train_with_checkpoint(corpus, "-o", "later.bin", "--seed", 2)

    stored = read_file("run.ck", progress=CheckpointReplacer())
    np.testing.assert_array_equal(stored.matrix, read_file("v.bin").matrix)
    assert not np.array_equal(stored.matrix, read_file("later.bin").matrix)


@needs_linux
def test_uncompressed_npy_is_memory_mapped():
    path = save_npy()
    stored = read_file("v.npy")
    (line,) = (line for line in open("/proc/self/maps") if str(path.resolve()) in line)  # noqa: SIM115
    start, stop = (int(bound, 16) for bound in line.split()[0].split("-"))
    assert start <= stored.matrix.ctypes.data < stop


def test_modifying_mapped_rows_does_not_modify_file():
    rotation = np.linalg.qr(MATRIX[:5])[0]
    original_bytes = save_npy().read_bytes()
    save_npy(MATRIX @ rotation, name="old")
    run_command(convert, "v.npy", "-o", "unit.npy", "--normalize")
    run_command(align, "v.npy", "old.npy", "-o", "rotated.npy", "--report", "report")
    norms = np.linalg.norm(MATRIX, axis=1, keepdims=True)
    np.testing.assert_allclose(np.load("unit.npy"), MATRIX / norms, atol=1e-6)
    np.testing.assert_allclose(np.load("rotated.npy"), MATRIX @ rotation, atol=1e-5)
    assert Path("v.npy").read_bytes() == original_bytes


def test_mapped_vectors_can_overwrite_their_source_file():
    original_bytes = save_npy().read_bytes()
    vectors = w2vcli.load("v.npy")
    vectors.save("v.npy")
    assert Path("v.npy").read_bytes() == original_bytes
    np.testing.assert_array_equal(vectors.matrix, MATRIX)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f2", "<f8"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_nonfinite_value_error_names_the_word(dtype, value):
    matrix = MATRIX.astype(dtype)
    matrix[31, 4] = value
    save_npy(matrix)
    with pytest.raises(W2VError, match=r"v\.npy: a value is not a finite number.*'w31'"):
        read_file("v.npy", threads=2)
    np.testing.assert_array_equal(read_file("v.npy", limit=31).matrix, matrix[:31])


def test_large_values_load_only_within_float32_range():
    save_npy(MATRIX * np.float32(1e37))
    assert read_file("v.npy").matrix.max() > 1e37
    save_npy(MATRIX.astype(np.float64) * 1e39)
    with pytest.raises(W2VError, match="not a finite number"):
        read_file("v.npy")


def test_truncated_npy_is_rejected():
    path = save_npy()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(W2VError, match="expected 40 rows, found 39"):
        read_file("v.npy")


def test_npy_without_columns_is_rejected():
    save_npy(MATRIX[:, :0])
    with pytest.raises(W2VError, match="values after the word, not 0"):
        read_file("v.npy")


def test_trailing_blank_lines_in_sidecar_are_ignored():
    save_npy(words=[*WORDS, "", "  ", ""])
    assert w2vcli.load("v.npy").words == WORDS


def test_invalid_words_of_mapped_file_are_skipped():
    original_bytes = save_npy(MATRIX[:5], ["a", "a", "x" * 1001, "", "b"]).read_bytes()
    with pytest.warns(W2VWarning) as caught:
        stored = read_file("v.npy")
    assert len(caught) == 2
    assert stored.words == [b"a", b"b"]
    np.testing.assert_array_equal(stored.matrix, MATRIX[[0, 4]])
    assert Path("v.npy").read_bytes() == original_bytes


def test_convert_within_preserves_row_order():
    save_npy()
    Path("list").write_bytes(b"\xef\xbb\xbfw7\r\nw2\r\n\r\nw7\r\nw30")
    run_command(convert, "v.npy", "-o", "subset.bin", "--within", "list")
    assert read_file("subset.bin").words == [b"w2", b"w7", b"w30"]
    np.testing.assert_array_equal(read_file("subset.bin").matrix, MATRIX[[2, 7, 30]])


@pytest.mark.parametrize("flags", [["--limit", 3], ["--within", "list"]])
def test_convert_does_not_overwrite_input_sidecar(flags):
    save_npy()
    Path("list").write_text("w1")
    with pytest.raises(SettingError, match=r"v\.words\.txt: is also an input"):
        run_command(convert, "v.npy", "-o", "v.npy.gz", *flags)
    run_command(convert, "v.npy", "-o", "v.npy.gz")
    assert w2vcli.load("v.npy").words == w2vcli.load("v.npy.gz").words == WORDS


@given(st.lists(st.binary(max_size=2), max_size=70), st.binary(max_size=2))
def test_row_index_matches_dict(words, other):
    index, expected = RowIndex(words), {word: words.index(word) for word in words}
    assert list(index.items()) == list(expected.items())
    assert (len(index), other in index) == (len(expected), other in expected)
    assert index.get(other, -1) == expected.get(other, -1)
    assert index.max_word_bytes == max(map(len, words), default=0)
    assert pickle.loads(pickle.dumps(index)) == expected
