"""Train the fast and the exact engine on logs, graphs and text, and compare their vectors.

A row fails if the fast engine's score is over 3% below the exact engine's, if its largest norm is
over twice as large, or if it rejects a run that the exact engine completes.
"""

import json
import random
import sys
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from generated_cases import GRAPH_SETTINGS, generate_walks, list_generated_cases
from runner import Row, Runner
from task_scores import Case, Lines, find_neighbors, measure_overlap, score_hit_rate, score_micro_f1

import w2vcli

MODES: dict[str, dict[str, Any]] = {
    "skip-gram": {"cbow": False},
    "cbow": {"cbow": True},
    "skip-gram-hs": {"cbow": False, "hs": True, "negative": 0},
    "cbow-hs": {"cbow": True, "hs": True, "negative": 0},
}
MIN_SCORE_RATIO, MAX_NORM_RATIO = 0.97, 2
_TEXT_WORD_COUNT = 4_000_000


class Result(NamedTuple):
    score: float
    loss: float
    max_norm: float
    overlap: float
    thread_count: int

    def is_as_good_as(self, exact: Result) -> bool:
        is_bounded = self.max_norm <= MAX_NORM_RATIO * exact.max_norm
        return is_bounded and self.score >= MIN_SCORE_RATIO * exact.score


def read_lines(path: str | Path) -> Lines:
    return [line.split() for line in Path(path).read_text().splitlines()]


def make_text_case(runner: Runner) -> Case:
    def read_first_lines() -> Lines:
        lines = read_lines(runner.make_input("corpus.txt"))
        return lines[: np.cumsum(list(map(len, lines))).searchsorted(_TEXT_WORD_COUNT)]

    def score_text(vectors: w2vcli.Vectors) -> float:
        with TemporaryDirectory() as directory:
            vectors.save(f"{directory}/out.bin")
            scores = json.loads(runner.run_command("gensim score_vectors out.bin", directory))
        return fmean([scores["Analogy"], scores["Similarity"]])

    return Case("text", read_first_lines, score_text, {})


def make_log_case(path: str) -> Case:
    """Every tenth line is held out. The settings are those of the manual's item2vec recipe."""
    lines = read_lines(path)
    score = partial(score_hit_rate, lines[::10])
    del lines[::10]
    return Case("log", lambda: lines, score, {"size": 64, "negative": 15, "epochs": 60})


def make_graph_case(name: str, edges_path: str, labels_path: str) -> Case:
    """A line of either file is a node, and then its neighbors or its labels."""
    edges = [[node, other] for node, *others in read_lines(edges_path) for other in others]
    score = partial(score_micro_f1, {node: labels for node, *labels in read_lines(labels_path)})
    return Case(name, lambda: generate_walks(random.Random(0), edges), score, GRAPH_SETTINGS)


def measure_case(case: Case, corpus: Path, seed_count: int, **settings: Any) -> Result | None:
    """Return None if a run is rejected."""
    metrics, neighbors = [], []
    for seed in range(seed_count):
        try:
            vectors = w2vcli.train(corpus, seed=seed, **{**case.settings, **settings})
        except w2vcli.W2VError as error:
            print(f"{case.name}, {settings}: {error}", file=sys.stderr)
            return None
        report = vectors.report or {}
        max_norm = float(np.linalg.norm(vectors.matrix, axis=1).max())
        metrics.append((case.score(vectors), report["loss"][-1], max_norm))
        rows = slice(2000, 10_000) if case.name == "text" else slice(1, 10_000)
        neighbors.append(find_neighbors(vectors.matrix, rows=rows))
    score, loss, max_norm = map(fmean, zip(*metrics, strict=True))
    return Result(score, loss, max_norm, measure_overlap(neighbors), report["threads"])


def measure_exact(case: Case, corpus: Path, seed_count: int, mode: str) -> Result | None:
    """The exact engine is slow and deterministic, so its result is cached next to `corpus`."""
    cache = corpus.with_suffix(f".{mode}.{seed_count}.json")
    if not cache.exists():
        result = measure_case(case, corpus, seed_count, engine="exact", threads=1, **MODES[mode])
        cache.write_text(json.dumps(result))
    return (values := json.loads(cache.read_text())) and Result(*values)


def compare_engines(runner: Runner) -> Iterator[Row]:
    options, seed_count = runner.options, runner.options.runs or 3
    cases = list_generated_cases(options.scale)
    cases = [case for case in cases if not options.small or case.name == "traces with loops"]
    cases += [make_text_case(runner)] if runner.is_installed("gensim") else []
    cases += [make_log_case(options.log)] if options.log else []
    cases += [make_graph_case(*graph) for graph in options.graph]
    for case, mode in product(cases, MODES):
        if not runner.is_selected(name := f"{case.name}, {mode}"):
            continue
        corpus = runner.directory / f"{case.name.replace(' ', '-')}-{options.scale}.txt"
        if not corpus.exists():
            corpus.write_text("".join(" ".join(line) + "\n" for line in case.make_lines()))
        exact = measure_exact(case, corpus, seed_count, mode)
        for threads in (1, 16):
            settings = MODES[mode] | options.settings
            fast = measure_case(case, corpus, seed_count, threads=threads, **settings)
            row: Row = {"Job": name, "Threads": fast.thread_count if fast else ""}
            for index, column in enumerate(("Score", "Loss", "Norm", "Overlap")):
                row[column] = fast[index] if fast else "rejected"
                row[f"Exact {column.lower()}"] = exact[index] if exact else "rejected"
            passes = exact is None or (fast and fast.is_as_good_as(exact))
            yield row | {"Check": "passes" if passes else "FAILS"}
        print(f"{name}: done", file=sys.stderr)
