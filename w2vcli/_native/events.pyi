from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MAX_KEY_BYTES: int

def pack_events(
    keys: pa.Array, items: pa.Array, times: NDArray[np.int64], since: int, until: int
) -> tuple[bytes, int, int | None]:
    """Return the packed events in [since, until); the count of rows that lack a key, an item or a
    time (the minimum int64); and the row of an overlong key, at which packing stopped."""

def sort_events(packed: list[bytes]) -> bytes:
    """Sort stably by key and then time. Clears `packed` to free its memory."""

class SessionLines:
    """Merges sorted runs stably into session lines. A run's chunks may split an event."""

    event_count: int
    line_count: int
    def __init__(
        self, runs: list[Iterator[bytes]], gap: int, drop_last: int, saves_keys: bool
    ) -> None: ...
    def read(self, size: int) -> tuple[bytes, bytes] | None:
        """Return the next chunks of the text and, if `saves_keys`, of its lines' NUL-terminated
        keys. Either may be empty. Return None at the end."""
