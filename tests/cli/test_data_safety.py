"""No command or call loses data, leaks it, or ignores an argument."""

import json
import os
import stat
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import generate_zipf_lines, get_error_message, run_cli, run_in_process

import w2vcli
from w2vcli import W2VError

SMALL = {"size": 4, "epochs": 1, "threads": 1}
SUBWORDS = SMALL | {"subwords": True, "bucket": 500}


def get_mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize(("name", "lost"), [("m.bin", "n-grams"), ("m.ck", "training state")])
def test_plain_vectors_never_replace_a_model(corpus, name, lost):
    w2vcli.train(corpus, **SUBWORDS, save_model="m.bin", checkpoint="m.ck", output="v.bin")
    before = Path(name).read_bytes()
    for save in (
        lambda: w2vcli.load(name).save(name),
        lambda: w2vcli.load("v.bin").save(name, "fasttext"),
        lambda: w2vcli.train(corpus, **SMALL, output=name),
        lambda: w2vcli.train(corpus, **SMALL, save_model=name),
        lambda: run_in_process("convert", "v.bin", "-o", name),
        lambda: run_in_process("align", "v.bin", "v.bin", "-o", name),
    ):
        with pytest.raises(W2VError, match=f"contains {lost}"):
            save()
    assert Path(name).read_bytes() == before


def test_python_saves_a_fasttext_model(corpus):
    trained = w2vcli.train(corpus, **SUBWORDS, window=3, save_model="m.bin")
    trained.save("copy.bin", "fasttext")
    assert Path("copy.bin").read_bytes() == Path("m.bin").read_bytes()
    w2vcli.load("m.bin").save("m.bin", "fasttext")
    reloaded = w2vcli.load("m.bin")
    np.testing.assert_allclose(reloaded[["w0", "w4unseen"]], trained[["w0", "w4unseen"]], atol=1e-5)
    expected = [word for word, _ in trained.similar("w0", predict=True)]
    assert [word for word, _ in reloaded.similar("w0", predict=True)] == expected
    assert w2vcli.train(corpus, init_from="m.bin", epochs=1).report["settings"]["window"] == 3


@pytest.mark.parametrize(
    "command",
    [
        "train corpus.txt --init-from p.npy -o new.bin --save-vocab",
        "similar p.npy w0 -o",
        "embed p.npy corpus.txt -o",
        "convert p.npy -o",
        "align p.npy p.npy --drift",
        "eval p.npy --held-out corpus.txt -o",
    ],
)
def test_a_sidecar_is_an_input(corpus, command):
    w2vcli.train(corpus, **SMALL, output="p.npy")
    with pytest.raises(W2VError, match="is also an input"):
        run_in_process(*command.split(), "p.words.txt")


@pytest.mark.parametrize(
    "command",
    [
        *(f"convert v -o v.{suffix}" for suffix in ("jsonl", "csv", "npz", "PARQUET", "json.gz")),
        "convert v --to text -o v.npy",
        "similar v a -o near.json",
        "similar v a --json -o near.csv",
        "embed v v -o rows.h5",
        "vocab v -o words.xlsx",
        "tokenize v -o text.zip",
        "train v -o v.bin --report report.csv",
    ],
)
def test_suffix_of_another_format_is_rejected(command):
    Path("v").write_text("a 1 0\nb 1 1\n")
    with pytest.raises(W2VError, match="the suffix implies"):
        run_in_process(*command.split())
    assert os.listdir() == ["v"]


def test_suffixes_match_in_any_case():
    w2vcli.Vectors.from_arrays(["a"], [[1, 2]]).save("V.NPY")
    assert (np.load("V.NPY").tolist(), w2vcli.load("V.NPY").words) == ([[1, 2]], ["a"])


def test_repeated_options_are_used_or_rejected():
    Path("a").write_text("new york\n")
    Path("b").write_text("new_york city\n")
    flags = ["--read-phrases", "a", "--read-phrases=b", "-o=out", "-threads", 1, "-threads", 2]
    run_cli("phrases", "-", *flags, input=b"new york city\n")
    assert Path("out").read_text() == "new_york_city\n"
    assert "twice" in get_error_message("vocab", "a", "-o", "x", "--output", "y", status=2)
    assert "twice" in get_error_message(
        "eval", "v", "--analogies", "a", "--analogies", "b", status=2
    )


