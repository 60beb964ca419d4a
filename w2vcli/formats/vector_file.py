"""Save vectors so that every row round-trips, or raise W2VError before writing anything."""

import codecs
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import get_args

from w2vcli._native.vector_rows import MAX_DECIMALS
from w2vcli.data.subwords import get_subwords
from w2vcli.data.vector_set import VectorSet, decode_word
from w2vcli.errors import SettingError, W2VError, format_word
from w2vcli.files.inputs import NO_STAT, Source, find_file, read_head
from w2vcli.files.outputs import Output, Target
from w2vcli.files.stored_files import CHECKPOINT_MAGIC
from w2vcli.formats.fasttext_model import format_fasttext_model, list_model_parts
from w2vcli.formats.vector_layouts import VALUE
from w2vcli.formats.vector_reader import parse_vectors
from w2vcli.formats.vector_writer import Layout, format_vectors, get_words_path, infer_layout
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import check_range

_WHITESPACE = {b" ": "a space", b"\t": "a tab", b"\r": "a carriage return"}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SAMPLE_SIZE = 100
_WORD_BATCH_SIZE = 2**10


def _find_unsupported_whitespace(word: bytes, layout: Layout, allow_spaces: bool) -> bytes | None:
    unsupported = {"binary": b" ", "npy": b"\r"}.get(layout, b"\r" if allow_spaces else b" \r")
    if layout not in ("binary", "npy"):
        has_number = any(map(VALUE.fullmatch, word.split()[1:]))
        if has_number or word != word.strip(b" \t"):
            unsupported += b" \t"
    return next((char for char in _WHITESPACE if char in unsupported and char in word), None)


def _iter_whitespace_candidates(words: Sequence[bytes]) -> Iterator[bytes]:
    """Yield a superset of the words that contain whitespace. Batches keep each join small."""
    for start in range(0, len(words), _WORD_BATCH_SIZE):
        batch = words[start : start + _WORD_BATCH_SIZE]
        if any(map(b"".join(batch).__contains__, _WHITESPACE)):
            yield from batch


def _escape_label(word: bytes) -> bytes:
    """The TensorBoard projector drops blank lines, and parses a tab as a column separator."""
    text = decode_word(word)
    if not text.replace("\ufeff", "").strip():
        return text.encode("unicode_escape").replace(b" ", rb"\x20")
    return word.replace(b"\t", rb"\t").replace(b"\r", rb"\r").replace(codecs.BOM_UTF8, rb"\ufeff")


def replace_whitespace(vectors: VectorSet) -> VectorSet:
    joined = re.sub(rb"[ \t\r]", b"_", b"\n".join(vectors.words))
    renamed = VectorSet(joined.split(b"\n"), vectors.matrix)
    if len(renamed.row_index) < len(renamed.words):
        word = next(
            word for row, word in enumerate(renamed.words) if renamed.row_index[word] != row
        )
        raise W2VError(f"--underscores would rename two words to {format_word(word)}; write .npy")
    return renamed


def _list_stored_parts(path: str) -> set[str]:
    """Return the names of the parts, other than word vectors, of any existing file at `path`."""
    with suppress(W2VError):  # an unreadable file may be overwritten
        head = read_head(find_file(path)) if os.path.isfile(path) else b""
        is_checkpoint = re.match(CHECKPOINT_MAGIC + rb"\d+\n\{", head)
        return {"training state"} if is_checkpoint else list_model_parts(path, head)
    return set()


