"""The Python programs that the cases time or score with: jobs.py FUNCTION ARGUMENT..."""

import os
import sys
import time
lazy import json
lazy import subprocess
lazy from pathlib import Path

lazy import faiss
lazy import numpy as np
lazy import pandas
lazy from stage_times import StageClock

lazy import w2vcli
lazy from w2vcli.files.text_chunks import read_corpus
lazy from w2vcli.files.token_lists import make_corpus_sources

THREAD_COUNT = int(os.environ["THREADS"])


def _load_vectors(path: str) -> w2vcli.Vectors:
    return w2vcli.load(path, threads=THREAD_COUNT)


def find_similar(path: str, queries: str) -> None:
    vectors = _load_vectors(path)
    for word in Path(queries).read_text().split():
        print(vectors.similar(word))


def find_similar_to_each(path: str, queries: str) -> None:
    _load_vectors(path).similar_to_each(Path(queries).read_text().split())


def embed_lines(path: str, text: str) -> None:
    with open(text) as lines:
        _load_vectors(path).embed(map(str.split, lines))


def convert_vectors(path: str, output: str) -> None:
    _load_vectors(path).save(output)


def train_epoch(corpus: str) -> None:
    w2vcli.train(corpus, epochs=1, threads=THREAD_COUNT).save("out.bin")


def update_model(model: str, corpus: str) -> None:
    with open(corpus) as lines:
        w2vcli.train(map(str.split, lines), init_from=model, output="out.bin", threads=THREAD_COUNT)


def search_with_faiss(path: str, queries: str = "") -> None:
    """Print the 10 nearest neighbors of each query, or of every word, from a flat index."""
    vectors = _load_vectors(path)  # faiss reads no vector files
    words, matrix = vectors.words, np.array(vectors.matrix)
    faiss.normalize_L2(matrix)
    index = faiss.IndexFlatIP(matrix.shape[1])
    index.add(matrix)
    query_words = Path(queries).read_text().split() if queries else words
    cosines, rows = index.search(vectors[query_words] if queries else matrix, 11)
    for word, neighbors, scores in zip(query_words, rows.tolist(), cosines.tolist(), strict=True):
        pairs = zip(neighbors[1:], scores[1:], strict=True)  # the first is the word itself
        sys.stdout.write("".join(f"{word}\t{words[row]}\t{score:.6f}\n" for row, score in pairs))


def print_column(path: str) -> None:
    if path.endswith(".csv"):
        table = pandas.read_csv(path, usecols=["text"], dtype=str, keep_default_na=False)
    else:
        table = pandas.read_parquet(path, columns=["text"])
    sys.stdout.writelines(f"{text}\n" for text in table["text"].tolist())


def print_sessions(path: str) -> None:
    log = pandas.read_csv(path, dtype={"user": str, "item": str}, parse_dates=["at"])
    lines = log.sort_values(["user", "at"], kind="stable").groupby("user")["item"].agg(" ".join)
    sys.stdout.writelines(f"{line}\n" for line in lines.tolist())


def score_held_out(model: str, held_out: str) -> None:
    command, scores = ["w2v", "eval", model, "--held-out", held_out, "--json"], {}
    for column, flags in (("Hit rate", []), ("With --predict", ["--predict"])):
        report = json.loads(subprocess.check_output(command + flags))["held_out"]
        scores[column] = 100 * report["hit_rate"]
    print(json.dumps(scores | {"Popular items": 100 * report["popular_hit_rate"]}))


def summarize_report(path: str) -> None:
    report = json.loads(Path(path).read_text())
    counts, megabytes = report["counts"], (report["mpi"] or {}).get("bytes_sent", 0) / 2e6
    columns = {"Training seconds": report["training_seconds"], "MB sent by each": megabytes}
    print(json.dumps(columns | {"Words": float(counts["words"]), "Rows": float(counts["rows"])}))


def time_token_lists(corpus: str) -> None:
    """Print the CPU seconds to read token lists as a corpus, and to only join each list."""
    rows = [line.split() for line in Path(corpus).read_text("utf-8", "replace").splitlines()]
    chunks = read_corpus(make_corpus_sources(rows), w2vcli.Progress())
    seconds = {}
    for column, results in (("Reading", chunks), ("Joining", map(" ".join, rows))):
        start = time.process_time()
        for _ in results:
            pass
        seconds[f"{column} seconds"] = time.process_time() - start
    print(json.dumps(seconds))


def time_stages(corpus: str, threads: str) -> None:
    clock = StageClock()
    w2vcli.train(corpus, epochs=1, output="stages.bin", threads=int(threads), progress=clock)
    print(json.dumps(clock.summarize_stages()))
    os.remove("stages.bin")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
