"""`w2v pairs`."""

from typing import Any

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import (
    Command,
    corpus_options,
    flag,
    memory_option,
    min_count_option,
    ns_exponent_option,
)
from w2vcli.settings import PairSettings
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.text import pairs as pairing


@click.command(cls=Command)
@click.argument("corpus", nargs=-1, required=True)
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the pairs.")
@flag("window", default=PairSettings.window, metavar="N", help="The maximum context distance.")
@flag(
    "negative",
    default=PairSettings.negative,
    metavar="K",
    help="Add K rows with label 0 after each pair.",
)
@flag("unique", is_flag=True, help="Write each unordered pair only once.")
@flag("seed", default=PairSettings.seed, metavar="N", help="The random seed.")
@min_count_option(default=PairSettings.min_count)
@ns_exponent_option
@memory_option
@corpus_options
def pairs(corpus: tuple[str, ...], output: str, common: CommonOptions, **overrides: Any) -> None:
    """List the training samples as TSV: center, context, label.

    Each word is paired with every context word in its window, left to right, with label 1.

    \b
    Examples:
      echo wish you many more happy returns | w2v pairs - --window 2
      w2v subsample corpus.txt | w2v pairs - --negative 5 -o samples.tsv.zst
    """
    settings = PairSettings(**overrides)
    sources, targets = common.find_sources(corpus), [Target.for_table(output)]
    with open_command_context(common, sources, targets, streamed=output) as (outputs, progress):
        lines = pairing.generate_pairs(sources, settings, threads=common.threads, progress=progress)
        outputs[output].write_table(lines)
