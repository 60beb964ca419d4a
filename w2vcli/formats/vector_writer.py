"""Write vectors, in word2vec.c's layouts and others."""

from collections.abc import Iterator
from typing import Literal

from w2vcli._native.vector_rows import BINARY, SHORTEST, format_rows
from w2vcli.data.vector_set import VectorSet
from w2vcli.files.outputs import get_suffix
from w2vcli.files.stored_files import get_sidecar_path
from w2vcli.formats import npy
from w2vcli.progress import SILENT, Progress
from w2vcli.system.threads import map_in_order, split_row_ranges

# "word2vec" is text as word2vec.c writes it: six decimals, and a space after each value.
Layout = Literal["binary", "text", "word2vec", "glove", "npy", "projector", "fasttext"]

_LAYOUT_BY_SUFFIX: dict[str, Layout] = {"bin": "binary", "npy": "npy", "tsv": "projector"}


def infer_layout(path: str) -> Layout:
    return _LAYOUT_BY_SUFFIX.get(get_suffix(path), "text")


def get_words_path(path: str, layout: Layout) -> str | None:
    """Return the path of the sidecar word file, or None if `layout` stores its own words."""
    suffix = {"npy": "npy", "projector": "tsv"}.get(layout)
    return suffix and get_sidecar_path(path, suffix)


def format_vectors(
    vectors: VectorSet,
    layout: Layout,
    threads: int = 1,
    progress: Progress = SILENT,
    precision: int | None = None,
) -> Iterator[bytes]:
    """If `precision` is None, text uses the shortest digits that round-trip each float32."""
    words, matrix = vectors.words, vectors.matrix
    decimals = {"binary": BINARY, "word2vec": 6}.get(layout, precision)

    def format_range(row_range: tuple[int, int]) -> tuple[int, bytes]:
        rows, is_tsv = slice(*row_range), layout == "projector"
        if layout == "npy":
            return row_range[1], matrix[rows].tobytes()
        return row_range[1], format_rows(
            None if is_tsv else words[rows],
            matrix[rows],
            SHORTEST if decimals is None else decimals,
            b"\t" if is_tsv else b" ",
            layout == "word2vec",
        )

    if layout == "npy":
        yield npy.format_header(*matrix.shape)
    elif layout not in ("glove", "projector"):
        yield b"%d %d\n" % matrix.shape
    progress.start("writing", len(matrix), "rows")
    ranges = split_row_ranges(len(matrix), row_bytes=8 * matrix.shape[1])
    for rows_written, chunk in map_in_order(format_range, ranges, threads):
        yield chunk
        progress.advance_to(rows_written)
