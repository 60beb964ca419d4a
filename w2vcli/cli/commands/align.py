"""`w2v align`."""

from collections.abc import Iterable, Iterator
from typing import Any
lazy import json
lazy from dataclasses import asdict

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.gate_options import gate_option, min_coverage_option
from w2vcli.cli.options import Command, common_options, flag
from w2vcli.errors import escape_unprintable, warn
from w2vcli.settings import ANCHORS
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.formats.vector_file import VectorFile
lazy from w2vcli.formats.vector_reader import read_vectors
lazy from w2vcli.vectors import alignment
lazy from w2vcli.vectors.alignment import WordDrift
lazy from w2vcli.vectors.gates import Gate


def _format_summary(drift: dict[str, Any]) -> Iterator[str]:
    for name, value in drift.items():
        for item in value if isinstance(value, list) else [value]:
            fields = item.values() if isinstance(item, dict) else ["n/a" if item is None else item]
            formatted = (f"{x:.4f}" if isinstance(x, float) else str(x) for x in fields)
            yield "\t".join([name, *map(escape_unprintable, formatted)]) + "\n"


def _format_drift_rows(words: Iterable[WordDrift]) -> Iterator[tuple[bytes, ...]]:
    yield b"word", b"cosine", b"old_neighbours", b"new_neighbours"
    for word, cosine, old_neighbors, new_neighbors in words:
        yield word, b"%.6f" % cosine, b" ".join(old_neighbors), b" ".join(new_neighbors)


@click.command(cls=Command)
@click.argument("new")
@click.argument("old")
@flag("output", "-o", metavar="FILE", help="Where to write the rotated vectors.")
@click.option(
    "--anchors",
    default=ANCHORS,
    type=click.IntRange(1),
    show_default=True,
    metavar="N",
    help="Fit the rotation to the N most frequent shared words.",
)
@click.option("--drift", metavar="FILE", help="Write each shared word's old and new neighbors.")
@gate_option("--min-overlap", "the neighbor overlap")
@min_coverage_option
@click.option("--report", metavar="FILE", help="Write the summary here, not to stdout.")
@click.option("--json", "as_json", is_flag=True, help="Write the summary as JSON, not TSV.")
@common_options
def align(
    new: str,
    old: str,
    output: str | None,
    anchors: int,
    drift: str | None,
    min_overlap: float | None,
    min_coverage: float | None,
    report: str | None,
    as_json: bool,
    common: CommonOptions,
) -> None:
    """Rotate NEW vectors onto OLD ones, and report the drift.

    Norms and cosines within NEW do not change. The output's suffix sets its format, as in convert.
    Coverage is the fraction of OLD's words that NEW has. Training noise causes drift too, so set
    --min-overlap below the overlap of two seeds on one text.

    \b
    Examples:
      w2v align tonight.bin live.bin -o aligned.bin
      w2v align seed1.bin seed2.bin
      w2v align 2020s.bin 1990s.bin --drift drift.tsv
    """
    if report is None and drift != "-":
        report = "-"
    if output == report == "-":
        raise click.UsageError("-o - uses standard output; redirect the summary with --report FILE")

    sources, threads = [common.find_file(new), common.find_file(old)], common.thread_count
    file = None if output is None else VectorFile(output, allow_spaces=True)
    paths = [
        *(file.targets if file else ()),
        Target.for_table(drift),
        Target.for_table(report, as_json),
    ]
    name = sources[0].name
    with open_command_context(common, sources, paths, streamed=drift) as (outputs, progress):
        rotated, reference = (read_vectors(source, None, threads, progress) for source in sources)
        if file:
            file.validate_words(rotated.words, rotated.matrix.shape[1])
            if rotated.get_oov_vector:
                warn(f"{name}: its n-gram rows are left out, so {output} has only word vectors")
        rotated = alignment.make_writable(rotated)
        summary = alignment.align_vectors(rotated, reference, name, anchors, threads)
        progress.finish()
        if report is not None and as_json:
            outputs[report].write([json.dumps(asdict(summary), indent=2).encode(), b"\n"])
        elif report is not None:
            outputs[report].write_table(map(str.encode, _format_summary(asdict(summary))))
        gate = Gate({"neighbour_overlap": min_overlap}, min_coverage)
        old_count, overlap = summary.shared + summary.removed, summary.neighbour_overlap
        gate.check_scores([alignment.OverlapScore(name, summary.shared, old_count, overlap)])
        if file:
            file.save(rotated, outputs, threads, progress)
        if drift is not None:
            words = alignment.iter_word_drift(rotated, reference, threads, progress)
            outputs[drift].write_rows(_format_drift_rows(words))
