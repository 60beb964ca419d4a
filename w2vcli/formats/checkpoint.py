"""Checkpoints: a run's whole state. docs/internals/ gives the layout."""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import WordTable
from w2vcli.data.model import EpochStats, Model, TrainingState
from w2vcli.data.rare_counts import RareCounts, derive_salt
from w2vcli.data.vector_set import VectorSet
from w2vcli.data.zipf import estimate_counts
from w2vcli.errors import SettingError, W2VError
from w2vcli.files.stored_files import CHECKPOINT_MAGIC
from w2vcli.settings import TrainSettings
from w2vcli.system.resources import require_memory
from w2vcli.system.threads import split_row_ranges

VERSION = 3

_MAX_HEADER_BYTES = 2**28  # the totals of a million epochs
# The name of each stored array, and its field of `Model`.
_MATRICES = {"input": "input_weights", "output": "output_weights", "nodes": "hs_weights"}
_ROW_ARRAYS = {"total_counts": "total_counts", "order": "order"}
_DTYPES = ("uint8", "uint32", "uint64", "float32")


@dataclass(frozen=True)
class RunFingerprint:
    """What a run's result depends on, besides its settings. The first three are SHA-256 digests.

    The field names are the keys of the header's `origin`, so renaming one changes the format."""

    corpus: str
    vocabulary: str
    init_from: str | None
    ranks: int
    threads: int = 0
    instruction_set: str = ""
    warmup_epoch: bool = False
    is_unweighed: bool = False  # a warm start that version 1 began: it has no shrinkage


def _is_finished(
    settings: TrainSettings, fingerprint: RunFingerprint, state: TrainingState
) -> bool:
    return len(state.epochs) == settings.epochs + fingerprint.warmup_epoch


@dataclass(frozen=True)
class Checkpoint:
    settings: TrainSettings
    fingerprint: RunFingerprint
    state: TrainingState
    model: Model

    @property
    def can_replay_start(self) -> bool:
        """If not, a resumed run has only the stored weights and vocabulary to go on."""
        return not self.fingerprint.is_unweighed

    @property
    def needs_shrinkage(self) -> bool:
        """Whether it is an unfinished update, whose weights are not yet a usable model."""
        is_update = self.can_replay_start and self.fingerprint.init_from is not None
        return is_update and not _is_finished(self.settings, self.fingerprint, self.state)

    @property
    def default_alpha(self) -> float:
        """What an omitted --alpha meant for this run. Version 1 lowered it in a warm start."""
        return (
            self.settings.default_learning_rate
            if self.can_replay_start
            else self.settings.learning_rate
        )

    def make_vector_set(self) -> VectorSet:
        return self.model.make_vector_set(self.settings)


