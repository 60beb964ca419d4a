"""Print the figures of docs/performance.md as Markdown tables.

Times are for the whole process, so use an idle machine. A row has the median time and the mean
scores of its runs, and Ratio is its time divided by w2v's. The exit status is 1 if a row FAILS.

Peers that are not installed are skipped. `scripts/oracles verify` installs gensim, which also
computes the text scores. faiss and pandas are imported. The rest are found on PATH or by --peer:
word2vec.c, word2phrase.c, pSGNScc, koan, fasttext, jq, and KenLM's lmplz and query.

--log is a file with a line of items for each user. A line of --graph's EDGES or LABELS is a node,
then its neighbors or labels. A line of --rare-words is two words and a rating.

Inputs are cached in --directory and take tens of GB. The default corpus, mix, needs two packages:
    apt-get install dict-gcide
    micromamba create -y -p build/nltk -c conda-forge --no-deps nltk_data
"""

import argparse
import json
import os
import platform
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from cases import CASES
from runner import ROOT, Row, Runner, print_table
lazy from differential_benchmark import compare_engines
lazy from mpi_benchmark import measure_mpi

# A child's peak memory starts at its parent's, so the suites that use much of it here come last.
SUITES = (*CASES, "mpi", "differential")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/benchmark", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add, path = parser.add_argument, os.path.abspath
    add("suites", nargs="*", choices=SUITES, metavar="SUITE", help="%(choices)s\n(default: all)")
    add("--only", default="", metavar="PATTERN", help="run the jobs whose names match")
    add("--small", action="store_true", help="use inputs of 1 to 2 MB and one run, as a smoke test")
    add("--corpus", type=path, metavar="FILE", help="English text (default: mix)")
    add(
        "--directory",
        type=Path,
        default=ROOT / "build/benchmark",
        help="(default: build/benchmark)",
    )
    add("--threads", type=int, default=2, metavar="N", help="(default: 2)")
    add("--runs", type=int, metavar="N", help="of w2v, each with its own seed (default: 3 or 1)")
    add("--peer-runs", type=int, default=1, metavar="N", help="of each peer (default: 1)")
    add("--baseline", type=path, metavar="PATH", help="another w2v, timed in alternating runs")
    add("--peer", action="append", default=[], metavar="NAME=PATH", help="or any word2vec.c clone")
    add("--flags", default="", help="training, subwords: more flags, as --flags='-size 300'")
    add("--rare-words", type=path, metavar="FILE", help="training, subwords: rated pairs to score")
    add("--log", type=path, metavar="FILE", help="training, differential: each user's items")
    graph = ("NAME", "EDGES", "LABELS")
    add(
        "--graph", nargs=3, action="append", default=[], metavar=graph, help="differential: a graph"
    )
    add("--scale", type=int, default=1, metavar="N", help="differential: multiplies corpus sizes")
    add("--settings", type=json.loads, default={}, metavar="JSON", help="differential: fast engine")
    add("--megabits", type=int, default=1000, metavar="N", help="mpi: link rate (default: 1000)")
    add("--max-ratio", type=float, default=10, metavar="X", help="wide: peer timeout (default: 10)")
    options = parser.parse_args()
    if options.small and options.runs is None:
        options.runs = 1
    if options.peer_runs < 1 or (options.runs is not None and options.runs < 1):
        parser.error("--runs and --peer-runs must be at least 1")
    if not all("=" in peer for peer in options.peer):
        parser.error(f"--peer: expected NAME=PATH, got {options.peer}")
    options.peer = dict(peer.split("=", 1) for peer in options.peer)
    for file in filter(None, [options.corpus, options.baseline, *options.peer.values()]):
        if not os.path.isfile(file):
            parser.error(f"{file}: no such file")
    return options


def get_cpu_name() -> str:
    if sys.platform == "darwin":
        return subprocess.getoutput("sysctl -n machdep.cpu.brand_string")
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


def run_suite(suite: str, runner: Runner) -> Iterator[list[Row]]:
    """Yield the tables of `suite`."""
    if suite in CASES:
        yield runner.run_cases(CASES[suite](runner.options))
    if suite == "threads" and runner.is_selected("stages"):
        yield json.loads(runner.run_command("job time_stages @scale.txt 32"))
    if suite == "mpi":
        yield from measure_mpi(runner)
    if suite == "differential":
        yield list(compare_engines(runner))


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that cleanup handlers run
    runner, has_failed = Runner(options), False
    print(f"CPU: {get_cpu_name()}, {os.process_cpu_count()} cores; --threads {options.threads}")
    for suite in sorted(set(options.suites or SUITES), key=SUITES.index):
        print(f"\n## {suite}", flush=True)
        try:
            for rows in filter(None, run_suite(suite, runner)):
                print_table(rows)
                has_failed |= any(row.get("Check") == "FAILS" for row in rows)
        except subprocess.CalledProcessError as error:
            print(f"{suite}: {error}\n{error.stderr or ''}", file=sys.stderr)
            has_failed = True
        if runner.skipped:
            print(f"\nSkipped, because not installed: {', '.join(sorted(runner.skipped))}.")
            runner.skipped.clear()
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
