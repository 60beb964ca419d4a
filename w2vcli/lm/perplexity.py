"""Score text with a language model."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import NO_WORD
from w2vcli.corpus.counting import describe_sources
from w2vcli.corpus.encoded import Rows, stream_corpus
from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source
from w2vcli.formats.arpa import LanguageModel
from w2vcli.lm.sentence_markers import strip_sentence_markers
from w2vcli.ngrams.counting import chunk_with_history
from w2vcli.progress import SILENT, Progress
from w2vcli.system.threads import map_in_order

_TOKENS_PER_JOB = 2**16
_SENTENCE_END = re.compile(rb"\r\n?|\n")

_Sums = NDArray[np.float64]  # [count, 4]: each row has the fields of a Score


class Score(NamedTuple):
    """For one line or many. Tokens are the words and one `</s>` for each sentence."""

    log10_probability: float
    log10_probability_without_oov: float
    token_count: float
    oov_count: float

    def to_dict(self) -> dict[str, float]:
        return {
            "perplexity": _compute_perplexity(self.log10_probability, self.token_count),
            "perplexity_without_oov": _compute_perplexity(
                self.log10_probability_without_oov, self.token_count - self.oov_count
            ),
            "tokens": int(self.token_count),
            "oov": int(self.oov_count),
            "log10_probability": self.log10_probability,
        }


def _compute_perplexity(log10_probability: float, token_count: float) -> float:
    return math.pow(10, min(-log10_probability / token_count, 308))


def _sum_segments(is_end: NDArray[np.bool_], columns: Iterable[NDArray[Any] | None]) -> _Sums:
    """Return a row of sums for each segment that `is_end` terminates, and one for the remainder.
    A column of None counts the entries."""
    segments: NDArray[np.int64] = np.cumsum(is_end) - is_end
    segment_count = np.count_nonzero(is_end) + 1
    sums = [np.bincount(segments, values, segment_count) for values in columns]
    return np.column_stack(sums).astype(np.float64)


def _carry_remainders(blocks: Iterable[_Sums]) -> Iterator[_Sums]:
    """Move each block's last row, an unterminated segment, into the next block's first row."""
    remainder = np.zeros(4)
    for block in blocks:
        block[0] += remainder
        remainder = block[-1]
        yield block[:-1]


def _score_sentences(
    model: LanguageModel, text: Sequence[Source], threads: int, progress: Progress = SILENT
) -> Iterator[_Sums]:
    history = model.order - 1

    def sum_sentences(rows: Rows) -> _Sums:
        rows = np.where(rows == NO_WORD, np.uint32(model.unk_id), rows)
        scores = model.table.score(rows, model.bos_id)[history:]
        is_oov, is_end = rows[history:] == model.unk_id, rows[history:] == 0
        return _sum_segments(is_end, (scores, np.where(is_oov, 0, scores), None, is_oov))

    batches = stream_corpus(text, model.words, threads, progress)
    jobs = chunk_with_history(batches, history, _TOKENS_PER_JOB)
    return _carry_remainders(map_in_order(sum_sentences, jobs, threads))


def score_lines(
    model: LanguageModel, text: Sequence[Source], threads: int, progress: Progress = SILENT
) -> Iterator[_Sums]:
    """Yield blocks with a row for each LF-terminated line. If a CR or `</s>` divides a line into
    sentences, their scores are summed."""
    ends_line = bytearray()  # for each sentence that has been read and is not yet scored

    def record_ends(chunk: bytes) -> None:
        if b"\r" in chunk:
            ends_line.extend(end != b"\r" for end in _SENTENCE_END.findall(chunk))
        else:
            ends_line.extend(b"\1" * chunk.count(b"\n"))

    def sum_lines(sentences: _Sums) -> _Sums:
        is_end = np.frombuffer(ends_line[: len(sentences)], np.bool_)
        del ends_line[: len(sentences)]
        return _sum_segments(is_end, sentences.T)

    text = strip_sentence_markers(text, for_model=True, on_text=record_ends)
    return _carry_remainders(map(sum_lines, _score_sentences(model, text, threads, progress)))


def score_text(
    model: LanguageModel, text: Sequence[Source], threads: int, progress: Progress = SILENT
) -> Score:
    text, total = strip_sentence_markers(text, for_model=True), np.zeros(4)
    for block in _score_sentences(model, text, threads, progress):
        total += block.sum(axis=0)
    score = Score(*total.tolist())
    if not score.token_count:
        raise W2VError(
            f"{describe_sources(text)}: is empty, so it has no perplexity; check the input"
        )
    return score
