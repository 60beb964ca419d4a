"""The model that `--init-from` names."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import NO_WORD, WordTable
from w2vcli.data.model import NORM_DIVISORS
from w2vcli.data.rare_counts import RareCounts
from w2vcli.data.rows import select_rows
from w2vcli.data.subwords import get_subwords
from w2vcli.data.vector_set import VectorSet
from w2vcli.data.zipf import estimate_counts
from w2vcli.errors import SettingError, W2VError
from w2vcli.files.inputs import Source, read_bytes
from w2vcli.files.stored_files import CHECKPOINT_MAGIC
from w2vcli.formats.checkpoint import parse_checkpoint
from w2vcli.formats.vector_reader import parse_vectors, recode_words
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import TrainSettings
from w2vcli.system.threads import split_row_ranges

_NORM_SAMPLE_ROWS = 10_000


@dataclass
class PretrainedModel:
    name: str
    vectors: VectorSet
    stored_settings: dict[str, Any]  # a vector file has none
    # Only a checkpoint has these.
    rare_counts: RareCounts = field(default_factory=RareCounts)
    scale: float | None = None
    norm_divisors: NDArray[np.float32] | None = None  # [rows]

    def resolve_settings(self, overrides: Mapping[str, Any]) -> TrainSettings:
        stored = self.stored_settings | {"size": self.vectors.matrix.shape[1]}
        if subwords := get_subwords(self.vectors.get_oov_vector):
            stored |= {"subwords": True, **subwords.scheme._asdict()}
        if overrides.get("cbow") not in (None, stored.get("cbow")):
            stored.pop("alpha", None)
        settings = TrainSettings(**stored | dict(overrides))
        if settings.size != (size := stored["size"]):
            raise SettingError(
                f"{self.name}: has vectors of size {size}, but --size is {settings.size}; "
                f"give --size {size}"
            )
        return settings

    def has_output_weights_for(self, settings: TrainSettings) -> bool:
        """A Huffman tree is rebuilt in every run, so its weights are never reused."""
        is_same_model = settings.cbow == self.stored_settings.get("cbow")
        return is_same_model and not settings.hs and self.vectors.predictor is not None

    def compute_digest(self) -> str:
        digest = hashlib.sha256(b"\n".join(self.vectors.words) + self.rare_counts.digest_input)
        predictor = self.vectors.predictor
        for matrix in [self.vectors.matrix, *([predictor.output_weights] if predictor else [])]:
            for start, stop in split_row_ranges(len(matrix), matrix.strides[0]):
                digest.update(matrix[start:stop].tobytes())
        return digest.hexdigest()

    @cached_property
    def _table_and_ids(self) -> tuple[WordTable, NDArray[np.uint32]]:
        words, counts, table = self.vectors.words, self.vectors.counts, WordTable()
        counts = estimate_counts(len(words)) if counts is None else np.ascontiguousarray(counts)
        return table, np.asarray(table.add_all(b"\n".join([*words, b""]), counts.data))

    @property
    def word_table(self) -> WordTable:
        return self._table_and_ids[0]

    @property
    def row_counts(self) -> NDArray[np.uint64]:
        table, ids = self._table_and_ids
        return np.asarray(table.get_counts(), np.uint64)[ids]

    def find_rows(self, vocabulary: WordTable) -> NDArray[np.uint32]:
        """Return the row in `vocabulary` of each pretrained row, or NO_WORD."""
        table, ids = self._table_and_ids
        return np.asarray(vocabulary.find_ids(table), np.uint32)[ids]

    def compute_norms(self) -> NDArray[np.float64]:
        """Return the nonzero L2 norms of the most frequent words."""
        norms = np.linalg.norm(self.vectors.matrix[:_NORM_SAMPLE_ROWS].astype(np.float64), axis=1)
        return np.asarray(norms[norms > 0])

    def drop_excluded_words(
        self, vocabulary: WordTable, max_row_count: int
    ) -> tuple[PretrainedModel, WordTable]:
        """Keep the words of `vocabulary`, and the most frequent others that fit in `max_row_count`.

        Return the smaller model, and the dropped words with their counts."""
        words, counts = self.vectors.words, self.row_counts
        others = np.flatnonzero(self.find_rows(vocabulary) == NO_WORD)
        others = others[np.argsort(-counts[others].astype(np.float64), kind="stable")]
        dropped, table = others[max_row_count - len(vocabulary) :], WordTable()
        if not len(dropped):
            return self, table
        table.add_all(b"".join(words[i] + b"\n" for i in dropped.tolist()), counts[dropped].data)
        kept = np.setdiff1d(np.arange(len(words)), dropped)
        divisors = None if self.norm_divisors is None else self.norm_divisors[kept]
        return replace(self, vectors=select_rows(self.vectors, kept), norm_divisors=divisors), table


def read_pretrained(
    source: Source, thread_count: int, progress: Progress = SILENT
) -> PretrainedModel:
    """Read a checkpoint or any stored vectors."""
    progress.start("reading", source.size, "bytes")
    chunks = read_bytes(source, progress.advance_to)
    head = next(chunks, b"")
    if not head.startswith(CHECKPOINT_MAGIC):
        vectors = parse_vectors(source, chain([head], chunks), None, thread_count)
        return PretrainedModel(source.name, vectors, dict(vectors.settings))
    saved = parse_checkpoint(source.name, chain([head], chunks))
    if saved.needs_shrinkage:
        raise W2VError(
            f"{source.name}: is from the middle of an update, whose changes have not been "
            "weighed yet; finish that run with --resume, or start from the model before it"
        )
    settings, model = saved.settings.describe(), saved.model
    del settings["init_weight"], settings["freeze"]  # they apply to one run
    if settings["alpha"] == saved.default_alpha:
        del settings["alpha"]
    divisors = model.extras[NORM_DIVISORS][model.order] if NORM_DIVISORS in model.extras else None
    vectors = recode_words(source, model.make_vector_set(saved.settings))
    rare_counts = model.rare_counts or RareCounts()
    return PretrainedModel(source.name, vectors, settings, rare_counts, model.scale, divisors)
