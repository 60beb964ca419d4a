from collections.abc import Callable

BLOCK_TOKENS: int
MAX_WORD_BYTES: int
NO_WORD: int

# Calls a function on (start, stop) ranges that cover a row count, possibly on several threads.
_RangeRunner = Callable[[Callable[[int, int], None], int], None]

class WordTable:
    """Words with counts, numbered in insertion order. Word 0 is `</s>`."""

    def __len__(self) -> int: ...
    @property
    def text_bytes(self) -> int: ...
    def clear(self) -> None:
        """Remove all words except `</s>`, without freeing memory."""
    def compute_buckets(self, bucket_count: int) -> memoryview:
        """Return each word's hash bucket, as uint16."""
    def select_words(self, ids: memoryview) -> bytes:
        """Return the words with these uint32 ids, each followed by a newline."""
    def add(self, word: bytes, count: int) -> int:
        """Add to a word's count, inserting the word if it is new, and return its id."""
    def add_all(self, text: bytes, counts: memoryview) -> memoryview:
        """Call `add` for each newline-terminated word of `text`. Return their uint32 ids."""
    def insert(self, word: bytes) -> int:
        """Return a word's id, inserting it with count 0 if it is new."""
    def find(self, word: bytes) -> int | None: ...
    def get_text(self) -> bytes:
        """Return the words, joined by newlines."""
    def get_counts(self) -> memoryview:
        """Return a copy of the counts, as uint64."""
    def find_ids(self, other: WordTable, run_ranges: _RangeRunner = ...) -> memoryview:
        """Return the uint32 id in this table, or NO_WORD, of each word of `other`."""
    def build_vocabulary(
        self, min_count: int, limit: int, run_ranges: _RangeRunner = ...
    ) -> WordTable:
        """Return `</s>`, then up to `limit` words by descending count, ties in insertion order."""
    def format_counts(self, start: int, stop: int) -> bytes:
        """Return lines [start, stop) of a vocabulary file."""

class Chunk:
    """A tokenized chunk of text. It is reusable, but not thread-safe."""

    @property
    def skipped_count(self) -> int:
        """The number of words longer than MAX_WORD_BYTES."""
    @property
    def type_count(self) -> int:
        """The number of distinct tokens."""
    def scan(self, text: bytes) -> None:
        """Tokenize `text`, which must have no NUL and not end inside a word or a CRLF."""
    def get_text(self) -> bytes:
        """Return the distinct tokens, each followed by a newline."""
    def get_types_and_ids(self) -> tuple[list[bytes], memoryview]:
        """Return the distinct tokens, and each token's uint32 index among them. LF becomes NO_WORD,
        and CR is treated as whitespace."""
    def find_rows(self, vocabulary: WordTable) -> memoryview:
        """Return each token's uint32 row: 0 for a line end, NO_WORD for an unknown word."""
    def merge_into(self, table: WordTable) -> None:
        """Add the chunk's counts to `table`."""

class SharedWords:
    """A table that many threads count into. See csrc/corpus/shared_words.h."""

    def __init__(self, table: WordTable) -> None: ...
    def look_up(self, chunk: Chunk, text: bytes) -> None:
        """Like `Chunk.scan`, but the chunk's distinct tokens are only those new to the table."""
    def insert(self, chunk: Chunk) -> None: ...
    def count(self, chunk: Chunk) -> None: ...
    def clear(self) -> None: ...

class BlockEncoder:
    """Splits a stream of ids into blocks whose boundaries do not depend on the chunks."""

    def skip(self, chunk: Chunk) -> BlockEncoder:
        """Advance past `chunk`. Return a copy of the prior state, for any thread to encode it."""
    def encode(self, chunk: Chunk) -> list[bytes]:
        """`chunk` must have been inserted into a `SharedWords`."""
    def encode_ids(self, ids: memoryview) -> list[bytes]: ...
    def finish(self) -> list[bytes]: ...

def parse_counts(lines: bytes) -> tuple[bytes, memoryview] | None:
    """Return the arguments for `add_all`, or None unless `lines` is in `format_counts` format."""

def read_blocks(file: int, offsets: memoryview) -> memoryview:
    """Return the uint32 ids of the blocks between consecutive byte `offsets` of `file`."""
