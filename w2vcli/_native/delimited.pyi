from collections.abc import Iterator

class Records:
    """The complete records at the start of `text`, whose lines end in LF.

    It stops before a quoted cell that is unclosed or malformed. With `lenient_count`, such quotes
    are text, and it stops after that many records. A space as `delimiter` matches a run of them."""

    byte_count: int  # of `text`, in these records
    has_bad_quote: bool  # the next record has text after a closing quote
    def __init__(
        self, text: bytes, delimiter: bytes, quoting: str, lenient_count: int = 0
    ) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, record: int) -> list[bytes]: ...
    def __iter__(self) -> Iterator[list[bytes]]: ...
    def get_line(self, record: int) -> int:
        """Return the index of a record's first line, or for `len(self)` the line count."""
    def find_irregular_records(
        self, min_width: int, max_width: int, column: int, words: bytes
    ) -> list[int]:
        """Return the records that have under `min_width` cells, text past `max_width`, or in
        `column` one of `words`, which each end in NUL."""
    def get_column(
        self, column: int, is_kept: bytearray, are_ids: bool
    ) -> tuple[bytearray, bytes, int]:
        """Return the 64-bit offsets, data and length of an Arrow array. `are_ids` turns 7.0 into
        7, which is how pandas writes an integer column that has a null."""
