import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import read_word2vec
from support import (
    compute_expected_vocabulary,
    format_vocabulary_pairs,
    generate_zipf_lines,
    get_error_message,
    list_files,
    run_cli,
)

from w2vcli.data.vector_set import VectorSet
from w2vcli.formats.vector_writer import format_vectors


def test_gensim_reads_both_layouts(oracle):
    corpus = Path("corpus.txt")
    corpus.write_text(generate_zipf_lines(2000, type_count=30))
    for name in ("v.bin", "v.txt", "v.bin.gz"):
        # The exact engine writes the same bytes on every processor.
        flags = ["-size", "37", "-threads", "1", "--engine", "exact", "-sample", "0"]
        result = run_cli("train", corpus, "-o", name, *flags)
        assert result.stdout == result.stderr == b""
    binary = oracle.open("gensim_word2vec", "v.bin", binary=True)
    text = oracle.open("gensim_word2vec", "v.txt")
    words = [word for word, _ in compute_expected_vocabulary(corpus.read_bytes(), 5)]
    assert (
        binary.get("index_to_key") == text.get("index_to_key") == [word.decode() for word in words]
    )
    matrix = np.float32(binary.get("vectors"))
    np.testing.assert_equal(read_word2vec("v.bin", binary=True), (text.get("index_to_key"), matrix))
    np.testing.assert_array_equal(read_word2vec("v.txt")[1], np.float32(text.get("vectors")))
    np.testing.assert_allclose(text.get("vectors"), matrix, atol=6e-7, rtol=0)
    rows = (b"%s %s\n" % (word, row.tobytes()) for word, row in zip(words, matrix, strict=True))
    expected = b"%d 37\n" % len(words) + b"".join(rows)
    assert Path("v.bin").read_bytes() == gzip.decompress(Path("v.bin.gz").read_bytes()) == expected


@given(st.lists(st.floats(width=32, allow_nan=False) | st.floats(-9, 9, width=32), min_size=1))
def test_text_values_match_printf(values):
    values += [-0.0, 2**-7, 3 * 2**-7, 0.9999995, -4.9e-7, 4.5e9, 4.6e9]  # ties, carries, limits
    matrix = np.array([values], np.float32)
    expected = f"1 {len(values)}\n</s> " + "".join(f"{value:f} " for value in matrix[0].tolist())
    assert (
        b"".join(format_vectors(VectorSet([b"</s>"], matrix), "word2vec")).decode()
        == expected + "\n"
    )


def test_single_thread_output_depends_only_on_seed(corpus):
    output, same_seed_output, other_seed_output = (
        run_cli("train", corpus, "-o", "-", "--threads", "1", "--seed", seed).stdout
        for seed in "778"
    )
    assert output == same_seed_output != other_seed_output


def test_single_and_double_dash_flags_are_equivalent(corpus):
    flags = {"train": corpus, "output": "v", "size": 9, "window": 3, "sample": "1e-2", "hs": 1}
    flags |= {"negative": 2, "threads": 1, "iter": 2, "min-count": 9, "alpha": 0.03, "classes": 0}
    flags |= {"debug": 0, "binary": 1, "save-vocab": "words", "cbow": 0, "report": "report"}
    run_cli("train", *(part for name, value in flags.items() for part in (f"-{name}", value)))
    single_dash_output, report = Path("v").read_bytes(), json.loads(Path("report").read_text())
    run_cli("train", *(f"--{name}={value}" for name, value in flags.items()))
    assert Path("v").read_bytes() == single_dash_output
    assert read_word2vec("v", binary=True)[1].shape[1] == 9
    assert Path("words").read_bytes() == format_vocabulary_pairs(
        compute_expected_vocabulary(corpus.read_bytes(), 9)
    )
    expected = {"size": 9, "window": 3, "sample": 0.01, "hs": True, "negative": 2, "epochs": 2}
    expected |= {"min_count": 9, "alpha": 0.03, "cbow": False, "seed": 0, "max_vocab": None}
    assert report["settings"] == expected | {
        "ns_exponent": 0.75,
        "fixed_window": False,
        "engine": "fast",
        "deterministic": False,
        "init_weight": 1,
        "freeze": False,
        "subwords": False,
        "minn": 3,
        "maxn": 6,
        "bucket": 2_000_000,
    }


def test_binary_0_overrides_file_extension(corpus):
    run_cli("train", corpus, "-o", "v.bin", "-binary", "0", "--max-vocab", "10")
    assert len(read_word2vec("v.bin")[0]) == 11


def test_save_vocab_alone_skips_training_and_read_vocab_reproduces_model(corpus):
    run_cli("train", "-train", corpus, "-save-vocab", "words")
    assert list_files() == ["corpus.txt", "words"]
    flags = ["train", corpus, "-o", "-", "-threads", "1"]
    assert run_cli(*flags, "-read-vocab", "words").stdout == run_cli(*flags).stdout


