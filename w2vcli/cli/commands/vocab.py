"""`w2v vocab`."""

from typing import Any

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import (
    Command,
    corpus_options,
    flag,
    formula_option,
    memory_option,
    vocabulary_options,
)
lazy from w2vcli.corpus.counting import count_vocabulary, read_vocabulary
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.formats.vocabulary import format_vocabulary
lazy from w2vcli.settings import SubsampleSettings
lazy from w2vcli.system.temp_files import get_temp_directory
lazy from w2vcli.text.subsampling import format_table


@click.command(cls=Command)
@click.argument("corpus", nargs=-1, required=True)
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the vocabulary.")
@click.option("--table", is_flag=True, help="Write TSV that adds each word's probabilities.")
@click.option("--merge", is_flag=True, help="Sum vocabulary files instead of reading text.")
@click.option("--allow-truncated", is_flag=True, help="Merge files that lack their rare words.")
@vocabulary_options
@formula_option
@memory_option
@corpus_options
def vocab(
    corpus: tuple[str, ...],
    output: str,
    table: bool,
    merge: bool,
    allow_truncated: bool,
    memory: int | None,
    common: CommonOptions,
    **overrides: Any,
) -> None:
    """Count words and write `word count` lines.

    CORPUS is files, directories or - for standard input, plain or compressed. The first line is
    </s>, which counts line ends; the words follow, most frequent first. --sample, --formula and
    --ns-exponent affect only --table.

    \b
    Examples:
      w2v vocab corpus.txt -o vocab.txt
      w2v vocab corpus.txt --table --sample 1e-4 | head
      w2v vocab --merge monday.txt tuesday.txt -o week.txt
    """
    if merge and common.field is not None:
        raise click.UsageError("--merge reads vocabulary files, which have no --field")
    if allow_truncated and not merge:
        raise click.UsageError("--allow-truncated needs --merge")
    settings = SubsampleSettings(**overrides)
    sources = common.find_sources(corpus)
    with open_command_context(common, sources, [Target.for_table(output)]) as (outputs, progress):
        get_temp_directory()  # fail now, since the first spill may be hours away
        if merge:
            words = read_vocabulary(sources, settings, memory, allow_truncated)
        else:
            words = count_vocabulary(sources, settings, common.threads, progress, memory)
        progress.finish()
        if table:
            outputs[output].write_table(format_table(words, settings))
        else:
            outputs[output].write_table(format_vocabulary(words), separator=b" ")
