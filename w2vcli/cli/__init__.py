"""The command line: the only code that imports click or prints.

Commands import the library lazily, so that `--help` and small jobs start fast.
"""

from typing import NoReturn

import click

from w2vcli._version import __version__
from w2vcli.cli.commands.align import align
from w2vcli.cli.commands.convert import convert
from w2vcli.cli.commands.embed import embed
from w2vcli.cli.commands.eval import evaluate
from w2vcli.cli.commands.pairs import pairs
from w2vcli.cli.commands.perplexity import perplexity
from w2vcli.cli.commands.phrases import phrases
from w2vcli.cli.commands.plot import plot
from w2vcli.cli.commands.query import analogy, similar
from w2vcli.cli.commands.recommend import recommend
from w2vcli.cli.commands.sessions import sessions
from w2vcli.cli.commands.smooth import smooth
from w2vcli.cli.commands.subsample import subsample
from w2vcli.cli.commands.tokenize import tokenize
from w2vcli.cli.commands.train import train
from w2vcli.cli.commands.vocab import vocab
from w2vcli.cli.exit import run_command
from w2vcli.cli.options import HELP_OPTIONS

_TEXT_COMMANDS = (tokenize, sessions, phrases, vocab, subsample, pairs, smooth, perplexity)
_VECTOR_COMMANDS = (train, similar, analogy, recommend, embed, evaluate, align, convert, plot)


@click.group(commands=[*_TEXT_COMMANDS, *_VECTOR_COMMANDS], context_settings=HELP_OPTIONS)
@click.version_option(__version__, message="w2v %(version)s")
def w2v() -> None:
    """Train and use word vectors, with word2vec.c's flags and files.

    \b
    Example:
      w2v train corpus.txt -o vectors.bin
    """


def main() -> NoReturn:
    run_command(w2v, "w2v")


def word2vec() -> NoReturn:
    """`w2v train` under word2vec.c's name, and with its default of `-binary 0`."""
    run_command(train, "word2vec", binary=0)


def word2phrase() -> NoReturn:
    run_command(phrases, "word2phrase")