def _encode_lines(words: list[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(b"\n".join([*words, b""]), np.uint8)


def _collect_arrays(model: Model) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {
        "words": _encode_lines([model.vocabulary.get_text(), *model.pretrained_only_words]),
        "counts": np.asarray(model.vocabulary.get_counts()),
    }
    for name, field in _MATRICES.items():
        if (matrix := getattr(model, field)) is not None:
            arrays[name] = matrix[:, : model.size]
    for name, field in _ROW_ARRAYS.items():
        if (array := getattr(model, field)) is not None:
            arrays[name] = array
    if model.ngrams is not None:
        arrays["ngrams"] = model.ngrams.shared_rows[:, : model.size]
    if (rare := model.rare_counts) is not None:
        arrays["rare_salt"] = np.frombuffer(rare.salt, np.uint8)
        arrays |= {"rare_hashes": rare.hashes, "rare_counts": rare.counts}
    return arrays | model.extras


def _split_array(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Return views of about half a megabyte each."""
    row_bytes = max(array[:1].nbytes, 1)
    return (array[start:stop] for start, stop in split_row_ranges(len(array), row_bytes))


def format_checkpoint(checkpoint: Checkpoint) -> Iterator[bytes]:
    state, arrays = checkpoint.state, _collect_arrays(checkpoint.model)
    header = {
        "settings": checkpoint.settings.describe(),
        "origin": asdict(checkpoint.fingerprint),
        "epochs": [epoch._asdict() for epoch in state.epochs],
        "block": state.block,
        "partial": state.partial._asdict(),
        "scale": checkpoint.model.scale,
        "arrays": [[name, array.dtype.name, array.shape] for name, array in arrays.items()],
    }
    digest = hashlib.sha256()

    def iter_chunks() -> Iterator[bytes]:
        yield b"%s%d\n%s\n" % (
            CHECKPOINT_MAGIC,
            VERSION,
            json.dumps(header, allow_nan=False).encode(),
        )
        yield digest.digest()  # so that a damaged header is detected before it is used
        for array in arrays.values():
            yield from (part.tobytes() for part in _split_array(array))
        yield digest.digest()

    for chunk in iter_chunks():
        digest.update(chunk)
        yield chunk


class _Reader:
    """Reads from a stream of chunks, and keeps the checksum of what it has read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._buffer, self._digest = chunks, bytearray(), hashlib.sha256()

    def _read_more(self) -> None:
        chunk = next(self._chunks, None)
        if chunk is None:
            raise ValueError("it is truncated")
        self._buffer += chunk

    def read_bytes(self, length: int) -> bytes:
        while len(self._buffer) < length:
            self._read_more()
        data = bytes(memoryview(self._buffer)[:length])
        del self._buffer[:length]
        self._digest.update(data)
        return data

    def read_line(self) -> bytes:
        while b"\n" not in self._buffer and len(self._buffer) < _MAX_HEADER_BYTES:
            self._read_more()
        return self.read_bytes(self._buffer.find(b"\n") + 1)

    def read_into(self, array: NDArray[Any]) -> None:
        for part in _split_array(array):
            part[...] = np.frombuffer(self.read_bytes(part.nbytes), part.dtype).reshape(part.shape)

    def read_array(self, name: str, dtype: str, shape: list[int]) -> NDArray[Any]:
        if dtype not in _DTYPES:
            raise ValueError(f"its {name} are of an unknown type")
        needed = math.prod(shape) * np.dtype(dtype).itemsize
        require_memory(needed, f"reading a checkpoint's {name}", "use a larger machine")
        self.read_into(array := np.empty(shape, dtype))
        return array

    def verify_checksum(self) -> None:
        expected = self._digest.digest()
        if self.read_bytes(len(expected)) != expected:
            raise ValueError("its checksum is wrong")

    def verify_end(self) -> None:
        if self._buffer or next(self._chunks, None):
            raise ValueError("it has bytes after its end")


def _make_word_table(lines: bytes, counts: NDArray[np.uint64]) -> WordTable:
    table = WordTable()
    table.add_all(lines, counts.data)
    if len(table) != len(counts):
        raise ValueError("it repeats a word")
    return table


def _pop_rare_counts(arrays: dict[str, NDArray[Any]]) -> RareCounts | None:
    if (counts := arrays.pop("rare_counts", None)) is None:
        return None
    if "rare_hashes" in arrays:
        return RareCounts(arrays.pop("rare_salt").tobytes(), arrays.pop("rare_hashes"), counts)
    words = _make_word_table(arrays.pop("rare_words").tobytes(), counts)  # version 2, after `</s>`
    salted = RareCounts(derive_salt(words))
    return RareCounts(salted.salt, salted.hash_words(words)[1:], counts[1:], words.get_text())


def _parse_model(reader: _Reader, header: dict[str, Any], settings: TrainSettings) -> Model:
    words_entry, counts_entry, *entries = header["arrays"]
    words, counts = reader.read_array(*words_entry), reader.read_array(*counts_entry)
    *trained, untrained = words.tobytes().split(b"\n", len(counts))
    vocabulary = _make_word_table(b"\n".join([*trained, b""]), counts)
    model, arrays = Model.allocate(vocabulary, settings, untrained.split(b"\n")[:-1]), {}
    for name, dtype, shape in entries:
        if name in _MATRICES:
            reader.read_into(getattr(model, _MATRICES[name])[:, : model.size])
        elif name == "ngrams" and model.ngrams:
            reader.read_into(model.ngrams.shared_rows[:, : model.size])
        else:
            arrays[name] = reader.read_array(name, dtype, shape)
    rare_counts = _pop_rare_counts(arrays)
    row_arrays: dict[str, Any] = {
        field: arrays.pop(name, None) for name, field in _ROW_ARRAYS.items()
    }
    return replace(
        model,
        **row_arrays,
        rare_counts=rare_counts,
        scale=header["scale"],
        extras=arrays,
    )


def _upgrade_version_1(header: dict[str, Any]) -> None:
    """Version 1 had these arrays always, and did not list them."""
    settings, was_warm = header["settings"], header["origin"]["init_from"] is not None
    present = (True, settings["negative"], settings["hs"])
    header["arrays"] = [
        ["words", "uint8", [header["word_bytes"]]],
        ["counts", "uint64", [header["vocabulary_rows"]]],
        *([name, "float32", None] for name in compress(_MATRICES, present)),
    ]
    header["origin"] |= {"warmup_epoch": was_warm, "is_unweighed": was_warm}
    header |= {"block": header["turn"], "scale": 1}


def _estimate_total_counts(model: Model) -> Model:
    """A warm start of version 1 kept only the counts of its own text."""
    counts, rows = estimate_counts(len(model.input_weights)), len(model.vocabulary)
    counts[:rows] = np.maximum(counts[:rows], model.vocabulary.get_counts())
    return replace(model, total_counts=counts)


def _read_header(name: str, reader: _Reader) -> dict[str, Any]:
    if reader.read_bytes(len(CHECKPOINT_MAGIC)) != CHECKPOINT_MAGIC:
        raise W2VError(f"{name}: is not a checkpoint, or is damaged; check the path")
    if not (match := re.fullmatch(rb"(\d{1,9})\n", reader.read_line())):
        raise ValueError("it has no version")
    if not 1 <= (version := int(match[1])) <= VERSION:
        raise W2VError(
            f"{name}: is a version {version} checkpoint, and this w2v reads only "
            f"versions 1 to {VERSION}; upgrade w2v"
        )
    line = reader.read_line()
    reader.verify_checksum()
    header: dict[str, Any] = json.loads(line)
    if version == 1:
        _upgrade_version_1(header)
    if header["settings"]["sample"] >= 1:  # it was accepted, and dropped no word
        header["settings"]["sample"] = 0
    return header


def _convert_header(header: dict[str, Any]) -> tuple[TrainSettings, RunFingerprint, TrainingState]:
    epochs = tuple(EpochStats(**epoch) for epoch in header["epochs"])
    state = TrainingState(epochs, header["block"], EpochStats(**header["partial"]))
    return TrainSettings(**header["settings"]), RunFingerprint(**header["origin"]), state


@contextmanager
def _report_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, SettingError) as error:
        raise W2VError(
            f"{name}: the checkpoint is damaged ({error}); remove it to start afresh"
        ) from error


def is_finished_update(name: str, chunks: Iterator[bytes]) -> bool:
    """Read only the header. A damaged file gives False."""
    with suppress(W2VError), _report_damage(name):
        settings, fingerprint, state = _convert_header(_read_header(name, _Reader(chunks)))
        return fingerprint.init_from is not None and _is_finished(settings, fingerprint, state)
    return False


def parse_checkpoint(name: str, chunks: Iterator[bytes]) -> Checkpoint:
    with _report_damage(name):
        header = _read_header(name, reader := _Reader(chunks))
        settings, fingerprint, state = _convert_header(header)
        model = _parse_model(reader, header, settings)
        reader.verify_checksum()
        reader.verify_end()
        model = _estimate_total_counts(model) if fingerprint.is_unweighed else model
        return Checkpoint(settings, fingerprint, state, model)
