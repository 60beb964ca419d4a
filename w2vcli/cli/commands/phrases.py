"""`w2v phrases`."""

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import (
    HELP_OPTIONS,
    Command,
    corpus_options,
    debug_option,
    flag,
    memory_option,
    min_count_option,
)
from w2vcli.settings import PhraseSettings
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.formats import phrases as lists
lazy from w2vcli.text import phrases as phrasing


@click.command(cls=Command, context_settings=HELP_OPTIONS, no_args_is_help=True)
@click.argument("corpus", nargs=-1)
@flag("train", "extra_corpus", multiple=True, metavar="FILE", help="The same as CORPUS.")
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the text.")
@min_count_option(default=PhraseSettings.min_count)
@flag(
    "threshold",
    type=float,
    metavar="X",
    help=f"Join pairs with a higher score.  [default: {PhraseSettings.threshold}]",
)
@flag("save-phrases", metavar="FILE", help="Write the phrases and their scores as TSV.")
@flag(
    "read-phrases",
    multiple=True,
    metavar="FILE",
    help="Join these phrases: all, or those above --threshold. Several lists apply in order.",
)
@debug_option
@memory_option
@corpus_options
def phrases(
    corpus: tuple[str, ...],
    extra_corpus: tuple[str, ...],
    output: str,
    min_count: int,
    threshold: float | None,
    save_phrases: str | None,
    read_phrases: tuple[str, ...],
    debug: int | None,
    memory: int | None,
    common: CommonOptions,
) -> None:
    """Join collocations into single tokens, such as new_york.

    A pair's score is (its count - min-count) / the counts of both words x the corpus's length. Run
    it again on the result for longer phrases.

    \b
    Examples:
      w2v phrases corpus.txt -o joined.txt --save-phrases phrases.tsv
      w2v phrases new.txt --read-phrases phrases.tsv
    """
    if not corpus + extra_corpus:
        raise click.UsageError("no corpus: name a file, a directory or -")
    if save_phrases is not None and read_phrases:
        raise click.UsageError("give --save-phrases or --read-phrases, not both")

    min_score = PhraseSettings.threshold if threshold is None else threshold
    settings = PhraseSettings(min_count, min_score, memory)
    sources = common.find_sources(extra_corpus + corpus)
    phrase_files = common.find_model_files(*read_phrases)
    paths, threads = [Target(output), Target.for_table(save_phrases)], common.thread_count
    inputs = sources + phrase_files
    context = open_command_context(common, inputs, paths, streamed=output, debug=debug)
    with context as (outputs, progress):
        if phrase_files:
            phrase_lists = [
                [p for p in lists.read_phrases(file) if threshold is None or p.score > threshold]
                for file in phrase_files
            ]
            joined = phrasing.apply_phrase_lists(sources, phrase_lists, threads, progress, memory)
            outputs[output].write(joined)
            return
        with phrasing.learn_phrases(sources, settings, threads, progress) as (learned, text):
            outputs[output].write(text)
        if save_phrases is not None:
            outputs[save_phrases].write_table(lists.format_phrases(learned))
