import pyarrow as pa

def append_line(text: bytearray, tokens: list[object]) -> int | None:
    """Append `tokens` as one line. If a token is not a valid word, return its index; `text` is then
    left in an undefined state."""

def convert_cells_to_lines(array: pa.Array) -> bytes:
    """Return one line per string, with its line breaks and NULs replaced by spaces."""

def convert_cells_to_words(array: pa.Array) -> tuple[bytearray, bytes, int | None]:
    """Return the offsets and data of the trimmed strings, with inner whitespace replaced by `_`,
    and the first row in which any was replaced."""

def convert_cr_to_lf(text: bytes) -> bytes:
    """Replace each CRLF and each CR with LF."""

def count_lines(text: bytes) -> int:
    """Equivalent to `text.count(b"\\n")`, but several times faster."""

def mask_words(array: pa.Array, words: bytes) -> bytearray:
    """Return a validity bitmap without the strings that are blank or among `words`, which each
    end in NUL."""