def test_context_vectors_score_real_pairs_above_others():
    Path("pairs.txt").write_text("".join(f"left{n} right{n}\n" for n in range(20)) * 200)
    run_cli("train", "pairs.txt", "-o", "in.txt", "--save-context", "out.bin", "-sample", "0")
    words, inputs = read_word2vec("in.txt")
    output_words, outputs = read_word2vec("out.bin", binary=True)
    for n in range(20):
        assert output_words[np.argmax(outputs @ inputs[words.index(f"left{n}")])] == f"right{n}"


def test_report_has_counts_settings_and_loss(corpus):
    report = json.loads(
        run_cli("train", corpus, "-o", "v", "--report", "-", "--fixed-window").stdout
    )
    assert report["counts"]["words"] == 20_000
    assert report["counts"]["lines"] == corpus.read_bytes().count(b"\n")
    assert report["settings"]["alpha"] == 0.05
    assert report["settings"]["fixed_window"]
    assert report["words_per_second"] > 0
    assert report["instruction_set"] in ("avx512", "avx2", "neon", "portable")
    assert len(report["loss"]) == 5
    assert 0 < report["loss"][-1] < report["loss"][0] < 6 * np.log(2)


@pytest.mark.parametrize("flags", [["-v"], ["-debug", "2"], ["-vq"]])
def test_verbose_prints_plain_lines(corpus, flags):
    log = run_cli("train", corpus, "-o", "v", *flags).stderr
    assert b"w2v: epoch 5 of 5: mean loss" in log
    assert b"\r" not in log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-ouput v.bin", "no such option: -ouput; did you mean -output?"),
        ("--mincount=3", "did you mean --min-count?"),
        ("-vocab-size 3", "no such option: -vocab-size"),
        ("-save-vocab -binary 1", "-save-vocab needs a value"),
        ("-size ten", "'ten' is not a valid integer"),
        ("-size 10001", "--size 10001 is out of range; give a finite number from 1 to 10,000"),
        ("-size 0", "--size 0"),
        ("-window 0", "--window 0"),
        ("-window 10001", "--window 10001"),
        ("-negative 1001", "--negative 1001"),
        ("-threads 1025", "--threads 1025"),
        ("-threads 0", "--threads 0"),
        ("-iter 0", "--iter 0"),
        ("-alpha 0", "--alpha 0"),
        ("-alpha nan", "--alpha nan"),
        ("-sample -1", "--sample -1"),
        ("-sample inf", "--sample inf"),
        ("--seed -1", "--seed -1"),
        ("-hs 0 -negative 0", "nothing to train"),
        ("-hs 1 -negative 0 --save-context c", "--save-context needs negative sampling"),
        ("--report v", "given for two outputs"),
        ("--report corpus.txt", "is also an input"),
    ],
)
def test_usage_error_exits_2_and_writes_nothing(corpus, flags, message):
    assert message in get_error_message("train", corpus, "-o", "v", *flags.split(), status=2)
    assert list_files() == ["corpus.txt"]


def test_corpus_and_output_are_required(corpus):
    assert "no corpus" in get_error_message("train", "-o", "v", status=2)
    assert "no output" in get_error_message("train", corpus, status=2)
    assert "train" in get_error_message("trian", status=2)


def test_unknown_instruction_set_is_rejected(corpus, monkeypatch):
    monkeypatch.setenv("W2V_SIMD", "mmx")
    assert "choose from" in get_error_message("train", corpus, "-o", "v", status=2)


def test_add_context_writes_the_sum(corpus):
    flags = ["train", corpus, "-threads", "1", "-size", "8", "-o"]
    run_cli(*flags, "plain.bin", "--save-context", "context.bin")
    run_cli(*flags, "sum.bin", "--add-context")
    inputs_only, context, total = (
        read_word2vec(f"{name}.bin", binary=True)[1] for name in ("plain", "context", "sum")
    )
    assert context.any()
    assert (total == inputs_only + context).all()
    message = get_error_message(
        *flags, "v", "--add-context", "-hs", "1", "-negative", "0", status=2
    )
    assert "--add-context needs negative sampling" in message


def test_first_duplicate_flag_wins_only_in_word2vec_script(corpus):
    flags = ["-train", corpus, "-size", "7", "--size=9", "-output", "first", "-o", "last"]
    subprocess.run([Path(sys.executable).with_name("word2vec"), *flags], check=True, timeout=120)
    assert read_word2vec("first")[1].shape[1] == 7
    assert list_files() == ["corpus.txt", "first"]
    run_cli("train", *flags[:5], "-o", "last")
    assert read_word2vec("last")[1].shape[1] == 9
