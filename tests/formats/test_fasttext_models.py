"""fastText's model files, compared with gensim and fastText itself."""

import gzip
import mmap
import random
import struct
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from oracles import FASTTEXT_MODEL, RECORDED, list_gensim_files, make_fasttext_corpus
from support import get_error_message, run_cli

import w2vcli
from w2vcli.data.subwords import NgramRows, NgramScheme, SharedNgrams
from w2vcli.data.vector_set import Predictor, VectorSet
from w2vcli.errors import W2VError, W2VWarning
from w2vcli.files.inputs import find_file
from w2vcli.formats.fasttext_model import format_fasttext_model
from w2vcli.formats.vector_reader import read_vectors
from w2vcli.settings import TrainSettings

WORDS = ["</s>", "the", "then", "a", "naïve", "naïvely", "語", "日本語", "aaaaaaa", "😀x"]
OOV_WORDS = ["thence", "naïveté", "本語", "b", "zzzzzz", "хозяйка"]
MODEL_BYTES = FASTTEXT_MODEL.read_bytes()
INPUT_ROW_COUNT, DIM = struct.unpack_from("<i", MODEL_BYTES, 68)[0] + 100, 5
INPUT_SHAPE_OFFSET = MODEL_BYTES.index(struct.pack("<2q", INPUT_ROW_COUNT, DIM))
OUTPUT_SHAPE_OFFSET = INPUT_SHAPE_OFFSET + 16 + 4 * INPUT_ROW_COUNT * DIM + 1


def read_model(data, encoding=None, **options):
    Path("model.bin").write_bytes(data)
    return read_vectors(find_file("model.bin", encoding), **options)


def make_synthetic_model(scheme=(3, 6, 500), words=WORDS, **flags):
    """Return a random VectorSet and the bytes of its fastText model file."""
    rng, words = np.random.default_rng(0), [word.encode() for word in words]
    matrix, output = rng.normal(size=(2, len(words), 7)).astype(np.float32)
    subwords, settings = None, TrainSettings(**flags)
    if scheme:
        shared = SharedNgrams(NgramScheme(*scheme), words)
        rows = rng.normal(size=(shared.row_count + len(words), 7)).astype(np.float32)
        rows[0] = 0
        subwords = NgramRows(shared, rows).build_subwords(matrix, threads=1)
    counts = np.arange(len(words), 0, -1, dtype=np.uint64)
    predictor = Predictor(output, settings.ns_exponent) if settings.negative else None
    vectors = VectorSet(words, matrix, counts, predictor, subwords, flags)
    return vectors, b"".join(format_fasttext_model(vectors, threads=2))


def get_vector(vectors, word):
    word = word.encode()
    return (
        vectors.matrix[vectors.row_index[word]]
        if word in vectors.row_index
        else vectors.get_oov_vector(word)
    )


def assert_same_vectors(vectors, words, expected, rtol=1e-7):
    actual = [get_vector(vectors, word) for word in words]
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-5)


@pytest.mark.live_oracle
@pytest.mark.parametrize(
    ("name", "command", "encoding"),
    [
        ("skipgram", "skipgram -bucket 100 -t 1", "utf-8"),
        ("cbow", "cbow -bucket 200 -minn 1 -maxn 3 -t 1", "utf-8"),
        ("cp852", "skipgram -bucket 100", "cp852"),
        ("supervised", "supervised", "utf-8"),
        ("supervised-ngrams", "supervised -wordNgrams 3 -minn 2 -maxn 3 -bucket 97", "utf-8"),
    ],
)
def test_fasttext_writes_the_recorded_models(oracle, name, command, encoding):
    lines = make_fasttext_corpus().splitlines(keepends=True)
    if name.startswith("supervised"):
        lines = [f"__label__{int('work' in line)} {line}" for line in lines]
    Path("corpus").write_text("".join(lines), encoding, errors="ignore")
    flags = f"-input corpus -output {name} -dim 5 -thread 1 -verbose 0"
    subprocess.run(["fasttext", *command.split(), *flags.split()], check=True)
    oracle.check_file(f"{name}.bin")
    oracle.check_file(f"{name}.vec")


def test_ngram_hashes_match_gensim(oracle):
    rng = random.Random(0)
    code_points = [range(0x80), range(0x80, 0x800), range(0x800, 0xD800), range(0x10000, 0x110000)]
    cases = []
    for _ in range(300):
        ranges = rng.choices(code_points, [6, 2, 1, 1], k=rng.randrange(10))
        word, minn = "".join(chr(rng.choice(points)) for points in ranges), rng.randint(1, 4)
        cases.append((word, minn, minn + rng.randrange(4), 2_000_000))
    hashes = oracle.open("gensim").call_each("ft_ngram_hashes", cases)
    for (word, *scheme), expected in zip(cases, hashes, strict=True):
        starts, entries = NgramScheme(*scheme).hash_ngrams([b"before", word.encode(), b"after"])
        assert sorted(entries[starts[1] : starts[2]]) == sorted(expected)


