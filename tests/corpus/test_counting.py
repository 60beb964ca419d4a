"""The tokenizer and the word table, compared with bytes.split and Counter."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import compute_expected_vocabulary, generate_zipf_lines, list_word_counts, write_source

from w2vcli._native.words import BlockEncoder, Chunk, SharedWords, WordTable
from w2vcli.corpus import counting, word_counter
from w2vcli.corpus.counting import count_vocabulary
from w2vcli.corpus.encoded import encode_corpus
from w2vcli.errors import W2VWarning
from w2vcli.files import inputs
from w2vcli.files.text_chunks import align_chunks_to_words
from w2vcli.progress import SILENT
from w2vcli.settings import VocabularySettings
from w2vcli.system.threads import map_with_ordered_sections

FRAGMENTS = [b" ", b" ", b"\n", b"\r", b"\r\n", b"\t", b"\v", b"\f", b"</s>", b"a", b"b", b"\x1f"]
FRAGMENTS += [
    b"\xc2\xa0",
    b"\xff",
    b"\x85",
    b"c" * 7,
    b"c" * 10,
    b"d" * 63,
    b"e" * 999,
    b" " * 2047,
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=80).map(lambda parts: b"".join(parts) + b"\n")


def scan_texts(texts, batch_size=1):
    """Look up `batch_size` chunks before inserting any of them."""
    table, encoder, blocks, texts = WordTable(), BlockEncoder(), [], list(texts)
    shared, chunks = SharedWords(table), [Chunk() for _ in range(batch_size)]
    for start in range(0, len(texts), batch_size):
        batch = list(zip(chunks, texts[start : start + batch_size], strict=False))
        for chunk, text in batch:
            shared.look_up(chunk, text)
        for chunk, _ in batch:
            shared.insert(chunk)
            shared.count(chunk)
            blocks += encoder.skip(chunk).encode(chunk)
    return table, blocks + encoder.finish()


@given(TEXTS, st.lists(st.integers(0, 3000)), st.integers(1, 200), st.integers(1, 4))
def test_counts_and_ids_do_not_depend_on_chunk_boundaries(
    text, boundaries, chunk_bytes, batch_size
):
    chunks = [text[start:end] for start, end in pairwise([0, *sorted(boundaries), None])]
    table, blocks = scan_texts(align_chunks_to_words(chunks, chunk_bytes), batch_size)
    assert list_word_counts(table.build_vocabulary(1, 10**9)) == compute_expected_vocabulary(text)
    assert blocks == scan_texts([text])[1]


@given(st.lists(st.sampled_from([0, 1, 20, 2047, 4094, 4095, 4096, 9000])), st.integers(500, 20000))
def test_blocks_do_not_depend_on_chunk_boundaries_in_long_lines(lengths, step):
    text = b"".join(b"%d " % index * length + b"\n" for index, length in enumerate(lengths))
    chunks = (text[i : i + step] for i in range(0, len(text), step))
    assert scan_texts(align_chunks_to_words(chunks, 1))[1] == scan_texts([text])[1]


@given(TEXTS)
def test_single_byte_reads_give_the_same_counts(text):
    text = text.replace(b" " * 2047, b" ")
    table, _ = scan_texts(align_chunks_to_words((bytes([byte]) for byte in text), 1))
    assert list_word_counts(table.build_vocabulary(1, 10**9)) == compute_expected_vocabulary(text)


def test_chunk_with_one_token_per_byte():
    for text in (b"\n" * 9000, b"a\n" * 9000, b"a" + b"\r" * 9000):
        assert list_word_counts(scan_texts([text])[0]) == compute_expected_vocabulary(text)


def test_long_words_that_differ_in_one_byte_are_distinct():
    words = [b"x" * i + b"y" + b"x" * (length - i) for length in range(40) for i in range(length)]
    assert list_word_counts(scan_texts([b" ".join(words)])[0])[1:] == [(word, 1) for word in words]


@pytest.mark.parametrize("threads", [1, 2, 33])
def test_any_number_of_threads_gives_the_same_counts(threads):
    text = generate_zipf_lines(600_000, type_count=100_000).encode()
    vocabulary = count_vocabulary(write_source(text), VocabularySettings(min_count=2), threads)
    assert list_word_counts(vocabulary) == compute_expected_vocabulary(text, min_count=2)


@pytest.mark.parametrize("should_spill", [False, True])
@pytest.mark.parametrize("threads", [1, 3, 32])
def test_any_number_of_threads_gives_the_same_rows(monkeypatch, threads, should_spill):
    monkeypatch.setattr(inputs, "READ_BYTES", 3000)
    monkeypatch.setattr(
        counting, "align_chunks_to_words", lambda text: align_chunks_to_words(text, 1)
    )
    if should_spill:
        monkeypatch.setattr(word_counter, "estimate_table_bytes", lambda n, _: (n > 9000) << 60)
    text = generate_zipf_lines(150_000, type_count=50_000).replace("w1", "a_longer_word_").encode()
    expected = compute_expected_vocabulary(text)
    rows = {word: row for row, (word, _) in enumerate(expected)}
    with encode_corpus(
        write_source(text), VocabularySettings(min_count=1), threads, SILENT
    ) as corpus:
        assert list_word_counts(corpus.vocabulary) == expected
        assert (len(corpus.rows) > len(rows)) == should_spill
        actual = [row for batch in corpus.iter_batches(SILENT, "") for row in batch.tolist()]
    assert actual == [rows[word] for word in text.replace(b"\n", b" </s> ").split()]


def test_job_that_fails_before_its_ordered_section_blocks_no_other():
    order = []

    def run_job(index, sections):
        if index == 50:
            raise KeyError(index)
        with sections.enter_next_section():
            order.append(index)

    with pytest.raises(KeyError):
        list(map_with_ordered_sections(run_job, range(200), 8, section_count=2))
    assert order == [index for index in range(len(order) + 1) if index != 50]


def test_words_over_1000_bytes_are_skipped_with_one_warning():
    longest = "é" * 500
    text = f"a {longest} {longest}x b {'y' * 3_000_000} a\n"
    with pytest.warns(W2VWarning, match="skipped 2 words of more than 1,000 bytes") as caught:
        vocabulary = count_vocabulary(write_source(text), VocabularySettings(min_count=1))
    assert len(caught) == 1
    assert list_word_counts(vocabulary) == [
        (b"</s>", 1),
        (b"a", 2),
        (longest.encode(), 1),
        (b"b", 1),
    ]


@given(st.lists(st.integers(0, 2**50) | st.integers(0, 4), max_size=50), st.integers(1, 50))
def test_ranking_is_by_count_then_first_appearance(counts, limit):
    table = WordTable()
    pairs = [(b"w%d" % index, count) for index, count in enumerate(counts)]
    for pair in pairs:
        table.add(*pair)
    kept = sorted((pair for pair in pairs if pair[1] >= 2), key=lambda pair: -pair[1])
    assert list_word_counts(table.build_vocabulary(2, limit)) == [(b"</s>", 0), *kept[:limit]]
