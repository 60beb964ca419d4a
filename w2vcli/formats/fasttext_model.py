"""fastText's model file, `.bin`.

It is little-endian: a magic number and a version, the settings, the dictionary, the input matrix
and the output matrix. The input matrix has one row per word, followed by one row per bucket.
Files from before 2017 lack the magic number, the version, and the quantization fields."""

import mmap
import re
import struct
from collections.abc import Callable, Iterator
from itertools import chain, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.subwords import read_dictionary
from w2vcli._native.words import MAX_WORD_BYTES
from w2vcli.data.rows import select_rows
from w2vcli.data.subwords import NgramScheme, Subwords, get_subwords
from w2vcli.data.vector_set import Classifier, Matrix, Predictor, VectorSet
from w2vcli.data.zipf import estimate_counts
from w2vcli.errors import W2VError, warn
from w2vcli.files.inputs import Source
from w2vcli.files.mapping import map_source
from w2vcli.settings import MAX_NGRAM, MAX_SIZE, TrainSettings
from w2vcli.system.resources import require_memory
from w2vcli.system.threads import for_each_range, map_in_order, split_row_ranges

MAGIC = struct.pack("<i", 793712314)
# A pre-2017 file starts with six small integers, and then the loss and the model, each 1 to 3.
SIGNATURE = re.escape(MAGIC) + rb"|(?s:..\0\0){2}(?s:...\0){4}([\1-\3]\0\0\0){2}"

_VERSION = 12
_SETTINGS_FORMAT = "<12id"
_DICTIONARY_FORMAT = "<3iq"
_SHAPE_FORMAT = "<2q"
_ENTRY_BYTES = 10  # per dictionary entry, excluding the word
_HIERARCHICAL_SOFTMAX, _NEGATIVE_SAMPLING = 1, 2
_CBOW, _SKIP_GRAM, _SUPERVISED = 1, 2, 3
_FLORET_HASH_COUNTS = [struct.pack("<i", count) for count in range(1, 5)]
_MIN_CHECKED_BYTES = 2**26  # smaller allocations skip the check of available memory

# fastText always samples negatives with this exponent, so its file has no field for it. Any other
# exponent is stored in `update_rate`, which readers ignore, as offset + exponent * scale.
_NS_EXPONENT, _UPDATE_RATE = 0.5, 100
_EXPONENT_OFFSET, _EXPONENT_SCALE = 2**30, 10**6


class _Settings(NamedTuple):
    dim: int
    window: int
    epochs: int
    min_count: int
    negative: int
    word_ngrams: int
    loss: int
    model: int
    bucket: int
    minn: int
    maxn: int
    update_rate: int
    sample: float

    @property
    def ns_exponent(self) -> float:
        exponent = (self.update_rate - _EXPONENT_OFFSET) / _EXPONENT_SCALE
        return exponent if abs(exponent) <= 10 else _NS_EXPONENT


class _Header(NamedTuple):
    version: int  # 0 in a pre-2017 file
    settings: _Settings
    entry_count: int  # the words, followed by a classifier's labels
    word_count: int
    pruned_bucket_count: int  # -1 unless the model is quantized and pruned

    @property
    def scheme(self) -> NgramScheme | None:
        settings = self.settings
        scheme = NgramScheme(max(settings.minn, 1), settings.maxn, settings.bucket)
        is_old_classifier = settings.model == _SUPERVISED and self.version < _VERSION
        has_ngrams = scheme.minn <= scheme.maxn and scheme.bucket and not is_old_classifier
        return scheme if has_ngrams else None


