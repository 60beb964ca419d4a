"""`w2v subsample`."""

from typing import Any

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import (
    Command,
    corpus_options,
    flag,
    formula_option,
    memory_option,
    min_count_option,
    read_vocab_option,
    sample_option,
)
from w2vcli.settings import SubsampleSettings
lazy from w2vcli.corpus.counting import read_vocabulary
lazy from w2vcli.text import subsampling


@click.command(cls=Command)
@click.argument("corpus", nargs=-1, required=True)
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the text.")
@sample_option
@formula_option
@flag("seed", default=SubsampleSettings.seed, metavar="N", help="The random seed.")
@min_count_option(default=SubsampleSettings.min_count)
@read_vocab_option
@memory_option
@corpus_options
def subsample(
    corpus: tuple[str, ...],
    output: str,
    read_vocab: str | None,
    memory: int | None,
    common: CommonOptions,
    **overrides: Any,
) -> None:
    """Drop occurrences of frequent words at random.

    Each input line gives one output line. With --read-vocab the text is streamed; otherwise
    it is counted first. Train on the result with -sample 0, or it is subsampled twice.

    \b
    Examples:
      w2v subsample corpus.txt --sample 1e-4 -o subsampled.txt -v
      zcat big.gz | w2v subsample - --read-vocab vocab.txt | head
    """
    settings = SubsampleSettings(**overrides)
    sources, vocab_files = common.find_sources(corpus), common.find_model_files(read_vocab)
    inputs = sources + vocab_files
    with open_command_context(common, inputs, [output], streamed=output) as (outputs, progress):
        vocabulary = read_vocabulary(vocab_files, settings, memory) if vocab_files else None
        text = subsampling.subsample_corpus(
            sources,
            settings,
            vocabulary=vocabulary,
            threads=common.threads,
            progress=progress,
            memory=memory,
        )
        outputs[output].write(text)