def assert_matches_gensim(oracle, path):
    actual = read_vectors(find_file(str(path)), threads=2)
    model = oracle.open("gensim_fasttext_model", path)
    words = model.get("index_to_key")
    assert actual.words == [word.encode() for word in words]
    assert actual.counts.tolist() == model.get("counts")
    # gensim computes n-grams for </s>, and fastText does not.
    words = sorted({*words, *OOV_WORDS} - {"</s>"})
    assert_same_vectors(actual, words, model.get_vectors(words))
    np.testing.assert_array_equal(actual.predictor.output_weights, np.float32(model.get("syn1neg")))
    assert actual.predictor.ns_exponent == 0.5


@pytest.mark.parametrize(
    "path",
    [
        FASTTEXT_MODEL,
        RECORDED / "cbow.bin",
        *list_gensim_files("lee_fasttext.bin", "lee_fasttext_new.bin", "non_ascii_fasttext.bin"),
        *list_gensim_files("crime-and-punishment.bin", "toy-model.bin"),
    ],
)
def test_real_models_match_gensim(oracle, path):
    assert_matches_gensim(oracle, path)


def test_unversioned_model_matches_gensim(oracle):
    # It has no magic number, version, count of pruned buckets or quantization flags.
    parts = (
        MODEL_BYTES[8:84],
        MODEL_BYTES[92 : INPUT_SHAPE_OFFSET - 1],
        MODEL_BYTES[INPUT_SHAPE_OFFSET : OUTPUT_SHAPE_OFFSET - 1],
    )
    Path("old.bin").write_bytes(b"".join(parts) + MODEL_BYTES[OUTPUT_SHAPE_OFFSET:])
    assert_matches_gensim(oracle, "old.bin")


CLASSIFIERS = [RECORDED / "supervised.bin", *list_gensim_files("pang_lee_polarity_fasttext.bin")]


