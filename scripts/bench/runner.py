"""Run and time the shell commands of benchmark cases, and print the results."""

import hashlib
import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from recipes import get_recipe

type Row = dict[str, Any]  # by column name

ROOT = Path(__file__).resolve().parents[2]
PEERS = ("word2vec.c", "word2phrase.c", "pSGNScc", "koan", "fasttext", "jq", "lmplz", "query")
_TIMEOUT_STATUS = 124  # of timeout(1)
_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


class Case(NamedTuple):
    """Shell commands that do the same job, each in an empty directory.

    `@NAME` is the path of an input from recipes.py. $SEED is the index of the run, and $CACHE is a
    path that a program's runs share. $THREADS is --threads, which is added to each `w2v COMMAND`.
    `find_programs` lists the executables."""

    name: str
    command: str
    peers: Mapping[str, str] = frozendict()  # by program; "w2v, ..." is a variant of `command`
    score: str = ""  # runs after each command, untimed, and prints more columns as JSON
    run_count: int = 3
    compares_output: bool = False  # every program must write the same bytes to `out`
    has_timeout: bool = False  # a peer may fail, and is stopped at --max-ratio times w2v's time
    # (input, factor): a peer reads this input as SAMPLE, and its time after loading is multiplied.
    sample: tuple[str, float] | None = None


def find_programs(options: Namespace) -> dict[str, list[str]]:
    """Return the command line of each installed program."""
    python, bench = sys.executable, ROOT / "scripts/bench"
    programs = {
        "python": [python],
        "w2v": [python, "-m", "w2vcli"],
        "job": [python, f"{bench}/jobs.py"],
        "generate": [python, f"{bench}/generators.py"],
    }
    programs |= {name: programs["job"] for name in ("faiss", "pandas") if find_spec(name)}
    if (ROOT / "build/oracles/data").exists():
        programs["gensim"] = [f"{ROOT}/build/oracles/bin/python", f"{bench}/gensim_jobs.py"]
    paths = {name: shutil.which(name) for name in PEERS} | options.peer
    paths["baseline"] = options.baseline
    paths["mpiexec"] = shutil.which("mpiexec", path=os.path.dirname(python))
    return programs | {name: [os.path.abspath(path)] for name, path in paths.items() if path}


