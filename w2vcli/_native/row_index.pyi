from collections.abc import Iterator

class RowTable:
    """Maps each word to its first index in `words`, which must not be mutated."""

    def __init__(self, words: list[bytes]) -> None: ...
    @property
    def max_word_bytes(self) -> int:
        """The length of the longest word."""
    def __len__(self) -> int:
        """Return the number of distinct words."""
    def __getitem__(self, word: bytes) -> int: ...
    def find_all(self, words: list[bytes]) -> memoryview:
        """Return each word's int64 row, or -1."""
    def __iter__(self) -> Iterator[bytes]: ...
