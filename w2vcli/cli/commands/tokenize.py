"""`w2v tokenize`."""

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import Command, corpus_options, flag
from w2vcli.errors import SettingError
lazy from w2vcli.text import tokenizing


@click.command(cls=Command)
@click.argument("text", nargs=-1, required=True)
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the tokens.")
@click.option("--keep-case", is_flag=True, help="Do not lowercase the text.")
@click.option(
    "--punctuation",
    type=click.Choice(["drop", "split"]),
    default="drop",
    show_default=True,
    help="Drop punctuation and symbols, or make each a token.",
)
@click.option(
    "--web",
    is_flag=True,
    help="Drop markup and URLs, decode entities, and keep #tags, @names and emoji.",
)
@click.option(
    "--segment", is_flag=True, help="Segment Chinese, Japanese, Thai, Lao, Khmer and Burmese."
)
@click.option("--no-segment", is_flag=True, help="Accept unsegmented text as it is.")
@corpus_options
def tokenize(
    text: tuple[str, ...],
    output: str,
    keep_case: bool,
    punctuation: str,
    web: bool,
    segment: bool,
    no_segment: bool,
    common: CommonOptions,
) -> None:
    """Turn raw prose into training text.

    It normalizes to NFC, lowercases, and splits at Unicode spaces and punctuation.

    \b
    Examples:
      w2v tokenize books/ -o corpus.txt
      w2v tokenize pages/ --web --segment -o corpus.txt
    """
    if segment and no_segment:
        raise SettingError("--segment and --no-segment are mutually exclusive; use one")
    sources = common.find_sources(text)
    with open_command_context(common, sources, [output], streamed=output) as (outputs, progress):
        tokens = tokenizing.tokenize_text(
            sources,
            keep_case=keep_case,
            keep_punctuation=punctuation == "split",
            web=web,
            segment=segment if segment or no_segment else None,
            threads=common.thread_count,
            progress=progress,
        )
        outputs[output].write(tokens)
