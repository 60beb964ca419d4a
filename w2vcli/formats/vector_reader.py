"""Read vectors from a vector file or a model file, detecting the format from the content."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

from w2vcli.data.rows import require_finite, truncate_rows
from w2vcli.data.vector_set import Matrix, VectorSet, decode_word
from w2vcli.files.inputs import Source, read_bytes
from w2vcli.files.stored_files import CHECKPOINT_MAGIC
from w2vcli.formats import checkpoint, fasttext_model
from w2vcli.formats.vector_parser import HEAD_BYTES, convert_to_utf8, parse_vector_file
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import MAX_COUNT


def _parse_checkpoint(source: Source, chunks: Iterator[bytes], threads: int) -> VectorSet:
    return checkpoint.parse_checkpoint(source.name, chunks).make_vector_set()


# Parsers of model files, keyed by a regex for the file's signature. Each receives the entire file.
_MODEL_PARSERS: dict[bytes, Callable[[Source, Iterator[bytes], int], VectorSet]] = {
    re.escape(CHECKPOINT_MAGIC): _parse_checkpoint,
    fasttext_model.SIGNATURE: fasttext_model.parse_fasttext_model,
}


def recode_words(source: Source, vectors: VectorSet) -> VectorSet:
    """Convert the words to UTF-8. N-grams are still hashed in the model's original encoding."""
    if not (encoding := source.encoding):
        return vectors
    words, get_oov_vector = convert_to_utf8(source, vectors.words, encoding), vectors.get_oov_vector
    if words == vectors.words or get_oov_vector is None:
        return replace(vectors, words=words)

    def get_recoded_vector(word: bytes) -> Matrix:
        return get_oov_vector(decode_word(word).encode(encoding, "replace"))

    return replace(vectors, words=words, get_oov_vector=get_recoded_vector)


def read_vectors(
    source: Source, limit: int | None = None, threads: int = 1, progress: Progress = SILENT
) -> VectorSet:
    """Return all rows, or the first `limit`. Every value is finite, and every word is unique.

    The caller may modify the matrix in place without affecting the file."""
    progress.start("reading", source.size, "bytes")
    return parse_vectors(source, read_bytes(source, progress.advance_to), limit, threads)


def parse_vectors(
    source: Source, chunks: Iterator[bytes], limit: int | None, threads: int
) -> VectorSet:
    head, limit = b"", limit or MAX_COUNT
    for chunk in chunks:
        if len(head := head + chunk) >= HEAD_BYTES:
            break
    for signature, parse_model in _MODEL_PARSERS.items():
        if re.match(signature, head):
            vectors = truncate_rows(parse_model(source, chain([head], chunks), threads), limit)
            require_finite(source.name, vectors, threads)
            return recode_words(source, vectors)
    return parse_vector_file(source, head, chunks, limit, threads)