def test_run_from_scratch_does_not_replace_an_updated_checkpoint(corpus):
    for _ in range(2):
        w2vcli.train(corpus, **SMALL, checkpoint="first.ck")
        w2vcli.train(corpus, init_from="first.ck", checkpoint="items.ck")
    before = Path("items.ck").read_bytes()
    with pytest.raises(W2VError, match="accumulated updates"):
        w2vcli.train(corpus, **SMALL, checkpoint="items.ck")
    assert Path("items.ck").read_bytes() == before


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_outputs_are_no_more_readable_than_their_checkpoint(corpus, mode, request):
    request.addfinalizer(partial(os.umask, os.umask(0o022)))
    w2vcli.train(corpus, **SMALL, checkpoint="a.ck", output="old.bin")
    os.chmod("a.ck", mode)
    w2vcli.train(corpus, init_from="a.ck", checkpoint="b.ck", output="old.bin").save("1.bin")
    w2vcli.train(corpus, **SMALL, checkpoint="a.ck", resume=True, output="2.bin")
    w2vcli.load("a.ck").save("3.npy")
    run_in_process("similar", "a.ck", "w0", "-o", "4.tsv")
    names = ["a.ck", "b.ck", "old.bin", "1.bin", "2.bin", "3.npy", "3.words.txt", "4.tsv"]
    assert {name: get_mode(name) for name in names} == dict.fromkeys(names, mode)
    run_in_process("convert", "old.bin", "-o", "public.bin")
    assert get_mode("public.bin") == 0o644


@pytest.mark.parametrize("model", ["m.bin", "m.ck", "v.bin", "v.txt"])
def test_encoding_requires_utf8_model_words(model):
    Path("c").write_bytes(generate_zipf_lines(3000).encode("latin-1", "ignore"))
    with pytest.warns(w2vcli.W2VWarning, match="UTF-8"):
        vectors = w2vcli.train("c", **SUBWORDS, save_model="m.bin", checkpoint="m.ck")
    vectors.save("v.bin"), vectors.save("v.txt")
    with pytest.raises(W2VError, match="utf-8"):
        w2vcli.train("c", encoding="latin-1", init_from=model)
    with pytest.raises(W2VError, match="utf-8"):
        run_in_process("embed", model, "c", "--encoding", "latin-1")


FRAGMENTS = [
    "a",
    "b",
    " ",
    " </s> ",
    "</s>",
    "\r",
    "\n",
    "\r\n",
    "\u2028",
    "\x85",
    "\f",
    "<!--",
    "-->",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join), max_size=9))
@pytest.mark.filterwarnings("ignore")
def test_one_record_is_one_row(texts):
    texts = ["a b", *texts]
    Path("t.jsonl").write_text("".join(json.dumps({"t": text}) + "\n" for text in texts))
    Path("t.txt").write_text("".join(text.replace("\n", " ") + "\n" for text in texts), newline="")
    Path("v").write_text("a 1 0\nb 1 1\n")
    Path("p").write_text("a b\n")
    commands = ["tokenize", "tokenize --web", "phrases", "phrases --read-phrases p", "subsample"]
    for command in [*commands, "embed v"]:
        for source in (["t.txt"], ["t.jsonl", "--field", "t"]):
            run_in_process(*command.split(), *source, "-o", "out")
            assert Path("out").read_bytes().count(b"\n") == len(texts), command


def test_filters_keep_the_sentence_ends_within_a_line():
    Path("t").write_bytes(b"a </s> b\ra b\n" * 5)
    run_in_process("subsample", "t", "-sample", 0, "-o", "out")
    assert Path("out").read_text() == "a </s> b </s> a b\n" * 5


@pytest.mark.parametrize(
    ("first", "second", "is_complete"),
    [
        ("a 9\nb 5\n", "a 7\nb 6\n", False),
        ("a 9\nb 2\n", "a 7\nc 1\n", False),
        ("</s> 1\na 9\nb 5\n", "a 7\nb 1\n", False),
        ("a 9\nb 1\n", "a 7\nc 1\n", True),
        ("a 9\nb 2\n", "a 7\nb 3\n", True),
    ],
)
def test_merge_rejects_files_that_lack_their_rare_words(first, second, is_complete):
    Path("1").write_text(first), Path("2").write_text(second)
    command = ["vocab", "--merge", "1", "2", "-o", "out"]
    if not is_complete:
        with pytest.raises(W2VError, match=r"^1: has no count under .* --min-count 1"):
            run_in_process(*command)
    run_in_process(*command, *["--allow-truncated"] * (not is_complete))
    assert "a 16\n" in Path("out").read_text()


@pytest.mark.parametrize("sample", [1, 1e5])
def test_sample_is_a_fraction(sample):
    with pytest.raises(W2VError, match="must be under 1"):
        w2vcli.TrainSettings(sample=sample)
