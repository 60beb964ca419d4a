"""`w2v recommend`."""

from collections.abc import Iterable
from functools import partial

import click

from w2vcli.cli.context import CommonOptions, open_command_context, reject_repeated_stdin
from w2vcli.cli.options import Command, corpus_options, flag, stack_options
from w2vcli.settings import DEFAULT_TOP_K, HISTORY_DECAY, check_range
lazy from w2vcli.corpus.counting import describe_sources
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.formats.recommendations import format_recommendations
lazy from w2vcli.formats.vector_reader import read_vectors
lazy from w2vcli.formats.word_list import read_word_rows
lazy from w2vcli.vectors.embedding import Tokens, read_tokens
lazy from w2vcli.vectors.histories import join_tokens
lazy from w2vcli.vectors.recommender import ItemRanker

history_options = stack_options(
    click.option(
        "--counts",
        multiple=True,
        metavar="TEXT",
        help="The corpus in which to count transitions.  [default: the histories]",
    ),
    click.option(
        "--decay",
        default=HISTORY_DECAY,
        show_default=True,
        metavar="X",
        help="An item's weight is X to the power of its distance from the end of its history.",
    ),
    click.option("--allow-seen", is_flag=True, help="Items in the history may be recommended."),
)


@click.command(cls=Command)
@click.argument("model")
@click.argument("history", nargs=-1, required=True)
@click.option("--keys", metavar="FILE", help="A key for each line.  [default: its number]")
@click.option(
    "-k", default=DEFAULT_TOP_K, type=click.IntRange(1), show_default=True, help="Items per line."
)
@history_options
@click.option("--within", metavar="FILE", help="Recommend only these items, one on each line.")
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the results.")
@corpus_options
def recommend(
    model: str,
    history: tuple[str, ...],
    keys: str | None,
    counts: tuple[str, ...],
    k: int,
    decay: float,
    allow_seen: bool,
    within: str | None,
    output: str,
    common: CommonOptions,
) -> None:
    """Recommend the next items for each history, as TSV: key, rank, item, score.

    Each line of HISTORY is one user's items, oldest first. MODEL is a checkpoint, a fastText model
    or a vector file.

    \b
    Examples:
      w2v recommend items.ck sessions.txt --keys users.txt -o top.tsv
      w2v recommend items.ck active.txt --counts sessions.txt --within in-stock.txt
    """
    check_range("decay", decay, 0, 1)
    reject_repeated_stdin(model, *history, *counts, keys, within)
    (model_file,), threads = common.find_model_files(model), common.thread_count
    sources, count_sources = common.find_sources(history), common.find_sources(counts)
    key_file, item_file = (None if p is None else common.find_file(p) for p in (keys, within))
    inputs = [model_file, *sources, *count_sources, *filter(None, (key_file, item_file))]
    targets = [Target.for_table(output, False)]
    with open_command_context(common, inputs, targets, streamed=output) as (outputs, progress):
        vectors = read_vectors(model_file, None, threads, progress)
        counted_text = join_tokens(read_tokens(count_sources or sources, threads, progress))
        ranker = ItemRanker(
            vectors,
            counted_text,
            decay=decay,
            allow_seen=allow_seen,
            select_items=partial(read_word_rows, item_file) if item_file else None,
            threads=threads,
        )
        histories: Iterable[Tokens] = (
            read_tokens(sources, threads, progress) if counts else [counted_text]
        )
        rankings = ranker.recommend_items(histories, k, describe_sources(sources))
        table = format_recommendations(rankings, ranker.catalog.items, key_file)
        outputs[output].write_table(table)
