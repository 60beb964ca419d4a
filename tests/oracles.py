"""gensim, KenLM and fastText as oracles, although they cannot be installed in w2v's environment.

A call is replayed from tests/data/oracles/calls.jsonl, under a digest of its arguments and of the
file that the oracle opened. So a test also fails if w2v writes bytes that no oracle has read.
`scripts/oracles` makes the calls live, to verify or to record them.
"""

import hashlib
import json
import random
import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

RECORDED = ROOT / "tests/data/oracles"
FASTTEXT_MODEL = RECORDED / "skipgram.bin"  # written by fastText; see test_fasttext_models.py
GENSIM_DATA = ROOT / "build/oracles/data"  # only for the tests marked live_oracle
_CALLS = RECORDED / "calls.jsonl"


def _dump_json(value):
    return json.dumps(value, default=lambda array: {"array": array.tolist()}, separators=",:")


def _assert_close(actual, expected):
    """BLAS rounds differently on different processors."""
    if isinstance(expected, dict):
        actual, expected = list(actual.items()), list(expected.items())
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            _assert_close(*pair)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-5, abs=1e-6)
    else:
        assert actual == expected


class Recording:
    def __init__(self, mode):
        """`mode` is "verify", "record", or None to replay."""
        self.mode = mode
        self.is_recorded = True  # False during a test that is marked live_oracle
        lines = [] if mode == "record" else _CALLS.read_text().splitlines()
        self._results = dict(map(json.loads, lines))

    @cached_property
    def _server(self):
        command = [ROOT / "scripts/oracles", "python", ROOT / "tests/oracle_server.py"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def open(self, loader, path=None, **options):
        """Open `path` with one of oracle_server.LOADERS."""
        return OracleModel(self, loader, path and Path(path).absolute(), options)

    def send_request(self, model, attribute, calls):
        request = {"loader": model.loader, "options": model.options}
        request |= {"attribute": attribute, "calls": calls}
        content = model.path.read_bytes() if model.path else b""
        digest = hashlib.sha256(_dump_json(request).encode() + content).hexdigest()
        key = f"{model.loader} {attribute} {digest[:16]}"
        if self.is_recorded and self.mode != "record":
            assert key in self._results, f"no result for {key}; run scripts/oracles record"
        if not self.mode:
            return self._results[key]
        request |= {"path": str(model.path), "directory": str(Path.cwd())}
        print(_dump_json(request), file=self._server.stdin, flush=True)
        result = json.loads(self._server.stdout.readline())
        if self.is_recorded:
            _assert_close(result, self._results.setdefault(key, result))
        return result

    def check_file(self, path):
        """Verify or record a file that an oracle wrote."""
        if self.mode == "record":
            Path(path).copy_into(RECORDED)
        assert Path(path).read_bytes() == (RECORDED / path).read_bytes()

    def close(self):
        if self.mode == "record":
            _CALLS.write_text(
                "".join(_dump_json(pair) + "\n" for pair in sorted(self._results.items()))
            )
        if "_server" in vars(self):
            self._server.communicate()


@dataclass
class OracleModel:
    """An object in the oracle's process. Arrays and tuples are returned as lists."""

    recording: Recording
    loader: str
    path: Path | None
    options: dict

    def get(self, attribute):
        return self.recording.send_request(self, attribute, None)

    def call_each(self, method, argument_lists):
        return self.recording.send_request(self, method, list(argument_lists))

    def call(self, method, *arguments):
        return self.call_each(method, [arguments])[0]

    def get_vectors(self, words):
        return np.float32(self.call_each("get_vector", zip(words)))


def list_gensim_files(*names):
    """Return live-only parameters for files that gensim ships, which are not redistributed."""
    return [
        pytest.param(GENSIM_DATA / name, marks=pytest.mark.live_oracle, id=name) for name in names
    ]


def write_word2vec(path, words, matrix):
    """Write word2vec.c's binary layout without w2v's own writer."""
    pairs = zip(words, np.float32(matrix), strict=True)
    rows = (b"%s %s" % (word.encode(), row.tobytes()) for word, row in pairs)
    Path(path).write_bytes(b"%d %d\n" % np.shape(matrix) + b"".join(rows))


def read_word2vec(path, binary=False):
    """Return the words and the matrix. Unlike w2v's reader, this accepts only the stated layout."""
    header, _, body = Path(path).read_bytes().partition(b"\n")
    row_count, dim = map(int, header.split())
    if binary:
        rows = re.findall(rb"(\S+) (.{%d})\n" % (4 * dim), body, re.DOTALL)
        matrix = [np.frombuffer(values, np.float32) for _, values in rows]
    else:
        rows = [line.split() for line in body.splitlines()]
        matrix = [list(map(float, row[1:])) for row in rows]
    return [row[0].decode() for row in rows], np.float32(matrix).reshape(row_count, dim)


def open_word2vec(oracle, words, matrix):
    write_word2vec("oracle.bin", words, matrix)
    return oracle.open("gensim_word2vec", "oracle.bin", binary=True)


def make_fasttext_corpus():
    """Return 600 seeded lines. Each has inflected forms of the stems of one topic."""
    rng = random.Random(0)
    topics = [["govern", "polic", "anarch"], ["kter", "naïv", "хозя"], ["日本", "work", "play"]]
    endings = ["", "ý", "ing", "ism", "ment"]
    return "".join(
        " ".join(rng.choice([*stems, "the", "of"]) + rng.choice(endings) for _ in range(12)) + "\n"
        for stems in rng.choices(topics, k=600)
    )


def write_evaluation_sample():
    """Write seeded vectors with planted analogies, and a test set of each kind for them.

    Return the paths of the vectors, the analogy questions and the 353 rated pairs. Some words of
    the sets are unknown, and some are in upper case.
    """
    rng = np.random.default_rng(0)
    stems, endings = rng.normal(size=(2, 22, 1, 12))
    noise = rng.normal(size=(22, 22, 12)) / 2
    matrix = (stems + endings.transpose(1, 0, 2) + noise).reshape(-1, 12)
    words = [f"s{stem}e{ending}" for stem in range(22) for ending in range(22)]
    known = rng.permutation(len(words))[:440]
    write_word2vec("sample.bin", [words[row] for row in known], matrix[known])
    with open("questions.txt", "w") as questions:
        for section in range(3):
            print(f": section-{section}", file=questions)
            for _ in range(40):
                (a, b), (x, y) = (rng.choice(22, 2, replace=False) for _ in range(2))
                print(f"s{a}e{x} S{a}e{y} s{b}e{x} s{b}e{y}", file=questions)
    with open("pairs.tsv", "w") as pairs:
        for first, second in rng.integers(len(words), size=(353, 2)):
            rating = matrix[first] @ matrix[second] / 5 + rng.normal()
            print(f"{words[first].upper()}\t{words[second]}\t{rating:.1f}", file=pairs)
    return "sample.bin", "questions.txt", "pairs.tsv"