class VectorFile:
    """The path and layout of a vector output. Open `targets` first, and call `save` at the end."""

    def __init__(
        self,
        path: str,
        layout: Layout | None = None,
        precision: int | None = None,
        words_path: str | None = None,
        *,
        allow_spaces: bool = False,
    ) -> None:
        """gensim and word2vec.c end a word at its first space, so text output accepts words with
        spaces only with `allow_spaces`, which retraining needs, or in the GloVe layout."""
        self.path, self.precision = path, precision
        self.layout = infer_layout(path) if layout is None else layout
        self._allow_spaces = allow_spaces or self.layout == "glove"
        if self.layout not in get_args(Layout):
            names = "binary, text, glove, npy, projector or fasttext"
            raise SettingError(f"--to {layout!r} is not a layout; use {names}")
        if precision is not None:
            check_range("precision", precision, 0, MAX_DECIMALS, integer=True)
            if self.layout in ("binary", "npy", "fasttext"):
                raise SettingError(f"--precision is for text, not for {self.layout}")
        default_words_path = get_words_path(path, self.layout)
        if words_path is not None and default_words_path is None:
            raise SettingError("--words is only for the layouts npy and projector")
        is_stream = path == "-" or os.path.dirname(path) in ("/dev", "/dev/fd", "/proc/self/fd")
        if default_words_path and words_path is None and is_stream:
            raise SettingError("a stream output needs a path for its words; set --words FILE")
        self.words_path = words_path or default_words_path
        self.targets = [Target(path, ("npy",) * (self.layout == "npy")), Target(self.words_path)]
        self._replaced_parts = _list_stored_parts(path)
        if self.layout != "fasttext" or "training state" in self._replaced_parts:
            self.check_overwrite(set())

    def check_overwrite(self, parts: set[str]) -> None:
        """Raise W2VError if the existing file contains more than word vectors and `parts`."""
        if lost := self._replaced_parts - parts:
            hint = ", or write a model with --to fasttext" * (self.layout != "fasttext")
            raise W2VError(
                f"{self.path}: contains {' and '.join(sorted(lost))}, which this output would "
                f"lose; use another path, or remove the file{hint}"
            )

    def validate_words(self, words: Sequence[bytes], dim: int) -> None:
        """Raise W2VError if the layout cannot represent `words` or vectors of length `dim`."""
        if self.layout == "fasttext":
            return
        if self.layout == "projector":
            if dim < 2:
                raise W2VError(f"{self.path}: the projector needs size >= 2, not {dim}; write .npy")
            return
        for word in _iter_whitespace_candidates(words):
            if word.split() != [word] and (
                char := _find_unsupported_whitespace(word, self.layout, self._allow_spaces)
            ):
                raise W2VError(
                    f"{self.path}: the word {format_word(word)} has {_WHITESPACE[char]}, which "
                    "this layout cannot store; rename such words with `w2v convert --underscores`"
                )

    def _validate_first_rows(self, vectors: VectorSet) -> None:
        """In a headerless layout, the first rows can be misread as a header or another format."""
        sample = VectorSet(vectors.words[:_SAMPLE_SIZE], vectors.matrix[:_SAMPLE_SIZE])
        if self.layout == "glove":
            chunks = format_vectors(sample, "glove", precision=self.precision)
            with suppress(W2VError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if parse_vectors(Source("-", NO_STAT), chunks, None, 1).words == sample.words:
                    return
        elif self.layout != "npy" or not sample.words[0].startswith(_BYTE_ORDER_MARKS):
            return
        raise W2VError(
            f"{self.path}: a file that starts with the word {format_word(sample.words[0])} would "
            "not read back from this layout; write text or binary"
        )

    def save(
        self,
        vectors: VectorSet,
        outputs: Mapping[str, Output],
        threads: int,
        progress: Progress = SILENT,
    ) -> None:
        self.validate_words(vectors.words, vectors.matrix.shape[1])
        self._validate_first_rows(vectors)
        if self.layout == "fasttext":
            has_ngrams = get_subwords(vectors.get_oov_vector) is not None
            if vectors.get_oov_vector and not has_ngrams:
                raise W2VError(f"{self.path}: n-grams cannot be recoded; omit --encoding")
            # Models that w2v trains with hierarchical softmax are saved with zero output weights.
            has_output = vectors.predictor is not None or "epochs" in vectors.settings
            self.check_overwrite({*["n-grams"] * has_ngrams, *["output weights"] * has_output})
            outputs[self.path].write(format_fasttext_model(vectors, threads))
            return
        chunks = format_vectors(vectors, self.layout, threads, progress, self.precision)
        outputs[self.path].write(chunks)
        if self.words_path:
            is_projector = self.layout == "projector"
            words = map(_escape_label, vectors.words) if is_projector else vectors.words
            outputs[self.words_path].write(word + b"\n" for word in words)