class _Reader:
    """Reads a model's bytes sequentially, checking each part's bounds before allocating for it."""

    def __init__(self, source_name: str, data: bytes | bytearray | mmap.mmap) -> None:
        self.name, self._data, self.offset = source_name, data, 0

    def make_error(self, problem: str) -> W2VError:
        return W2VError(
            f"{self.name}: is a fastText model, but {problem}; the file is truncated or corrupt"
        )

    def _advance(self, length: int, part: str) -> int:
        start, self.offset = self.offset, self.offset + length
        if self.offset > len(self._data):
            raise self.make_error(f"it ends within its {part}")
        return start

    def unpack(self, struct_format: str, part: str = "header") -> tuple[Any, ...]:
        offset = self._advance(struct.calcsize(struct_format), part)
        return struct.unpack_from(struct_format, self._data, offset)

    def read_header(self) -> _Header:
        version = self.unpack("<4xi")[0] if self._data[:4] == MAGIC else 0
        if version > _VERSION:
            raise W2VError(
                f"{self.name}: is a fastText model of version {version}, and versions up to "
                f"{_VERSION} can be read; use its .vec file"
            )
        settings = _Settings(*self.unpack(_SETTINGS_FORMAT))
        entry_count, word_count, label_count, _ = self.unpack(_DICTIONARY_FORMAT)
        pruned_bucket_count = self.unpack("<q")[0] if version else -1
        is_negative = min(word_count - 1, label_count, settings.bucket) < 0
        if is_negative or entry_count != word_count + label_count:
            # floret stores its mode (1 or 2) and hash count at the offset of `update_rate`.
            if settings.update_rate in (1, 2) and self._data[56:60] in _FLORET_HASH_COUNTS:
                raise W2VError(
                    f"{self.name}: is a floret model, which hashes its n-grams differently; "
                    "use its .vec file"
                )
            raise self.make_error("the counts in its header are inconsistent")
        if not 0 < settings.dim <= MAX_SIZE or settings.maxn > MAX_NGRAM:
            raise W2VError(
                f"{self.name}: is a fastText model with -dim {settings.dim} and -maxn "
                f"{settings.maxn}, but the limits are {MAX_SIZE:,} and {MAX_NGRAM}; check the file"
            )
        return _Header(version, settings, entry_count, word_count, pruned_bucket_count)

    def read_vocabulary(self, header: _Header) -> tuple[list[bytes], NDArray[np.uint64]]:
        dictionary = read_dictionary(memoryview(self._data)[self.offset :], header.entry_count)
        if not dictionary:
            raise self.make_error(f"it ends within its dictionary of {header.entry_count:,} words")
        text, counts, length = dictionary
        self._advance(length + 8 * max(header.pruned_bucket_count, 0), "dictionary")
        words = text.split(b"\0")[: header.word_count]
        return words, counts[: header.word_count].clip(0).astype(np.uint64)

    def read_matrix(self, header: _Header, part: str, expected_rows: int | None = None) -> Matrix:
        """Return a view of the file's bytes, which may be unaligned."""
        if header.version and self.unpack("?", part)[0] and expected_rows:
            raise W2VError(
                f"{self.name}: is a quantized fastText model (.ftz), whose vectors are only "
                "approximate; use the original .bin or .vec file"
            )
        row_count, dim = shape = self.unpack(_SHAPE_FORMAT, part)
        if shape != (expected := (expected_rows or abs(row_count), header.settings.dim)):
            raise self.make_error(f"its {part} has shape {shape}, not {expected}")
        start = self._advance(4 * row_count * dim, f"{part} of {row_count:,} rows")
        return np.frombuffer(self._data, np.float32, row_count * dim, start).reshape(shape)


def _buffer_stream(source: Source, header: _Header, chunks: Iterator[bytes]) -> bytearray:
    """Read a pipe or a compressed file into a buffer that grows only as data arrives."""
    row_count = header.entry_count + header.settings.bucket + header.word_count
    required_bytes = 4 * row_count * header.settings.dim + header.entry_count * _ENTRY_BYTES
    if required_bytes > _MIN_CHECKED_BYTES:
        hint = "use an uncompressed regular file, which is memory-mapped"
        require_memory(required_bytes, f"{source.name}: reading this fastText model", hint)
    max_bytes = required_bytes + header.entry_count * MAX_WORD_BYTES + _MIN_CHECKED_BYTES
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > max_bytes:
            raise _Reader(source.name, b"").make_error("it is longer than its header allows")
    return data


