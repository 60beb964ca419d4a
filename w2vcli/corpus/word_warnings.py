"""Warn about words that are too long or not UTF-8, and name the files that contain them."""

from collections import Counter
from collections.abc import Sequence

from w2vcli._native.words import MAX_WORD_BYTES, Chunk
from w2vcli.corpus.unsegmented import RawProseCheck
from w2vcli.errors import format_word, warn
from w2vcli.files.inputs import Source

_MAX_NAMED_FILES = 10  # a directory may contain millions

SourceText = tuple[Source, bytes]


def _find_decode_error(text: bytes) -> UnicodeDecodeError | None:
    try:
        text.decode()
    except UnicodeDecodeError as error:
        return error
    return None


class WordWarnings:
    """For one pass over a corpus. Each file gets at most one warning of each kind."""

    def __init__(self) -> None:
        self._non_utf8_files: set[str] = set()
        self._skipped_by_file: Counter[str] = Counter()
        self._skipped_count = 0
        self._chunk = Chunk()
        self._raw_prose = RawProseCheck()

    def warn_not_utf8(self, source: Source, error: UnicodeDecodeError) -> None:
        if source.name in self._non_utf8_files or len(self._non_utf8_files) > _MAX_NAMED_FILES:
            return
        self._non_utf8_files.add(source.name)
        text, offset = error.object, error.start
        word = text[: offset + 1].rsplit(None, 1)[-1][:-1] + text[offset:].split(None, 1)[0]
        suffix = " (later files are not checked)" * (len(self._non_utf8_files) > _MAX_NAMED_FILES)
        warn(
            f"{source.name}: some words, such as {format_word(word)}, are not UTF-8 "
            f"and are kept as raw bytes; give --encoding NAME to convert them{suffix}"
        )

    def check_batch(self, batch: Sequence[SourceText], words: bytes, skipped_count: int) -> None:
        """`words` and `skipped_count` are from a scan of the concatenated `batch`. `words` may omit
        the words of earlier batches."""
        for source, text in batch:
            self._raw_prose.add_text(source.name, text)
        self._skipped_count += skipped_count
        if skipped_count and len(self._skipped_by_file) <= _MAX_NAMED_FILES:
            for source, text in batch:
                if (
                    count := skipped_count
                    if len(batch) == 1
                    else self._scan_text(text).skipped_count
                ):
                    self._skipped_by_file[source.name] += count
        reported = self._non_utf8_files
        if len(reported) <= _MAX_NAMED_FILES and (reported or _find_decode_error(words)):
            for source, text in batch:
                is_suspect = source.name not in reported and _find_decode_error(text)
                if is_suspect and (error := _find_decode_error(self._scan_text(text).get_text())):
                    self.warn_not_utf8(source, error)

    def _scan_text(self, text: bytes) -> Chunk:
        self._chunk.scan(text)
        return self._chunk

    def finish(self) -> None:
        self._raw_prose.finish()
        file_counts = list(self._skipped_by_file.items())[:_MAX_NAMED_FILES]
        other_count = self._skipped_count - sum(count for _, count in file_counts)
        for name, count in file_counts + [("later files", other_count)] * bool(other_count):
            warn(
                f"{name}: skipped {count:,} word{'s' * (count > 1)} of more than "
                f"{MAX_WORD_BYTES:,} bytes; words must be separated by whitespace"
            )
