"""`w2v plot`."""

import os
from importlib.util import find_spec
lazy import logging

import click

from w2vcli.cli.commands.query import read_search_inputs, search_options, top_k_option
from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import Command, common_options, flag
from w2vcli.errors import W2VError
lazy from w2vcli.cli.query_runner import QueryReader
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.vectors import plotting
lazy from w2vcli.vectors.querying import group_arguments


@click.command(cls=Command)
@click.argument("vectors")
@click.argument("words", nargs=-1)
@flag("output", "-o", required=True, metavar="FILE", help="A .svg or .png name, or - for SVG.")
@top_k_option(0)
@search_options
@common_options
def plot(
    vectors: str,
    words: tuple[str, ...],
    *,
    output: str,
    k: int,
    within: str | None,
    predict: bool,
    skip_unknown: bool,
    common: CommonOptions,
) -> None:
    """Plot words and their neighbors in two dimensions.

    Each of WORDS is a query, as for `similar`. With none, it plots the most frequent words.

    \b
    Example:
      w2v plot vectors.bin king france guitar -o map.svg
    """
    file_type = "svg" if output == "-" else os.path.splitext(output)[1][1:].lower()
    if file_type not in ("svg", "png"):
        raise click.UsageError(f"{output}: the name must end in .svg or .png")
    if find_spec("matplotlib") is None:
        raise W2VError("plot needs matplotlib; run `pip install matplotlib`")

    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # silence font cache messages

    inputs = [common.find_file(path) for path in (vectors, within) if path is not None]
    targets = [Target(output, (file_type,))]
    with open_command_context(common, inputs, targets) as (outputs, progress):
        loaded, allowed = read_search_inputs(inputs, predict, common.thread_count, progress)
        texts = group_arguments(loaded, list(map(os.fsencode, words)))
        queries = dict(QueryReader(loaded, skip_unknown=skip_unknown).parse_lines(texts))
        if texts and not queries:
            raise W2VError(f"{inputs[0].name}: has none of the words; check their spelling")
        image = plotting.render_plot(loaded, queries, k, file_type, within=allowed, predict=predict)
        outputs[output].write([image])
