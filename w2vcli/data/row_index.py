"""A mapping from word to row index."""

from collections.abc import Mapping

from w2vcli._native.row_index import RowTable


class RowIndex(RowTable, Mapping[bytes, int]):
    """A native hash table: building a dict of a million words would take longer than a query."""
