"""`w2v convert`."""

lazy from dataclasses import replace

import click

from w2vcli.cli.context import CommonOptions, open_command_context
from w2vcli.cli.options import Command, common_options, flag
from w2vcli.errors import warn
lazy from w2vcli.data.rows import normalize_in_place, select_rows
lazy from w2vcli.formats.vector_file import VectorFile, replace_whitespace
lazy from w2vcli.formats.vector_reader import read_vectors
lazy from w2vcli.formats.vector_writer import Layout
lazy from w2vcli.formats.word_list import read_word_rows


@click.command(cls=Command)
@click.argument("vectors")
@flag("output", "-o", required=True, metavar="FILE", help="Where to write the vectors.")
@click.option(
    "--to",
    type=click.Choice(["binary", "text", "glove", "npy", "projector", "fasttext"]),
    help="[default: binary for .bin, npy for .npy, projector for .tsv, else text]",
)
@click.option("--limit", type=click.IntRange(1), metavar="K", help="Keep the first K rows.")
@click.option("--within", metavar="FILE", help="Keep only these words, one on each line.")
@click.option("--normalize", is_flag=True, help="Scale each vector to unit norm.")
@click.option("--underscores", is_flag=True, help="Write _ for each space, tab or CR in a word.")
@click.option("--precision", type=int, metavar="N", help="Decimals in text.  [default: no loss]")
@click.option("--words", metavar="FILE", help="For npy and projector: where to write the words.")
@common_options
def convert(
    vectors: str,
    output: str,
    to: Layout | None,
    limit: int | None,
    within: str | None,
    normalize: bool,
    underscores: bool,
    precision: int | None,
    words: str | None,
    common: CommonOptions,
) -> None:
    """Convert vectors to another format.

    npy and projector store only values, so the words go to NAME.words.txt or NAME.metadata.tsv.

    \b
    Examples:
      w2v convert GoogleNews.bin.gz -o top.txt --limit 100000
      w2v convert vectors.bin -o vectors.tsv
      w2v convert run.ck -o in_stock.npy --within in_stock.txt
    """
    file = VectorFile(output, to, precision, words)
    source, threads = common.find_file(vectors), common.thread_count
    word_list = None if within is None else common.find_file(within)
    if file.words_path and not (limit or word_list or underscores):
        source = replace(source, sidecars=())  # v.npy and v.npy.gz may share their words
    inputs = [source, *filter(None, [word_list])]
    with open_command_context(common, inputs, file.targets, streamed=output) as (outputs, progress):
        loaded = read_vectors(source, limit, threads, progress)
        if loaded.get_oov_vector and (file.layout != "fasttext" or normalize or underscores):
            warn(f"{source.name}: its n-gram rows are left out, so {output} has only word vectors")
        if word_list:
            loaded = select_rows(loaded, read_word_rows(word_list, loaded.row_index))
        if normalize:
            loaded = normalize_in_place(loaded, threads)
        file.save(replace_whitespace(loaded) if underscores else loaded, outputs, threads, progress)