class Runner:
    def __init__(self, options: Namespace) -> None:
        self.options, self.programs = options, find_programs(options)
        self.skipped: set[str] = set()
        # Cached inputs are valid for only one version of the source files.
        sources = [(path, os.path.getmtime(path)) for path in (options.corpus, options.log) if path]
        key = hashlib.sha256(repr((sources, options.small)).encode()).hexdigest()[:8]
        self.directory: Path = options.directory.absolute() / key
        self.directory.mkdir(parents=True, exist_ok=True)
        self._bin = TemporaryDirectory(dir=self.directory)
        for name, command in self.programs.items():
            wrapper = Path(self._bin.name, name)
            wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
            wrapper.chmod(0o755)
        os.environ["PATH"] = f"{self._bin.name}:{os.environ['PATH']}"
        os.environ["THREADS"] = str(options.threads)

    def is_selected(self, name: str) -> bool:
        return re.search(self.options.only, name) is not None

    def is_installed(self, program: str) -> bool:
        """Also records a missing program in `skipped`."""
        if program.startswith("w2v") or program in self.programs:
            return True
        self.skipped.add(program)
        return False

    def make_input(self, name: str) -> Path:
        if not (self.directory / name).exists():
            with TemporaryDirectory(dir=self.directory) as staging:
                self.run_command(f"({get_recipe(name, self.options)}) >{name}", staging)
                for path in Path(staging).iterdir():  # a recipe may write several inputs
                    path.move_into(self.directory)
            if not self.options.small:
                os.sync()  # or the writeback would slow the timed run
        return self.directory / name

    def _resolve_inputs(self, command: str) -> str:
        return re.sub(
            r"(?<![\w/])@([\w.-]+)", lambda m: shlex.quote(str(self.make_input(m[1]))), command
        )

    def run_command(self, command: str, directory: str | None = None) -> str:
        """Return the standard output of an untimed command."""
        command, directory = self._resolve_inputs(command), directory or str(self.directory)
        return subprocess.run(
            command, shell=True, cwd=directory, check=True, capture_output=True, text=True
        ).stdout

    def _time_command(self, command: str, directory: str, timeout: float) -> Row:
        command = re.sub(r"(?<!\S)((w2v|baseline) \w+)", r"\1 --threads $THREADS", command)
        arguments = ["sh", "-c", f"({self._resolve_inputs(command)}) >/dev/null 2>errors"]
        prefix = ["timeout", str(timeout)] if timeout else []
        start = time.perf_counter()
        with subprocess.Popen(prefix + arguments, cwd=directory) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status := os.waitstatus_to_exitcode(status):
            errors = Path(directory, "errors").read_text(errors="replace")
            raise subprocess.CalledProcessError(status, command, stderr=errors)
        return {
            "Seconds": seconds,
            "CPU seconds": usage.ru_utime + usage.ru_stime,
            "Peak MB": usage.ru_maxrss / _MAXRSS_PER_MB,
        }

    def _run_once(self, case: Case, command: str, directory: str, timeout: float) -> Row:
        if case.sample and "SAMPLE" in command:
            sample, factor = case.sample
            # The first run only loads the model into the page cache.
            _, loading, run = (
                self._time_command(command.replace("SAMPLE", path), directory, timeout)
                for path in (os.devnull, os.devnull, sample)
            )
            for column in ("Seconds", "CPU seconds"):
                run[column] = loading[column] + factor * (run[column] - loading[column])
            return run | {"Note": "extrapolated"}
        run = self._time_command(command, directory, timeout)
        if case.score and (not case.score.startswith("gensim") or self.is_installed("gensim")):
            run |= json.loads(self.run_command(case.score, directory))
        if case.compares_output:
            with open(Path(directory, "out"), "rb") as output:
                run["Check"] = hashlib.file_digest(output, "sha256").hexdigest()
        return run

    def run_case(self, case: Case) -> list[Row]:
        """Return a row for each program. They alternate, so that load changes affect all alike."""
        commands = {"w2v": case.command}
        baseline = re.sub(r"(?<!\S)w2v(?= )", "baseline", case.command)
        if self.options.baseline and baseline != case.command:
            commands["w2v baseline"] = baseline
        commands |= {name: case.peers[name] for name in filter(self.is_installed, case.peers)}
        runs: dict[str, list[Row]] = {program: [] for program in commands}
        run_count, timeout = self.options.runs or case.run_count, 0.0
        with TemporaryDirectory(dir=self.directory) as case_directory:
            for seed in range(max(run_count, self.options.peer_runs)):
                for program, command in commands.items():
                    is_w2v = program.startswith("w2v")
                    if seed >= (run_count if is_w2v else self.options.peer_runs):
                        continue
                    if case.has_timeout and not is_w2v:
                        seconds = runs["w2v"][0].get("Seconds", 0)
                        timeout = max(self.options.max_ratio * seconds, 2.0)
                    os.environ.update(SEED=str(seed), CACHE=f"{case_directory}/{program}")
                    try:
                        with TemporaryDirectory(dir=case_directory) as directory:
                            run = self._run_once(case, command, directory, 0 if is_w2v else timeout)
                    except subprocess.CalledProcessError as error:
                        print(f"{program}: {error}\n{error.stderr}", file=sys.stderr)
                        is_tolerated = case.has_timeout and program != "w2v"
                        run = {"Note": "failed"} if is_tolerated else {"Check": "FAILS"}
                        if error.returncode == _TIMEOUT_STATUS:
                            run = {"Seconds": timeout, "Note": "timed out"}
                    runs[program].append(run)
        del os.environ["CACHE"]
        return [_summarize_runs(case.name, program, runs) for program in runs]

    def run_cases(self, cases: Iterable[Case]) -> list[Row]:
        """Cases with a timeout are sorted by the ratio of their fastest peer, lowest first."""
        results = []
        for case in cases:
            if self.is_selected(case.name):
                rows = self.run_case(case)
                print(f"{case.name}: done", file=sys.stderr)
                ratios = [row.get("Ratio", math.inf) for row in rows[1:]]
                results.append((min(ratios, default=math.inf) if case.has_timeout else 0, rows))
        return [row for _, rows in sorted(results, key=lambda pair: pair[0]) for row in rows]


def _summarize_runs(job: str, program: str, runs: Mapping[str, list[Row]]) -> Row:
    row: Row = {"Job": job, "Program": program}
    for column in dict.fromkeys(column for run in runs[program] for column in run):
        values = [run[column] for run in runs[program] if column in run]
        if column in ("Seconds", "CPU seconds"):
            row[column] = median(values)
            reference = median(run.get(column, math.nan) for run in runs["w2v"])
            row["Ratio" if column == "Seconds" else "CPU ratio"] = row[column] / reference
        elif column == "Check":
            digests = {*values, runs["w2v"][0].get(column)}
            row[column] = "same bytes" if len(digests) == 1 and "FAILS" not in digests else "FAILS"
        elif isinstance(values[0], float):
            row[column] = max(values) if column == "Peak MB" else fmean(values)
        elif column == "Note":
            row[column] = values[0]
    return row


def _format_cell(value: object) -> str:
    """Floats get three significant digits, or more above 1,000."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.{sum(abs(value) < limit for limit in (1, 10, 100))}f}"


def print_table(rows: list[Row]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    is_numeric = {key for row in rows for key, value in row.items() if not isinstance(value, str)}
    print(f"\n| {' | '.join(columns)} |")
    print("|" + "".join("--:|" if column in is_numeric else "---|" for column in columns))
    for row in rows:
        print(f"| {' | '.join(_format_cell(row.get(column, '')) for column in columns)} |")
    sys.stdout.flush()