def _compute_word_vectors(
    words: list[bytes], word_rows: Matrix, subwords: Subwords | None, threads: int
) -> Matrix:
    vectors = np.empty(word_rows.shape, np.float32)

    def compute_range(start: int, stop: int) -> None:
        rows = vectors[start:stop]
        rows[:] = word_rows[start:stop]
        if subwords:
            bag_sizes = 1 + subwords.add_ngram_rows(words[start:stop], rows)
            with np.errstate(invalid="ignore"):  # the caller reports non-finite values
                rows /= bag_sizes[:, None].astype(np.float32)

    for_each_range(compute_range, len(words), vectors.itemsize * word_rows.shape[1], threads)
    return vectors


def _drop_invalid_words(source_name: str, vectors: VectorSet) -> VectorSet:
    """Drop words that are empty, duplicated, over MAX_WORD_BYTES or that contain a newline."""
    words = vectors.words
    is_valid = len(vectors.row_index) == len(words) and b"" not in vectors.row_index
    if is_valid and b"\n" not in b"".join(words) and max(map(len, words)) <= MAX_WORD_BYTES:
        return vectors
    kept = [
        i for w, i in vectors.row_index.items() if 0 < len(w) <= MAX_WORD_BYTES and b"\n" not in w
    ]
    if not kept:
        raise W2VError(f"{source_name}: has no vectors with words; check the file")
    warn(
        f"{source_name}: {len(words) - len(kept):,} word(s) are empty, repeated, over "
        f"{MAX_WORD_BYTES:,} bytes or contain a newline; they are skipped"
    )
    return select_rows(vectors, np.array(kept))


def parse_fasttext_model(source: Source, chunks: Iterator[bytes], threads: int) -> VectorSet:
    """The first chunk must contain the header. A classifier's labels are not returned."""
    head = next(chunks)
    header = _Reader(source.name, head).read_header()
    settings, word_count = header.settings, header.word_count
    data = map_source(source, head) or _buffer_stream(source, header, chain([head], chunks))
    reader = _Reader(source.name, data)
    reader.read_header()
    words, counts = reader.read_vocabulary(header)
    input_weights = reader.read_matrix(header, "input matrix", word_count + settings.bucket)
    output_weights = reader.read_matrix(header, "output matrix")
    if (required_bytes := 4 * word_count * settings.dim) > _MIN_CHECKED_BYTES:
        require_memory(required_bytes, f"{source.name}: its matrix", "use part of its .vec file")

    bucket_rows, predictor, classifier = input_weights[word_count:], None, None
    subwords = header.scheme and Subwords(header.scheme, bucket_rows)
    if settings.model == _SUPERVISED:
        classifier = Classifier(bucket_rows, settings.word_ngrams if settings.bucket else 1)
    elif settings.loss == _NEGATIVE_SAMPLING and len(output_weights) == word_count:
        predictor = Predictor(output_weights, settings.ns_exponent)
    matrix = _compute_word_vectors(words, input_weights[:word_count], subwords, threads)
    train_settings = _get_train_settings(settings)
    vectors = VectorSet(words, matrix, counts, predictor, subwords, train_settings, classifier)
    return _drop_invalid_words(source.name, vectors)


def _get_train_settings(stored: _Settings) -> dict[str, Any]:
    if stored.model == _SUPERVISED:
        return {}
    settings = {
        "cbow": stored.model == _CBOW,
        "window": stored.window,
        "min_count": stored.min_count,
        "sample": stored.sample if stored.sample < 1 else 0,
        "ns_exponent": stored.ns_exponent,
    }
    if stored.loss == _HIERARCHICAL_SOFTMAX:
        return settings | {"hs": True, "negative": 0}
    return settings | {"negative": stored.negative}


