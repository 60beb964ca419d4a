"""`w2v eval`."""

from collections.abc import Iterator, Sequence
from typing import Any
lazy import json

import click

from w2vcli.cli.commands.recommend import history_options
from w2vcli.cli.context import CommonOptions, open_command_context, reject_repeated_stdin
from w2vcli.cli.gate_options import gate_option, min_coverage_option
from w2vcli.cli.options import Command, corpus_options, flag
from w2vcli.errors import escape_unprintable
from w2vcli.settings import (
    ANALOGY_ROWS,
    DEFAULT_TOP_K,
    DETECTED_FORMAT,
    RELATIVE_TOLERANCE,
    check_range,
)
lazy from w2vcli.files.inputs import find_sources
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.formats.analogies import read_analogies
lazy from w2vcli.formats.ratings import read_ratings
lazy from w2vcli.formats.vector_reader import read_vectors
lazy from w2vcli.vectors.evaluation import AnalogyScore, Evaluation, SimilarityScore, check_coverage
lazy from w2vcli.vectors.gates import Gate, Score
lazy from w2vcli.vectors.held_out import count_pairs
lazy from w2vcli.vectors.next_item import NextItemScore, read_next_item_test

_HEADER = "test\tmeasure\tscore\tanswered\ttotal\tcoverage\tlow\thigh\n"


def _format_rows(scores: Sequence[Score], prefix: str = "") -> Iterator[str]:
    for score in scores:
        name = score.test
        if isinstance(score, AnalogyScore) and score.sections:
            yield from _format_rows(score.sections, prefix)
            name = "all analogies"
        coverage = f"{score.covered}\t{score.total}\t{score.coverage:.1%}"
        intervals = score.intervals
        for metric, value in score.metrics.items():
            formatted, low, high = (
                "n/a" if number is None or not score.covered else f"{number:.4f}"
                for number in (value, *(intervals[metric] or (None, None)))
            )
            label = f"{prefix}{escape_unprintable(name)}\t{metric}"
            yield f"{label}\t{formatted}\t{coverage}\t{low}\t{high}\n"


def _build_report(scores: Sequence[Score]) -> dict[str, Any]:
    def get_fields(score: Score) -> dict[str, Any]:
        correct = {"correct": score.correct} if isinstance(score, AnalogyScore) else {}
        counts = {**correct, "answered": score.covered, "total": score.total}
        intervals = {f"{metric}_interval": bounds for metric, bounds in score.intervals.items()}
        return {**score.metrics, **counts, **intervals}

    report: dict[str, Any] = {}
    for score in scores:
        if isinstance(score, AnalogyScore):
            sections = [{"section": part.test, **get_fields(part)} for part in score.sections]
            report["analogies"] = {**get_fields(score), "sections": sections}
        elif isinstance(score, SimilarityScore):
            report.setdefault("similarity", []).append({"file": score.test, **get_fields(score)})
        else:
            report["next_item" if isinstance(score, NextItemScore) else "held_out"] = get_fields(
                score
            )
    return report


def _format_scores(scores: Sequence[Score], baseline: Sequence[Score] | None, as_json: bool) -> str:
    if not as_json:
        rows = [*_format_rows(scores), *_format_rows(baseline or (), "baseline: ")]
        return _HEADER + "".join(rows)
    old = {} if baseline is None else {"baseline": _build_report(baseline)}
    return json.dumps(_build_report(scores) | old, indent=2) + "\n"


def _check_option_dependencies(context: click.Context) -> None:
    """Reject an option without its test set, since an ignored gate would appear to pass."""

    def is_explicit(name: str) -> bool:
        return context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE

    flags = {option.name: option.opts[0] for option in context.command.params}
    for name, *alternatives in (
        ("min_accuracy", "analogies"),
        ("min_spearman", "similarity"),
        *((name, "held_out", "next_item") for name in ("min_hit_rate", "k", "field")),
        *((name, "next_item") for name in ("counts", "decay", "allow_seen")),
        ("predict", "held_out"),
        ("tolerance", "baseline"),
    ):
        if is_explicit(name) and not any(map(is_explicit, alternatives)):
            expected = " or ".join(f"{flags[alternative]} FILE" for alternative in alternatives)
            raise click.UsageError(f"{flags[name]} needs {expected}")
    if not any(map(is_explicit, ("analogies", "similarity", "held_out", "next_item"))):
        raise click.UsageError(
            "no test: use --held-out FILE, --next-item FILE, --analogies FILE or --similarity FILE"
        )


