"""Prefetching files on threads gives the same text and errors as reading them sequentially."""

import bz2
import gzip
import threading
from pathlib import Path

import pytest
from support import generate_zipf_lines

from w2vcli.errors import W2VError
from w2vcli.files import inputs, read_ahead
from w2vcli.files.inputs import find_sources
from w2vcli.files.text_chunks import read_sources
from w2vcli.progress import SILENT

TEXTS = [generate_zipf_lines(words).encode() for words in (9000, 20, 30_000, 3000, 12_000, 900) * 2]


@pytest.fixture(autouse=True)
def corpus_directory(monkeypatch):
    monkeypatch.setattr(inputs, "READ_BYTES", 2000)
    monkeypatch.setattr(read_ahead, "_MIN_FILE_BYTES", 200)
    monkeypatch.setattr(read_ahead, "_MAX_MEMORY_BYTES", 4000)
    monkeypatch.setattr(read_ahead, "_MAX_SPILL_BYTES", 80_000)
    Path("corpus").mkdir()
    encoders = [gzip.compress, bytes, bz2.compress, lambda text: text.decode().encode("utf-16")]
    for index, text in enumerate(TEXTS):
        Path(f"corpus/{index:02}").write_bytes(encoders[index % 4](text))


def iter_texts(threads):
    for _, chunks in read_sources(find_sources(["corpus"]), SILENT, threads=threads):
        yield b"".join(chunks)


@pytest.mark.parametrize("threads", [1, 4, 64])
def test_texts_are_complete_and_ordered(threads):
    assert list(iter_texts(threads)) == TEXTS


def test_prefetch_works_without_temp_directory(monkeypatch):
    monkeypatch.setenv("TMPDIR", "missing")
    assert list(iter_texts(8)) == TEXTS


def test_error_names_first_damaged_file_and_leaks_no_thread():
    for path in (Path("corpus/04"), Path("corpus/06")):
        path.write_bytes(path.read_bytes()[:-20])
    thread_count, texts = threading.active_count(), []
    with pytest.raises(W2VError, match="corpus/04: the compressed file is truncated"):
        texts.extend(iter_texts(32))
    assert texts == TEXTS[:4]
    assert threading.active_count() == thread_count