def _format_header(
    vectors: VectorSet, scheme: NgramScheme, settings: TrainSettings, counts: NDArray[np.uint64]
) -> bytes:
    update_rate = _UPDATE_RATE
    if settings.ns_exponent != _NS_EXPONENT:
        update_rate = _EXPONENT_OFFSET + round(settings.ns_exponent * _EXPONENT_SCALE)
    stored = _Settings(
        dim=vectors.matrix.shape[1],
        window=settings.window,
        epochs=settings.epochs,
        min_count=min(settings.min_count, 2**31 - 1),
        negative=settings.negative,
        word_ngrams=1,
        loss=_NEGATIVE_SAMPLING if vectors.predictor else _HIERARCHICAL_SOFTMAX,
        model=_CBOW if settings.cbow else _SKIP_GRAM,
        bucket=scheme.bucket,
        minn=scheme.minn,
        maxn=scheme.maxn,
        update_rate=update_rate,
        sample=settings.sample,
    )
    word_count, token_count = len(vectors.words), int(counts.sum())
    dictionary = struct.pack(_DICTIONARY_FORMAT + "q", word_count, word_count, 0, token_count, -1)
    return MAGIC + struct.pack("<i", _VERSION) + struct.pack(_SETTINGS_FORMAT, *stored) + dictionary


def list_model_parts(source_name: str, head: bytes) -> set[str]:
    """Return the names of the parts, other than word vectors, of the model starting with `head`."""
    if not re.match(SIGNATURE, head):
        return set()
    header = _Reader(source_name, head).read_header()
    parts = {"labels" if header.settings.model == _SUPERVISED else "output weights"}
    return parts | {"n-grams"} if header.scheme else parts


def format_fasttext_model(vectors: VectorSet, threads: int) -> Iterator[bytes]:
    """Yield the file in chunks, so that the bucket matrix is never entirely in memory.

    Without negative sampling the output matrix is zero, since fastText's Huffman tree differs."""
    subwords, settings = get_subwords(vectors.get_oov_vector), TrainSettings(**vectors.settings)
    words, matrix, (word_count, dim) = vectors.words, vectors.matrix, vectors.matrix.shape
    scheme = subwords.scheme if subwords else NgramScheme(0, 0, 0)
    counts = estimate_counts(word_count) if vectors.counts is None else vectors.counts
    counts = counts.clip(1, 2**62 // word_count)  # readers divide by counts and sum them
    yield _format_header(vectors, scheme, settings, counts)
    for start, stop in split_row_ranges(word_count, 32):
        entries = zip(words[start:stop], counts[start:stop].tolist(), strict=True)
        yield b"".join(word + struct.pack("<xqx", count) for word, count in entries)

    def iter_row_bytes(get_rows: Callable[[slice], Matrix], row_count: int) -> Iterator[bytes]:
        slices = starmap(slice, split_row_ranges(row_count, 2 * dim))
        return map_in_order(lambda rows: get_rows(rows)[:, :dim].tobytes(), slices, threads)

    yield b"\0" + struct.pack(_SHAPE_FORMAT, word_count + scheme.bucket, dim)
    if subwords:
        yield from iter_row_bytes(
            lambda i: subwords.solve_word_rows(words[i], matrix[i]), word_count
        )
        yield from iter_row_bytes(subwords.get_bucket_rows, scheme.bucket)
    else:
        yield from iter_row_bytes(matrix.__getitem__, word_count)
    yield b"\0" + struct.pack(_SHAPE_FORMAT, word_count, dim)
    zeros = np.broadcast_to(np.float32(0), (word_count, dim))
    output_weights = vectors.predictor.output_weights if vectors.predictor else zeros
    yield from iter_row_bytes(output_weights.__getitem__, word_count)