@click.command("eval", cls=Command)
@click.argument("vectors")
@click.option("--held-out", multiple=True, metavar="FILE", help="Sessions or lines not trained on.")
@click.option(
    "--next-item",
    multiple=True,
    metavar="FILE",
    help="Histories, whose last items are predicted as `recommend` would.",
)
@click.option("--analogies", metavar="FILE", help="Questions, as in questions-words.txt.")
@click.option("--similarity", multiple=True, metavar="FILE", help="Rows of two words and a score.")
@click.option(
    "-k",
    default=DEFAULT_TOP_K,
    type=click.IntRange(1),
    show_default=True,
    metavar="N",
    help="A held-out word or a next item is a hit if it is in the top N.",
)
@click.option("--predict", is_flag=True, help="Rank held-out words by prediction, not by cosine.")
@history_options
@click.option(
    "--restrict",
    default=ANALOGY_ROWS,
    type=click.IntRange(0),
    show_default=True,
    help="Use only the first N rows for analogies; 0 uses all.",
    metavar="N",
)
@click.option("--keep-case", is_flag=True, help="Match words exactly, without folding case.")
@click.option("--baseline", metavar="FILE", help="Exit 3 if a score is worse than these vectors'.")
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 2),
    metavar="X",
    help="The maximum decrease from the baseline's score. By default, a decrease fails if it is "
    f"statistically significant and more than {RELATIVE_TOLERANCE:.0%} of that score.",
)
@gate_option("--min-hit-rate", "the hit rate")
@gate_option("--min-accuracy", "the accuracy on analogies")
@gate_option("--min-spearman", "a similarity score", minimum=-1)
@min_coverage_option
@click.option("--json", "as_json", is_flag=True, help="Write JSON, not TSV.")
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the scores.")
@corpus_options
def evaluate(
    vectors: str,
    held_out: tuple[str, ...],
    next_item: tuple[str, ...],
    analogies: str | None,
    similarity: tuple[str, ...],
    k: int,
    predict: bool,
    counts: tuple[str, ...],
    decay: float,
    allow_seen: bool,
    restrict: int,
    keep_case: bool,
    baseline: str | None,
    tolerance: float | None,
    min_hit_rate: float | None,
    min_accuracy: float | None,
    min_spearman: float | None,
    min_coverage: float | None,
    as_json: bool,
    output: str,
    common: CommonOptions,
) -> None:
    """Score vectors, and exit 3 if they fail a quality gate.

    A held-out pair with an unknown word is a miss. Analogies and rated pairs with one are skipped,
    so read those scores with their coverage.

    \b
    Examples:
      w2v eval new.bin --held-out today.txt --baseline live.bin
      w2v eval new.ck --next-item sessions.txt --baseline live.ck
      w2v eval vectors.bin --analogies questions-words.txt --min-accuracy 0.3
    """
    _check_option_dependencies(click.get_current_context())
    check_range("decay", decay, 0, 1)

    reject_repeated_stdin(vectors, baseline, analogies, *similarity, *held_out, *next_item, *counts)
    minimums = {"hit_rate": min_hit_rate, "accuracy": min_accuracy, "spearman": min_spearman}
    gate, threads = Gate(minimums, min_coverage, tolerance), common.thread_count
    models = [common.find_file(path) for path in (vectors, baseline) if path is not None]
    questions = [] if analogies is None else [common.find_file(analogies)]
    ratings = find_sources(similarity, common.encoding)
    # Without --field, the table options describe the rating files and not the held-out text.
    table_format = DETECTED_FORMAT if ratings and common.field is None else common.table_format
    find_text = common._replace(table_format=table_format).find_sources
    text, histories, counted = map(find_text, (held_out, next_item, counts))
    targets = [Target.for_table(output, as_json)]
    inputs = [*models, *questions, *ratings, *text, *histories, *counted]
    with open_command_context(common, inputs, targets) as (outputs, progress):
        next_item_test = None
        if histories:
            next_item_test = read_next_item_test(
                histories,
                counted,
                decay=decay,
                allow_seen=allow_seen,
                threads=threads,
                progress=progress,
            )
        evaluation = Evaluation(
            [(file.name, read_analogies(file)) for file in questions],
            [(file.name, read_ratings(file, common.table_format)) for file in ratings],
            count_pairs(text, threads, progress) if text else None,
            next_item_test,
            restrict=restrict,
            k=k,
            predict=predict,
            keep_case=keep_case,
        )
        scores, *others = (  # one model is in memory at a time
            evaluation.score_vectors(
                read_vectors(m, None, threads, progress), m.name, threads, progress
            )
            for m in models
        )
        progress.finish()
        old = others[0] if others else None
        write = outputs[output].write if as_json else outputs[output].write_table
        write([_format_scores(scores, old, as_json).encode()])
        # If a gate fails, a stream has already received the scores, but no file is published.
        gate.check_scores(scores, old)
        check_coverage(scores)
