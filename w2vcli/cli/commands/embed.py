"""`w2v embed`."""

from typing import get_args

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import Command, corpus_options, flag
from w2vcli.settings import WEIGHTING, Weighting, check_range
lazy from w2vcli._native.vector_rows import MAX_DECIMALS
lazy from w2vcli.corpus.counting import describe_sources
lazy from w2vcli.files.outputs import Target
lazy from w2vcli.formats.matrix_writer import write_npy, write_numbers
lazy from w2vcli.formats.vector_reader import read_vectors
lazy from w2vcli.formats.vector_writer import infer_layout
lazy from w2vcli.vectors.embedding import make_embedder, read_tokens


@click.command(cls=Command)
@click.argument("vectors")
@click.argument("text", nargs=-1, required=True)
@flag("output", "-o", default="-", metavar="FILE", help="Where to write the rows.")
@flag(
    "weights",
    type=click.Choice(get_args(Weighting)),
    default=WEIGHTING,
    help="sif gives frequent words less weight.",
)
@click.option("--to", type=click.Choice(["npy", "tsv"]), help="[default: npy for .npy, else tsv]")
@click.option("--precision", type=int, metavar="N", help="Decimals in TSV.  [default: no loss]")
@corpus_options
def embed(
    vectors: str,
    text: tuple[str, ...],
    output: str,
    weights: Weighting,
    to: str | None,
    precision: int | None,
    common: CommonOptions,
) -> None:
    """Write a vector for each line of text.

    Each is the mean of the unit vectors of the line's words. A line with no known word gives zeros,
    so row N always belongs to line N. Preprocess the text like the training text.

    \b
    Examples:
      w2v embed vectors.bin reviews.txt -o features.npy
      w2v tokenize reviews.jsonl --field text | w2v embed run.ck - --weights sif
    """
    is_npy = (to or infer_layout(output)) == "npy"
    if precision is not None:
        if is_npy:
            raise click.UsageError("--precision is for tsv, not for npy")
        check_range("precision", precision, 0, MAX_DECIMALS)
    if vectors == "-" and "-" in text:
        raise click.UsageError("the vectors and the text cannot both come from standard input")
    (model,), sources = common.find_model_files(vectors), common.find_sources(text)
    inputs, threads = [model, *sources], common.thread_count
    target = Target(output, ("npy",) if is_npy else ("csv",))
    with open_command_context(common, inputs, [target], streamed=output) as (outputs, progress):
        embedder = make_embedder(read_vectors(model, None, threads, progress), weights)
        tokens = read_tokens(sources, threads, progress)
        blocks = embedder.embed_lines(tokens, describe_sources(sources), threads)
        if is_npy:
            write_npy(outputs[output], blocks, embedder.dim)
        else:
            write_numbers(outputs[output], blocks, precision, threads)
