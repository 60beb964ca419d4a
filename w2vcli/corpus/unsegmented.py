"""Detect text that has no spaces between its words, whose tokens would be entire sentences."""

from w2vcli._native.text import count_unsegmented_bytes
from w2vcli.errors import W2VError

# Inclusive code point ranges of scripts without word spacing, and each letter's weight in a word.
UNSPACED_LETTERS = {
    (0x0E01, 0x0E3A): 1,  # Thai
    (0x0E40, 0x0E4E): 1,
    (0x0E81, 0x0ECE): 1,  # Lao
    (0x0EDC, 0x0EDF): 1,
    (0x1000, 0x103F): 1,  # Burmese
    (0x1050, 0x108F): 1,
    (0x1780, 0x17D3): 1,  # Khmer
    (0x3005, 0x3007): 3,  # the iteration mark and two more signs that count as ideographs
    (0x3041, 0x30FA): 2,  # kana
    (0x30FC, 0x30FF): 2,
    (0xFF66, 0xFF9F): 1,  # half-width kana
    (0x3400, 0x9FFF): 3,  # ideographs
    (0xF900, 0xFAFF): 3,
    (0x20000, 0x323AF): 3,
}
# Few words have more than 6 ideographs, 10 kana or 20 Thai letters, and most clauses do.
_MAX_WORD_WEIGHT = 20
# Text is unsegmented if runs of letters over that weight make up this fraction of its bytes.
_MIN_UNSEGMENTED_FRACTION = 0.3
_MIN_UNSEGMENTED_BYTES = 30  # excludes a single long name
SAMPLE_BYTES = 2**14  # enough text to classify
_FULL_STOP = "\N{IDEOGRAPHIC FULL STOP}".encode()
_MAX_SENTENCE_BYTES = 500  # several times a typical sentence's length

_WEIGHTS = bytearray(max(UNSPACED_LETTERS)[1] + 1)
for (_first, _last), _weight in UNSPACED_LETTERS.items():
    _WEIGHTS[_first : _last + 1] = bytes([_weight]) * (_last + 1 - _first)


class SpacingCheck:
    """For one pass over UTF-8 text."""

    def __init__(self) -> None:
        self.total_bytes = self._run_bytes = 0
        self.location = ""  # of the last text that had an unsegmented run

    def add_text(self, location: str, text: bytes) -> bool:
        """Return whether `text` has an unsegmented run."""
        run_bytes = (
            0 if text.isascii() else count_unsegmented_bytes(text, _WEIGHTS, _MAX_WORD_WEIGHT)
        )
        self.total_bytes += len(text)
        self._run_bytes += run_bytes
        self.location = location if run_bytes else self.location
        return run_bytes > 0

    @property
    def is_unsegmented(self) -> bool:
        min_bytes = max(_MIN_UNSEGMENTED_BYTES, _MIN_UNSEGMENTED_FRACTION * self.total_bytes)
        return self._run_bytes >= min_bytes


class RawProseCheck:
    """For commands that split only at whitespace. A word may be any id, such as a long Chinese
    title, so text is rejected only if it is unsegmented and also has the full stops of prose."""

    def __init__(self) -> None:
        self._spacing, self._full_stop_count = SpacingCheck(), 0

    def add_text(self, location: str, text: bytes) -> None:
        sample = text[:SAMPLE_BYTES]  # keeps the cost per chunk negligible
        if self._spacing.add_text(location, sample):
            self._full_stop_count += sample.count(_FULL_STOP)

    def finish(self) -> None:
        is_prose = self._full_stop_count * _MAX_SENTENCE_BYTES >= self._spacing.total_bytes
        if is_prose and self._spacing.is_unsegmented:
            raise W2VError(
                f"{self._spacing.location}: is prose with no spaces between its words; "
                "split it into words with `w2v tokenize --segment`"
            )