@pytest.mark.parametrize(
    "path",
    [
        FASTTEXT_MODEL,
        RECORDED / "cbow.bin",
        *list_gensim_files("crime-and-punishment.bin"),
        *CLASSIFIERS,
    ],
)
def test_real_models_match_their_vec_files(path):
    actual = read_vectors(find_file(str(path)))
    expected = read_vectors(find_file(str(path.with_suffix(".vec"))))
    assert actual.words == expected.words
    np.testing.assert_allclose(actual.matrix, expected.matrix, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("path", CLASSIFIERS)
def test_classifier_has_no_predictor_or_subwords(path):
    vectors = read_vectors(find_file(str(path)))
    assert (vectors.predictor, vectors.get_oov_vector) == (None, None)


@pytest.mark.parametrize("path", [RECORDED / "cp852.bin", *list_gensim_files("cp852_fasttext.bin")])
def test_recoded_model_hashes_ngrams_in_original_encoding(path):
    data = path.read_bytes()
    raw, recoded = read_model(data), read_model(data, "cp852")
    assert "který".encode("cp852") in raw.words
    assert recoded.words == [word.decode("cp852").encode() for word in raw.words]
    np.testing.assert_array_equal(recoded.matrix, raw.matrix)
    np.testing.assert_array_equal(
        recoded.get_oov_vector("kterýž".encode()), raw.get_oov_vector("kterýž".encode("cp852"))
    )
    with pytest.raises(W2VError, match="is not in utf-8; check --encoding"):
        read_model(data, "utf-8")


SYNTHETIC_MODEL_OPTIONS = [
    {},
    {"scheme": (1, 2, 7), "ns_exponent": -0.25, "cbow": False},
    {"scheme": (5, 5, 20_000), "hs": True, "negative": 0},
    {"scheme": None, "ns_exponent": 0.5},
]


@pytest.mark.parametrize("flags", SYNTHETIC_MODEL_OPTIONS)
def test_written_model_loads_in_w2v_and_gensim(oracle, flags):
    vectors, data = make_synthetic_model(**flags)
    actual, gensim_model = read_model(data), oracle.open("gensim_fasttext_vectors", "model.bin")
    oov_words = OOV_WORDS if vectors.get_oov_vector else []
    assert actual.words == vectors.words
    assert actual.counts.tolist() == vectors.counts.tolist()
    assert_same_vectors(
        vectors, WORDS + oov_words, [get_vector(actual, word) for word in WORDS + oov_words]
    )
    assert_same_vectors(
        vectors, WORDS[1:] + oov_words, gensim_model.get_vectors(WORDS[1:] + oov_words)
    )
    if vectors.predictor:
        np.testing.assert_array_equal(
            actual.predictor.output_weights, vectors.predictor.output_weights
        )
        assert actual.predictor.ns_exponent == vectors.predictor.ns_exponent
    else:
        assert actual.predictor is None


@pytest.mark.parametrize("flags", SYNTHETIC_MODEL_OPTIONS)
def test_written_model_loads_in_fasttext(oracle, flags):
    vectors, data = make_synthetic_model(**flags)
    Path("model.bin").write_bytes(data)
    words = WORDS + OOV_WORDS * bool(vectors.get_oov_vector)
    expected = oracle.open("fasttext", "model.bin").call("print_word_vectors", words)
    assert_same_vectors(vectors, words, expected, rtol=5e-5)  # it prints five digits


def test_private_rows_are_equal_and_unused_buckets_are_zero():
    vectors, _ = make_synthetic_model((3, 6, 10**6))
    subwords, word = vectors.get_oov_vector, "😀x".encode()  # which shares no n-gram
    np.testing.assert_allclose(subwords(word), vectors.matrix[-1], atol=1e-6)
    assert not subwords(b"qqq").any()


def test_regular_file_is_mapped_and_streams_are_buffered():
    plain = read_model(MODEL_BYTES)
    memory = plain.get_oov_vector.rows
    while isinstance(memory, np.ndarray):
        memory = memory.base
    assert isinstance(memory.obj, mmap.mmap)
    Path("model.bin.gz").write_bytes(gzip.compress(MODEL_BYTES))
    compressed = read_vectors(find_file("model.bin.gz"), limit=3)
    np.testing.assert_array_equal(compressed.matrix, plain.matrix[:3])
    np.testing.assert_array_equal(
        compressed.get_oov_vector(b"thence"), plain.get_oov_vector(b"thence")
    )
    run_cli("convert", "-", "-o", "piped.vec", input=MODEL_BYTES)
    piped = np.loadtxt("piped.vec", skiprows=1, usecols=range(1, 1 + DIM), encoding="utf-8")
    np.testing.assert_allclose(piped, plain.matrix, atol=1e-6)


def test_invalid_words_are_skipped():
    vectors, data = make_synthetic_model(words=["a", "x" * 1001, "b\nc", "", "a", "d"])
    with pytest.warns(W2VWarning, match=r"4 word\(s\) .* are skipped"):
        actual = read_model(data)
    assert actual.words == [b"a", b"d"]
    np.testing.assert_allclose(actual.matrix, vectors.matrix[[0, 5]], atol=1e-5)


def patch_model(offset, struct_format, *values):
    data = bytearray(MODEL_BYTES)
    struct.pack_into(struct_format, data, offset, *values)
    return bytes(data)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (patch_model(4, "<i", 13), "version 13"),
        (patch_model(8, "<i", 2**31 - 1), "-dim 2147483647"),
        (patch_model(48, "<i", 2**31 - 1), "-maxn 2147483647"),
        (patch_model(40, "<i", -1), "counts in its header are inconsistent"),
        (patch_model(40, "<i", 2**31 - 1), "input matrix has shape|needs .* MB"),
        (patch_model(64, "<2i", 2**31 - 1, 2**31 - 1), "within its dictionary|needs .* MB"),
        (patch_model(84, "<q", 2**62), "within its dictionary"),
        (patch_model(INPUT_SHAPE_OFFSET - 1, "?", True), r"quantized fastText model \(.ftz\)"),
        (patch_model(INPUT_SHAPE_OFFSET, "<q", 2**60), "input matrix has shape"),
        (patch_model(OUTPUT_SHAPE_OFFSET, "<q", 2**60), "within its output matrix"),
        (patch_model(INPUT_SHAPE_OFFSET + 16, "<f", np.inf), "not a finite number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corrupt_model_is_rejected_before_allocation(data, message, compress):
    tracemalloc.start()
    try:
        with pytest.raises(W2VError, match=message):
            read_model(compress(data))
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_model_truncated_at_any_offset_is_rejected():
    for length in [*range(4, 130), *range(130, len(MODEL_BYTES), 37), len(MODEL_BYTES) - 1]:
        with pytest.raises(W2VError, match="truncated"):
            read_model(MODEL_BYTES[:length])
    assert "fastText model, but it ends within" in get_error_message("similar", "model.bin", "the")


def test_nonfinite_bucket_row_raises():
    vectors, _ = make_synthetic_model((3, 6, 10**6))
    vectors.get_oov_vector.rows[0] = np.nan
    with pytest.raises(W2VError, match="an n-gram of 'qqq'"):
        vectors.get_oov_vector(b"qqq")


@pytest.mark.parametrize("name", ["supervised.bin", "supervised-ngrams.bin"])
def test_classifier_sentence_vectors_match_fasttext(oracle, name):
    lines = [*make_fasttext_corpus().splitlines()[:20], "", "naïve unseen __label__1 work"]
    expected = oracle.open("fasttext", RECORDED / name).call("print_sentence_vectors", lines)
    actual = w2vcli.load(RECORDED / name).embed([line.split() for line in lines])
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)


def test_floret_files_are_rejected_by_name():
    mode_and_hash_count = struct.pack("<2i", 2, 2)
    for data in (
        MODEL_BYTES[:52] + mode_and_hash_count + MODEL_BYTES[52:],
        b"2 2 4 5 2 2166136261 < >\n0 1 2\n",
    ):
        with pytest.raises(W2VError, match="floret"):
            read_model(data)
