import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from oracles import GENSIM_DATA
from support import ROOT, W2V_COMMAND, needs_linux, run_cli
lazy from scipy.stats import spearmanr

import w2vcli

GENSIM_JOBS = [ROOT / "scripts/oracles", "python", ROOT / "scripts/bench/gensim_jobs.py"]


def run_script(name, *args, status=0):
    result = subprocess.run(
        [sys.executable, ROOT / "scripts" / name, *args], stdout=subprocess.PIPE, text=True
    )
    assert result.returncode == status
    return result.stdout


def run_benchmark(*args, status=0):
    return run_script("bench/benchmark.py", "--small", "--directory=inputs", *args, status=status)


def parse_table(output):
    lines = [line for line in output.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def write_executable(name, script):
    Path(name).write_text(f"#!/bin/sh\n{script}\n")
    Path(name).chmod(0o755)


def write_lee_corpus():
    Path("lee.txt").write_text((GENSIM_DATA / "lee_background.cor").read_text().lower())


def test_the_demo_corpus_trains():
    Path("docs.txt").write_text(run_script("docstring_corpus.py"))
    run_cli("train", "docs.txt", "-o", "v.bin", "--iter", "20")
    assert "false" in dict(w2vcli.load("v.bin").similar("true", 5))


@pytest.mark.live_oracle
def test_training_scores_match_w2v_eval():
    """Training on one thread is deterministic, so the test can reproduce each program's vectors."""
    write_lee_corpus()
    flags = ["-threads", "1", "-min-count", "2", "-iter", "20", "-train", "lee.txt", "-binary", "1"]
    run_cli("train", *flags, "-output", "w2v.bin")
    subprocess.check_call([*GENSIM_JOBS, "train", *flags, "-output", "gensim.bin"])
    write_executable("clone", f'exec {" ".join(W2V_COMMAND)} train "$@"')
    write_executable("baseline", f'exec {" ".join(W2V_COMMAND)} "$@"')
    options = ["--corpus=lee.txt", "--threads=1", "--flags=-min-count 2 -iter 20"]
    options += ["--baseline=baseline", "--peer=clone=clone"]
    output = run_benchmark("training", "--only=^cbow$", *options)
    rows = {row["Program"]: row for row in parse_table(output)}
    tests = ["--analogies", GENSIM_DATA / "questions-words.txt", "--json"]
    for name in ("wordsim353.tsv", "simlex999.txt"):
        tests += ["--similarity", GENSIM_DATA / name]
    for program in ("w2v", "w2v baseline", "clone", "gensim"):
        vectors = "gensim.bin" if program == "gensim" else "w2v.bin"
        report = json.loads(run_cli("eval", vectors, *tests).stdout)
        similarity = 50 * sum(score["spearman"] for score in report["similarity"])
        row, accuracy = rows[program], 100 * report["analogies"]["accuracy"]
        assert accuracy > 0
        assert float(row["Analogy"]) == pytest.approx(accuracy, rel=0.005)
        assert float(row["Similarity"]) == pytest.approx(similarity, rel=0.005, abs=0.001)
        assert float(row["Seconds"]) > 0
        assert float(row["Peak MB"]) > 10


@pytest.mark.live_oracle
def test_the_subword_suite_calls_fasttext_and_scores_unseen_words():
    write_lee_corpus()
    pairs = [("police", "policing"), ("fire", "fires"), ("war", "tuesdays"), ("the", "of")]
    pairs += [("said", "saying"), ("government", "governing"), ("people", "was"), ("in", "at")]
    Path("rare.txt").write_text("".join(f"{a} {b} {i}\n" for i, (a, b) in enumerate(pairs)))
    models = {"w2v": "model.bin", "fasttext": GENSIM_DATA / "lee_fasttext.bin"}
    flags = "-size 8 -bucket 999"
    defaults = "--subwords -threads 1 -alpha 0.05 -sample 1e-4 --ns-exponent 0.5"
    run_cli("train", "lee.txt", "--save-model", "model.bin", *f"{defaults} {flags}".split())
    write_executable("peer", f'echo "$@" >{os.getcwd()}/arguments; cp {models["fasttext"]} out.bin')
    options = ["--corpus=lee.txt", "--threads=1", f"--flags={flags}", "--rare-words=rare.txt"]
    output = run_benchmark("subwords", "--only=cbow.*fastText", "--peer=fasttext=peer", *options)
    rows = parse_table(output)
    assert [row["Program"] for row in rows] == list(models)
    for row, vectors in zip(rows, map(w2vcli.load, models.values()), strict=True):
        assert "tuesdays" not in vectors
        expected = 100 * spearmanr([vectors.similarity(*pair) for pair in pairs], range(8))[0]
        assert float(row["All pairs"]) == pytest.approx(expected, abs=0.05)
    arguments = Path("arguments").read_text()
    assert arguments.startswith("cbow -input ")
    assert arguments.endswith("-output out -verbose 0 -thread 1 -bucket 999 -dim 8\n")


@needs_linux
def test_the_threads_suite_reports_the_busiest_thread_of_each_stage():
    output = run_benchmark("threads", "--only=stages")
    assert output.startswith("CPU: ")
    rows = {row["Stage"]: row for row in parse_table(output)}
    stages = ["starting", "reading", "initializing", "training", "checking", "writing", "total"]
    assert list(rows) == stages
    assert "section 1" in rows["reading"]["Serial work"]
    assert 0 < float(rows["total"]["Busiest thread"]) <= float(rows["total"]["CPU seconds"])


@pytest.mark.live_oracle
def test_the_wide_suite_generates_inputs_sorts_rows_and_reports_missing_peers():
    output = run_benchmark("wide", "--only=^(subsample, txt|analogy|phrases, txt), 1MB")
    jobs = [(row["Job"].split(",")[0], row["Program"]) for row in parse_table(output)]
    assert jobs[:3] == [("analogy", "w2v"), ("analogy", "gensim"), ("subsample", "w2v")]
    assert "Skipped, because not installed: word2phrase.c." in output
    (text,) = Path("inputs").glob("*/1MB.txt")
    assert 8 * 10**5 < text.stat().st_size < 12 * 10**5


@pytest.mark.live_oracle
def test_the_tables_suite_fails_if_a_peer_gives_different_output():
    write_lee_corpus()
    write_executable("peer", "echo a a a a a")
    options = ["--only=texts.(jsonl|csv)", "--corpus=lee.txt", "--peer=jq=peer"]
    rows = parse_table(run_benchmark("tables", *options, status=1))
    checks = {row["Program"]: row["Check"] for row in rows[1::2]}
    assert checks == {"jq": "FAILS", "pandas": "same bytes"}
