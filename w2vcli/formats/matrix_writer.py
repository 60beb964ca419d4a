"""Stream a matrix to an output when its row count is not known in advance."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain

from w2vcli._native.vector_rows import SHORTEST, format_rows
from w2vcli.data.vector_set import Matrix
from w2vcli.files.inputs import READ_BYTES
from w2vcli.files.outputs import Output
from w2vcli.files.table_output import has_csv_name
from w2vcli.formats import npy
from w2vcli.system.temp_files import ScratchFile
from w2vcli.system.threads import map_in_order, split_row_ranges


def write_npy(output: Output, blocks: Iterable[Matrix], dim: int) -> None:
    """The header contains the row count. If `output` cannot be rewritten at the end, as with a
    pipe or a compressed file, the rows are buffered in a scratch file."""
    row_count = 0

    def iter_block_bytes() -> Iterator[memoryview]:
        nonlocal row_count
        for block in blocks:
            row_count += len(block)
            yield block.data.cast("B")

    if output.can_rewrite:
        output.write(chain([npy.format_header(0, dim)], iter_block_bytes()))
        output.rewrite_start(npy.format_header(row_count, dim))
        return
    with closing(ScratchFile("the rows")) as scratch:
        for chunk in iter_block_bytes():
            scratch.append_bytes(chunk)
        offsets = range(0, scratch.size, READ_BYTES)
        chunks = (scratch.read_bytes(i, min(READ_BYTES, scratch.size - i)) for i in offsets)
        output.write(chain([npy.format_header(row_count, dim)], chunks))


def write_numbers(
    output: Output, blocks: Iterable[Matrix], precision: int | None, threads: int
) -> None:
    """Write TSV, or CSV if `output` has a CSV suffix. Numeric fields need no quoting."""
    separator = b"," if has_csv_name(output.path) else b"\t"
    decimals = SHORTEST if precision is None else precision

    def format_block(block: Matrix) -> bytes:
        return format_rows(None, block, decimals, separator, False)

    # Text buffers are sized for the worst case, and the allocator would not reuse block-sized ones.
    slices = (
        block[start:stop]
        for block in blocks
        for start, stop in split_row_ranges(len(block), block[0].nbytes)
    )
    output.write(map_in_order(format_block, slices, threads))
