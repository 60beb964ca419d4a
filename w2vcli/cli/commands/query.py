"""`w2v similar` and `w2v analogy`, which differ only in how a query is parsed."""

import os
from collections.abc import Sequence
from typing import Any

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import Command, Decorator, common_options, flag, stack_options
from w2vcli.progress import Progress
from w2vcli.settings import DEFAULT_TOP_K
lazy from w2vcli.cli.display import print_message
lazy from w2vcli.cli.prompt import iter_prompt_lines
lazy from w2vcli.cli.query_runner import QueryReader, QueryRunner
lazy from w2vcli.data.vector_set import VectorSet
lazy from w2vcli.files.inputs import Source, read_lines
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.formats.vector_reader import read_vectors
lazy from w2vcli.formats.word_list import read_word_rows
lazy from w2vcli.vectors.querying import group_arguments, has_signs
lazy from w2vcli.vectors.search import Rows, require_predictor


def top_k_option(minimum: int) -> Decorator:
    attributes: dict[str, Any] = {"default": DEFAULT_TOP_K, "type": click.IntRange(minimum)}
    return click.option("-k", **attributes, show_default=True, help="Neighbors per query.")


search_options = stack_options(
    click.option("--within", metavar="FILE", help="Return only these words, one on each line."),
    click.option(
        "--predict",
        is_flag=True,
        help="Rank by how likely a word is to occur in the query's context, not by cosine. It "
        "needs a checkpoint or a fastText model.",
    ),
    click.option(
        "--skip-unknown",
        is_flag=True,
        help="Skip words that have no vector, with one warning, and exit 0.",
    ),
)
_query_options = stack_options(
    top_k_option(1),
    search_options,
    click.option("--json", "as_json", is_flag=True, help="Write a JSON list, not TSV."),
    flag("output", "-o", default="-", metavar="FILE", help="Where to write the results."),
    common_options,
)


def read_search_inputs(
    sources: Sequence[Source], predict: bool, threads: int, progress: Progress
) -> tuple[VectorSet, Rows | None]:
    """Return the vectors in `sources[0]`, and the rows allowed by the --within file, if any."""
    vectors = read_vectors(sources[0], None, threads, progress)
    progress.finish()
    if predict:
        require_predictor(vectors, sources[0].name)
    return vectors, read_word_rows(sources[1], vectors.row_index) if sources[1:] else None


@click.command(cls=Command)
@click.argument("vectors")
@click.argument("words", nargs=-1, metavar="[QUERY]...")
@click.option("--all", "all_words", is_flag=True, help="List the neighbors of every word.")
@_query_options
def similar(vectors: str, words: tuple[str, ...], all_words: bool, **options: Any) -> None:
    """List each word's nearest neighbors, as TSV: query, word, cosine.

    A QUERY is a word, a phrase, or a signed sum. With none, each line of standard input is a query.

    \b
    Examples:
      w2v similar vectors.bin king queen -k 5
      w2v similar vectors.bin king - man + woman
      w2v similar vectors.bin < words.txt
      w2v similar vectors.bin --all --within in-stock.txt -o related.tsv
    """
    if all_words and words:
        raise click.UsageError("--all queries every word; give no QUERY with it")
    _run_query_command(vectors, list(map(os.fsencode, words)), all_words=all_words, **options)


@click.command(cls=Command)
@click.argument("vectors")
@click.argument("words", nargs=-1, metavar="[A B C]")
@_query_options
def analogy(vectors: str, words: tuple[str, ...], **options: Any) -> None:
    """Solve "A is to B as C is to what?", as TSV: query, word, cosine.

    With no words, each line of standard input is a query.

    \b
    Examples:
      w2v analogy vectors.bin man king woman
      w2v analogy vectors.bin king - man + woman
    """
    parts = list(map(os.fsencode, words))
    question = (b"\t" if len(parts) == 3 else b" ").join(parts)
    if len(parts) not in (0, 3) and not has_signs(question.split()):
        raise click.UsageError(f"an analogy has three words, not {len(words)}")
    _run_query_command(vectors, [question] if words else [], is_analogy=True, **options)


def _run_query_command(
    path: str,
    arguments: list[bytes],
    *,
    is_analogy: bool = False,
    all_words: bool = False,
    k: int,
    within: str | None,
    predict: bool,
    skip_unknown: bool,
    as_json: bool,
    output: str,
    common: CommonOptions,
) -> None:
    paths = {"the vectors": path, "--within": within}
    paths["the queries"] = None if arguments or all_words else "-"
    if len(piped := [name for name, value in paths.items() if value == "-"]) > 1:
        raise click.UsageError(f"{piped[0]} and {piped[1]} cannot both come from standard input")
    search_inputs = [common.find_file(name) for name in (path, within) if name is not None]
    query_inputs = [common.find_file("-")] if paths["the queries"] else []
    streamed = output if all_words else None
    targets = [Target.for_table(output, as_json)]
    context = open_command_context(common, search_inputs + query_inputs, targets, streamed=streamed)
    with context as (outputs, progress):
        threads = common.thread_count
        vectors, allowed = read_search_inputs(search_inputs, predict, threads, progress)
        reader = QueryReader(vectors, is_analogy, skip_unknown, on_error=print_message)
        runner = QueryRunner(vectors, k, allowed, predict, threads, as_json, outputs[output])
        if all_words:
            runner.query_all_words(progress)
        elif query_inputs and os.isatty(0):
            for line in iter_prompt_lines("three words> " if is_analogy else "word> "):
                runner.run_queries(reader.parse_lines([line]))
            return
        elif query_inputs:
            runner.run_queries(reader.parse_lines(read_lines(query_inputs[0])))
        else:
            runner.run_queries(reader.parse_lines(group_arguments(vectors, arguments)))
        if reader.failure_count:
            if outputs[output].is_staged:
                print_message(f"{output}: not written because a query failed; use --skip-unknown")
            raise click.exceptions.Exit(1)
