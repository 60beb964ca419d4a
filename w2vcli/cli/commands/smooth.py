"""`w2v smooth`."""

import os
from fractions import Fraction
from typing import Any

import click
from click.core import ParameterSource

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import Command, corpus_options, flag, make_converter, memory_option
from w2vcli.settings import SmoothSettings
lazy from w2vcli.files.outputs import Target, open_outputs
lazy from w2vcli.formats.vocabulary import read_word_list
lazy from w2vcli.lm import estimation, lidstone

# The options that are specific to each of the command's three modes.
_FORMULA_OPTIONS = ("count", "tokens", "types")
_MODEL_OPTIONS = ("method", "prune", "read_vocab")
_TABLE_OPTIONS = ("output", "query", "bins")


def _parse_fraction(text: str) -> object:
    # Parse as a float first, since Fraction would expand 1e999999999 to an integer.
    return Fraction(text) if "/" in text else Fraction(repr(float(text)))


def _reject_options(context: click.Context, names: tuple[str, ...], reason: str) -> None:
    for option in context.command.params:
        source = context.get_parameter_source(str(option.name))
        if source is ParameterSource.COMMANDLINE and option.name in names:
            raise click.UsageError(f"{option.opts[0]} {reason}")


@click.command(cls=Command, no_args_is_help=True)
@click.argument("corpus", nargs=-1)
@click.option("--count", type=int, metavar="C", help="With no corpus: the n-gram's count.")
@click.option("--tokens", type=int, metavar="N", help="With no corpus: all n-grams' counts.")
@click.option("--types", type=int, metavar="B", help="With no corpus: the distinct n-grams.")
@click.option(
    "--order",
    "-n",
    default=SmoothSettings.order,
    show_default=True,
    metavar="N",
    help="Words in an n-gram.",
)
@click.option(
    "--lambda",
    "lambda_",
    default=str(SmoothSettings.lambda_),
    show_default=True,
    metavar="X",
    callback=make_converter(_parse_fraction, "a finite number or a fraction, such as 0.1 or 1/2"),
    help="Added to each count: 0 is maximum likelihood, 1 is Laplace.",
)
@click.option(
    "--bins",
    default=SmoothSettings.bins,
    show_default=True,
    metavar="observed|possible|B",
    callback=make_converter(
        lambda text: text if text in ("observed", "possible") else int(text),
        "observed, possible or an integer",
    ),
    help="B: the n-grams seen, or all that the words could form.",
)
@click.option("--query", multiple=True, metavar="NGRAM", help="Write only this n-gram's row.")
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the table.")
@click.option("--arpa", metavar="FILE", help="Write a language model, not the table.")
@click.option(
    "--method",
    type=click.Choice(["lidstone", "kneser-ney"]),
    default=SmoothSettings.method,
    show_default=True,
)
@click.option(
    "--prune",
    default=",".join(map(str, SmoothSettings.prune)),
    metavar="T,T,...",
    callback=make_converter(lambda text: tuple(map(int, text.split(","))), "counts, such as 0,0,1"),
    help="For each order, drop n-grams seen at most T times. The last T repeats.",
)
@flag("read-vocab", metavar="FILE", help="Model only these words; the others count as <unk>.")
@memory_option
@corpus_options
@click.pass_context
def smooth(
    context: click.Context,
    /,
    corpus: tuple[str, ...],
    count: int | None,
    tokens: int | None,
    types: int | None,
    query: tuple[str, ...],
    output: str,
    arpa: str | None,
    read_vocab: str | None,
    common: CommonOptions,
    **overrides: Any,
) -> None:
    """Smooth n-gram counts, or build a language model.

    Lidstone's law is p = (C + lambda) / (N + B lambda). With a corpus, it writes TSV of each
    n-gram's count, unsmoothed and smoothed probability.

    \b
    Examples:
      w2v smooth --count 30 --tokens 999 --types 300 --lambda 1/2
      w2v smooth corpus.txt -n 2 --query "morning sun"
      w2v smooth corpus.txt -n 5 --method kneser-ney --arpa model.arpa.gz
    """
    settings = SmoothSettings(**overrides)
    if not corpus:
        if count is None or tokens is None or types is None:
            raise click.UsageError("give a corpus, or all of --count, --tokens and --types")
        _reject_options(context, (*_MODEL_OPTIONS, "arpa", "query", "bins"), "needs a corpus")
        line = b"%.7g\n" % float(settings.compute_probability(count, tokens, types))
        with open_outputs([output]) as outputs:
            outputs[output].write([line])
        return
    _reject_options(context, _FORMULA_OPTIONS, "is for the formula alone, with no corpus")
    if arpa is not None:
        _reject_options(context, _TABLE_OPTIONS, "is for the table, not for --arpa")
    else:
        names = _MODEL_OPTIONS[1:] if settings.method == "lidstone" else _MODEL_OPTIONS
        _reject_options(context, names, "needs --arpa FILE")
    if settings.method == "kneser-ney":
        _reject_options(context, ("lambda_",), "is for --method lidstone")

    sources, path = common.find_sources(corpus), output if arpa is None else arpa
    target = Target.for_table(output) if arpa is None else arpa
    vocab_files = common.find_model_files(read_vocab)
    inputs = sources + vocab_files
    with open_command_context(common, inputs, [target], streamed=path) as (outputs, progress):
        if arpa is None:
            queries = [os.fsencode(ngram) for ngram in query]
            table = lidstone.smooth_ngrams(
                sources, settings, queries, threads=common.threads, progress=progress
            )
            outputs[path].write_table(table)
        else:
            words = read_word_list(vocab_files) if vocab_files else None
            model = estimation.estimate_model(
                sources, settings, vocabulary=words, threads=common.threads, progress=progress
            )
            outputs[path].write(model)
