"""Corpus generators, plain-Python oracles and helpers that run the command."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from w2vcli import cli
from w2vcli.corpus.encoded import encode_corpus
from w2vcli.files.corpus_files import find_corpus
from w2vcli.files.inputs import find_sources
from w2vcli.files.text_chunks import read_corpus
from w2vcli.progress import SILENT
from w2vcli.system.instruction_sets import choose_instruction_set
from w2vcli.system.resources import choose_thread_count
from w2vcli.training.checkpointing import Checkpointer
from w2vcli.training.plan import Resources
from w2vcli.training.run import build_engine, run_training
from w2vcli.training.starts import Start
lazy from w2vcli.text import sessions

ROOT = Path(__file__).parent.parent
W2V_COMMAND = [sys.executable, "-m", "w2vcli"]
# Only a child that hangs takes this long, even on a busy machine.
TIMEOUT_SECONDS = 120
OLD_CONTENT = b"the old vectors"
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices or limits")


def run_cli(*args, status=0, program=W2V_COMMAND, **options):
    options.setdefault("stdout", subprocess.PIPE)
    command = [*program, *map(str, args)]
    result = subprocess.run(command, stderr=subprocess.PIPE, timeout=TIMEOUT_SECONDS, **options)
    assert result.returncode == status, result.stderr.decode()
    return result


def run_in_process(*args):
    """Run a command without a subprocess. Errors propagate, and its output must be a file."""
    cli.w2v.main(list(map(str, args)), standalone_mode=False)


def read_field(data, field="text", name="table", **options):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    text = b"".join(read_corpus(find_corpus([name], field=field, **options), SILENT))
    return text.decode(errors="surrogateescape")


def read_sessions(*paths, item="item", time="at", threads=1, **options):
    settings = sessions.SessionSettings("user", item, time, **options)
    return (
        b"".join(sessions.build_sessions(find_sources(paths), settings, threads))
        .decode()
        .splitlines()
    )


def get_error_message(*args, status=1, **options):
    """Run a command that must fail, and return its single line of stderr."""
    result = run_cli(*args, status=status, **options)
    assert not result.stdout
    (line,) = result.stderr.decode().splitlines()
    assert line.startswith("w2v: ")
    assert "unexpected" not in line
    return line


@contextmanager
def start_cli(*args, program=W2V_COMMAND, **options):
    """Yield the process. Killing its tree after TIMEOUT_SECONDS unblocks any read or wait."""
    options.setdefault("stderr", subprocess.PIPE)
    with subprocess.Popen([*program, *args], **options) as process:
        watchdog = threading.Timer(TIMEOUT_SECONDS, _kill_process_tree, [process])
        watchdog.start()
        try:
            yield process
        finally:
            has_timed_out = watchdog.finished.is_set()
            watchdog.cancel()
            _kill_process_tree(process)
    assert not has_timed_out


def _kill_process_tree(process):
    if process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.kill()


def hide_modules(*names):
    """Return a `program` that cannot import `names`. Lazy imports resolve once per process."""
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({names})); import w2vcli.cli as c; c.main()"
    )
    return [sys.executable, "-c", script]


def build_signal_command(signum, fraction=0, event="progress", rank=0):
    """Return a `program` that raises `signum` during training. See signal_in_training.py."""
    script = ROOT / "tests/signal_in_training.py"
    return [sys.executable, *map(str, (script, int(signum), fraction, event, rank))]


@contextmanager
def start_paused_training(*args, **options):
    """Yield a process that is stopped during training until it receives SIGCONT."""
    with start_cli(*args, program=build_signal_command(signal.SIGSTOP), **options) as process:
        wait_for_status(process, psutil.STATUS_STOPPED)
        yield process


def wait_for_status(process, status):
    wait_until(lambda: process.poll() is not None or psutil.Process(process.pid).status() == status)
    assert process.returncode is None, process.stderr.read()


def make_resource_limiter(kind, limit):
    return lambda: resource.setrlimit(kind, (limit, limit))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def list_files():
    return sorted(os.listdir())


def generate_zipf_lines(word_count, type_count=500, seed=0):
    """Lines of 0 to 29 words, some of them not ASCII and some longer than a table key."""
    rng = np.random.default_rng(seed)
    stems = ["w", "naïve", "語", "a-rather-long-word-"]
    names = np.array([f"{stems[rank % 4]}{rank}" for rank in range(type_count)])
    weights = 1 / np.arange(1, type_count + 1)
    tokens = names[rng.choice(type_count, word_count, p=weights / weights.sum())]
    ends = np.cumsum(rng.integers(30, size=word_count))
    return "".join(" ".join(line) + "\n" for line in np.split(tokens, ends[ends < word_count]))


def generate_cluster_lines(cluster_count, cluster_size, line_length, word_count, seed=0):
    """Each line samples its words from one cluster; `3_7` is word 7 of cluster 3."""
    rng = np.random.default_rng(seed)
    return "".join(
        " ".join(f"{cluster}_{i}" for i in rng.integers(cluster_size, size=line_length)) + "\n"
        for cluster in rng.integers(cluster_count, size=word_count // line_length)
    )


def compute_expected_vocabulary(text, min_count=1, limit=None):
    """Return the (word, count) pairs that the manual specifies, with `</s>` first."""
    lines = text.splitlines()
    counts = Counter(word for line in lines for word in line.split() if len(word) <= 1000)
    eos_count = len(lines) + counts.pop(b"</s>", 0)
    frequent_pairs = [pair for pair in counts.most_common() if pair[1] >= min_count]
    return [(b"</s>", eos_count), *frequent_pairs[:limit]]


def format_vocabulary_pairs(pairs):
    return b"".join(b"%s %d\n" % pair for pair in pairs)


def list_word_counts(table):
    return list(zip(table.get_text().split(b"\n"), table.get_counts(), strict=True))


def write_source(text, name="corpus.txt"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return find_sources([name])


def train_model(sources, settings, threads=None, vocabulary=None, **options):
    """Return the TrainingResult of a fresh run. `options` are fields of `Resources`."""
    resources = Resources(choose_thread_count(threads), choose_instruction_set(), **options)
    return run_training(sources, Start(settings, vocabulary), resources, Checkpointer())


@contextmanager
def open_engine(sources, start, threads=1):
    """Yield the engine before its first epoch, so that a test can set and read the weights."""
    with encode_corpus(sources, start.settings, 1, SILENT, start.fixed_vocabulary) as corpus:
        yield build_engine(corpus, start, Resources(threads, choose_instruction_set()))


def open_fast_engine(text, settings, threads=1):
    return open_engine(write_source(text), Start(settings), threads)


def compute_merge_scale(deltas, gain):
    """Return the factor on the sum of `deltas` [workers, dim]. See docs/internals/method.md."""
    norm = float(np.linalg.norm(deltas.sum(axis=0))) + 1e-15
    scale = min(1, gain * (deltas**2).sum() / norm**2)
    return min(scale, max(gain / len(deltas), 0.5 / norm)) if len(deltas) > 2 else scale


def compute_huffman_paths(counts):
    """Return each row's list of (node, bit), with nodes numbered from the root."""
    leaves = [(count, [row]) for row, count in enumerate(counts)][::-1]
    inner, paths = [], [[] for _ in counts]
    for node in reversed(range(len(counts) - 1)):
        weight, subtree_rows = 0, []
        for bit in (0, 1):
            queue = leaves if leaves and (not inner or leaves[0][0] < inner[0][0]) else inner
            count, rows = queue.pop(0)
            weight, subtree_rows = weight + count, subtree_rows + rows
            for row in rows:
                paths[row].insert(0, (node, bit))
        inner.append((weight, subtree_rows))
    return paths


def iterate_lcg(state):
    """Yield the states of word2vec.c's linear congruential generator."""
    while True:
        state = (state * 25214903917 + 11) % 2**64
        yield state


MODES = [
    pytest.param({"cbow": cbow, "hs": hs, "negative": negative}, id=f"{model}-{objective}")
    for model, cbow in (("cbow", True), ("skipgram", False))
    for objective, hs, negative in (("ns", False, 5), ("hs", True, 0), ("both", True, 5))
]


def compute_cluster_purity(model, cluster_size):
    clusters = np.array([word.split(b"_")[0] for word in model.vocabulary.get_text().split()[1:]])
    normalized = model.vectors[1:] / np.linalg.norm(model.vectors[1:], axis=1, keepdims=True)
    nearest = np.argsort(-normalized @ normalized.T, axis=1)[:, 1:cluster_size]
    return (clusters[nearest] == clusters[:, None]).mean()
