"""The word table, the tokenizer and the encoder of id blocks."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .status cimport check_status, w2v_status


cdef extern from "core/words.h" nogil:
    enum:
        W2V_MAX_WORD_BYTES
        W2V_WORD_PADDING
    const uint32_t W2V_NO_WORD
    w2v_status w2v_words_init(w2v_words *words)
    void w2v_words_free(w2v_words *words)
    void w2v_words_clear(w2v_words *words)
    uint64_t w2v_hash_word(const w2v_words *words, uint32_t id)
    size_t w2v_get_word_length(const w2v_words *words, uint32_t id)
    char *w2v_write_word(char *out, const w2v_words *words, uint32_t id)
    w2v_status w2v_words_add(w2v_words *words, const char *word, size_t length, uint64_t count,
                             uint32_t *id)
    w2v_status w2v_words_add_all(w2v_words *words, const char *text, size_t length,
                                 const uint64_t *counts, size_t count, uint32_t *ids)
    w2v_status w2v_words_reserve(w2v_words *words, uint64_t size, uint64_t text_bytes)
    void w2v_words_index(w2v_words *words, uint32_t start, uint32_t stop)
    void w2v_words_find_all(const w2v_words *words, const w2v_words *other, uint32_t start,
                            uint32_t stop, uint32_t *ids)

cdef extern from "corpus/sort_vocabulary.h" nogil:
    w2v_status w2v_sort_by_count(const w2v_words *counted, uint64_t min_count, uint32_t *ids,
                                 uint32_t *kept_count)
    void w2v_measure_rows(const w2v_words *counted, const uint32_t *ids, uint32_t start,
                          uint32_t stop, w2v_words *vocabulary)
    w2v_status w2v_lay_out_rows(w2v_words *vocabulary, uint32_t row_count)
    void w2v_copy_rows(const w2v_words *counted, const uint32_t *ids, uint32_t start, uint32_t stop,
                       w2v_words *vocabulary)

cdef extern from "corpus/scan.h" nogil:
    ctypedef struct w2v_chunk:
        w2v_words types
        uint32_t *tokens
        size_t token_count
        size_t skipped_count
    w2v_status w2v_chunk_init(w2v_chunk *chunk)
    void w2v_chunk_free(w2v_chunk *chunk)
    w2v_status w2v_chunk_scan(w2v_chunk *chunk, const char *text, size_t length,
                              const w2v_words *known)
    w2v_status w2v_chunk_merge(w2v_chunk *chunk, w2v_words *words)
    void w2v_chunk_find_rows(w2v_chunk *chunk, const w2v_words *vocabulary, uint32_t *rows)

cdef extern from "corpus/shared_words.h" nogil:
    ctypedef struct w2v_shared_words:
        pass
    w2v_shared_words *w2v_shared_new(w2v_words *words)
    void w2v_shared_free(w2v_shared_words *shared)
    w2v_status w2v_shared_look_up(w2v_shared_words *shared, w2v_chunk *chunk, const char *text,
                                  size_t length)
    w2v_status w2v_shared_insert(w2v_shared_words *shared, w2v_chunk *chunk)
    w2v_status w2v_shared_count(w2v_shared_words *shared, const w2v_chunk *chunk)
    void w2v_shared_clear(w2v_shared_words *shared)

cdef extern from "corpus/id_blocks.h" nogil:
    enum:
        W2V_BLOCK_TOKENS
    ctypedef struct w2v_block:
        uint32_t *ids
        size_t count
    ctypedef struct w2v_block_file:
        int file
        const uint64_t *offsets
        uint64_t count
    w2v_status w2v_block_read(const w2v_block_file *blocks, uint64_t index, w2v_block *block)
    size_t w2v_get_max_blocks(size_t count)
    size_t w2v_blocks_encode(w2v_block *pending, const uint32_t *tokens, size_t count, bint is_last,
                             uint16_t *encoded, size_t *ends)
    void w2v_blocks_skip(w2v_block *pending, const uint32_t *tokens, size_t count)

cdef extern from "formats/vocabulary_lines.h" nogil:
    enum:
        W2V_COUNT_BYTES
    size_t w2v_format_counts(const w2v_words *words, uint32_t start, uint32_t stop, char *out)
    char *w2v_parse_counts(const char *text, size_t length, char *words, uint64_t *counts)

MAX_WORD_BYTES = W2V_MAX_WORD_BYTES
BLOCK_TOKENS = W2V_BLOCK_TOKENS
NO_WORD = W2V_NO_WORD


def _run_serially(function, row_count):
    function(0, row_count)


cdef class WordTable:
    def __cinit__(self):
        check_status(w2v_words_init(&self.words))
        self.add(b"</s>", 0)

    def __dealloc__(self):
        w2v_words_free(&self.words)

    def __len__(self):
        return self.words.size

    @property
    def text_bytes(self):
        return self.words.offsets[self.words.size]

    def clear(self):
        w2v_words_clear(&self.words)
        self.add(b"</s>", 0)

    def compute_buckets(self, uint16_t bucket_count):
        buckets = PyBytes_FromStringAndSize(NULL, self.words.size * sizeof(uint16_t))
        cdef uint16_t *out = <uint16_t *><char *>buckets
        cdef uint32_t id
        for id in range(self.words.size):  # high bits, since the low bits select the slot
            out[id] = (w2v_hash_word(&self.words, id) >> 48) * bucket_count >> 16
        return memoryview(buckets).cast("H")

    def select_words(self, const uint32_t[::1] ids not None):
        cdef size_t length = 0
        cdef Py_ssize_t i
        for i in range(ids.shape[0]):
            if ids[i] >= self.words.size:
                raise IndexError(f"expected an id below {self.words.size}, got {ids[i]}")
            length += w2v_get_word_length(&self.words, ids[i]) + 1
        text = PyBytes_FromStringAndSize(NULL, length + W2V_WORD_PADDING)
        cdef char *out = text
        for i in range(ids.shape[0]):
            out = w2v_write_word(out, &self.words, ids[i]) + 1
            out[-1] = b"\n"
        return text[:length]

    def add(self, bytes word not None, uint64_t count):
        cdef char padded[W2V_MAX_WORD_BYTES + W2V_WORD_PADDING]
        cdef size_t length = len(word)
        cdef uint32_t id
        if not 0 < length <= W2V_MAX_WORD_BYTES or 0 in word or 10 in word:
            raise ValueError(f"expected 1 to {MAX_WORD_BYTES} bytes, no NUL or LF, got {word!r}")
        memcpy(padded, <const char *>word, length)
        check_status(w2v_words_add(&self.words, padded, length, count, &id))
        return id

    def add_all(self, bytes text not None, const uint64_t[::1] counts not None):
        if 0 in text:
            raise ValueError(f"text has a NUL byte at offset {text.index(0)}")
        cdef size_t length = len(text), count = counts.shape[0]
        padded = text + bytes(W2V_WORD_PADDING)
        ids = PyBytes_FromStringAndSize(NULL, count * sizeof(uint32_t))
        if count:
            check_status(w2v_words_add_all(&self.words, padded, length, &counts[0], count,
                                    <uint32_t *><char *>ids))
        return memoryview(ids).cast("I")

    def insert(self, word):
        return self.add(word, 0)

    def find(self, bytes word not None):
        cdef WordTable query = WordTable()
        if len(word) > W2V_MAX_WORD_BYTES:
            return None
        index = query.insert(word)
        id = self.find_ids(query)[index]
        return None if id == NO_WORD else id

    def get_text(self):
        return self.words.text[:self.words.offsets[self.words.size] - 1]

    def get_counts(self):
        cdef size_t length = self.words.size * sizeof(uint64_t)
        return memoryview((<char *>self.words.counts)[:length]).cast("Q")

    def find_ids(self, WordTable other not None, run_ranges=_run_serially):
        ids = PyBytes_FromStringAndSize(NULL, other.words.size * sizeof(uint32_t))

        def find_range(uint32_t start, uint32_t stop):
            cdef char *out = ids
            with nogil:
                w2v_words_find_all(&self.words, &other.words, start, stop, <uint32_t *>out)

        run_ranges(find_range, other.words.size)
        return memoryview(ids).cast("I")

    def build_vocabulary(self, uint64_t min_count, uint64_t limit, run_ranges=_run_serially):
        cdef WordTable vocabulary = WordTable()
        buffer = PyBytes_FromStringAndSize(NULL, self.words.size * sizeof(uint32_t))
        cdef uint32_t *ids = <uint32_t *><char *>buffer
        cdef uint32_t row_count
        check_status(w2v_sort_by_count(&self.words, min_count, ids, &row_count))
        row_count = min(<uint64_t>(row_count - 1), limit) + 1

        def measure_rows(uint32_t start, uint32_t stop):
            with nogil:
                w2v_measure_rows(&self.words, ids, start, stop, &vocabulary.words)

        def copy_rows(uint32_t start, uint32_t stop):
            with nogil:
                w2v_copy_rows(&self.words, ids, start, stop, &vocabulary.words)

        def index_rows(uint32_t start, uint32_t stop):
            with nogil:
                w2v_words_index(&vocabulary.words, start, stop)

        w2v_words_clear(&vocabulary.words)
        check_status(w2v_words_reserve(&vocabulary.words, row_count, 0))
        run_ranges(measure_rows, row_count)
        check_status(w2v_lay_out_rows(&vocabulary.words, row_count))
        run_ranges(copy_rows, row_count)
        run_ranges(index_rows, row_count)
        return vocabulary

    def format_counts(self, uint32_t start, uint32_t stop):
        if not start <= stop <= self.words.size:
            raise IndexError(f"expected rows within [0, {self.words.size}), got [{start}, {stop})")
        cdef size_t capacity = W2V_WORD_PADDING + <size_t>(stop - start) * W2V_COUNT_BYTES
        capacity += self.words.offsets[stop] - self.words.offsets[start]
        buffer = PyBytes_FromStringAndSize(NULL, capacity)
        return buffer[:w2v_format_counts(&self.words, start, stop, buffer)]


cdef Py_ssize_t get_chunk_length(bytes text) except -1:
    if len(text) >> 31:
        raise ValueError(f"expected a chunk under 2 GB, got {len(text):,} bytes")
    return len(text)


cdef class Chunk:
    cdef w2v_chunk chunk

    def __cinit__(self):
        check_status(w2v_chunk_init(&self.chunk))

    def __dealloc__(self):
        w2v_chunk_free(&self.chunk)

    @property
    def skipped_count(self):
        return self.chunk.skipped_count

    @property
    def type_count(self):
        return self.chunk.types.size

    def scan(self, bytes text not None):
        cdef const char *data = text
        cdef size_t length = get_chunk_length(text)
        with nogil:
            check_status(w2v_chunk_scan(&self.chunk, data, length, NULL))

    def get_text(self):
        if not self.chunk.types.size:
            return b""
        return self.chunk.types.text[:self.chunk.types.offsets[self.chunk.types.size]]

    def get_types_and_ids(self):
        cdef const w2v_words *types = &self.chunk.types
        cdef uint32_t type, line_feed = W2V_NO_WORD, carriage_return = W2V_NO_WORD
        cdef const char *word
        words = []
        for type in range(types.size):
            word = types.text + types.offsets[type]
            if word[0] == b"\n":
                line_feed = type
            elif word[0] == b"\r":
                carriage_return = type
            words.append(word[:w2v_get_word_length(types, type)])
        ids = PyBytes_FromStringAndSize(NULL, self.chunk.token_count * sizeof(uint32_t))
        cdef uint32_t *out = <uint32_t *><char *>ids
        cdef size_t i, kept_count = 0
        with nogil:
            for i in range(self.chunk.token_count):
                type = self.chunk.tokens[i]
                out[kept_count] = W2V_NO_WORD if type == line_feed else type
                kept_count += type != carriage_return
        return words, memoryview(ids).cast("I")[:kept_count]

    def find_rows(self, WordTable vocabulary not None):
        rows = PyBytes_FromStringAndSize(NULL, self.chunk.token_count * sizeof(uint32_t))
        cdef char *out = rows
        with nogil:
            w2v_chunk_find_rows(&self.chunk, &vocabulary.words, <uint32_t *>out)
        return memoryview(rows).cast("I")

    def merge_into(self, WordTable table not None):
        with nogil:
            check_status(w2v_chunk_merge(&self.chunk, &table.words))


cdef class SharedWords:
    cdef w2v_shared_words *shared
    cdef WordTable table

    def __cinit__(self, WordTable table not None):
        self.table = table
        self.shared = w2v_shared_new(&table.words)
        if not self.shared:
            raise MemoryError

    def __dealloc__(self):
        w2v_shared_free(self.shared)

    def look_up(self, Chunk chunk not None, bytes text not None):
        cdef const char *data = text
        cdef size_t length = get_chunk_length(text)
        with nogil:
            check_status(w2v_shared_look_up(self.shared, &chunk.chunk, data, length))

    def insert(self, Chunk chunk not None):
        with nogil:
            check_status(w2v_shared_insert(self.shared, &chunk.chunk))

    def count(self, Chunk chunk not None):
        with nogil:
            check_status(w2v_shared_count(self.shared, &chunk.chunk))

    def clear(self):
        with nogil:
            w2v_shared_clear(self.shared)


cdef class BlockEncoder:
    cdef w2v_block pending

    cdef list encode_blocks(self, const uint32_t *tokens, size_t count, bint is_last):
        cdef size_t max_blocks = w2v_get_max_blocks(count), written
        text = PyBytes_FromStringAndSize(NULL, 4 * (count + W2V_BLOCK_TOKENS + max_blocks))
        end_buffer = bytearray((max_blocks + 1) * sizeof(size_t))
        cdef uint16_t *encoded = <uint16_t *><char *>text
        cdef size_t *ends = <size_t *><char *>end_buffer
        with nogil:
            written = w2v_blocks_encode(&self.pending, tokens, count, is_last, encoded, ends + 1)
        return [text[ends[block]:ends[block + 1]] for block in range(written)]

    def skip(self, Chunk chunk not None):
        cdef BlockEncoder snapshot = BlockEncoder()
        snapshot.pending = self.pending
        w2v_blocks_skip(&self.pending, chunk.chunk.tokens, chunk.chunk.token_count)
        return snapshot

    def encode(self, Chunk chunk not None):
        return self.encode_blocks(chunk.chunk.tokens, chunk.chunk.token_count, False)

    def encode_ids(self, const uint32_t[::1] ids not None):
        return self.encode_blocks(&ids[0], ids.shape[0], False) if ids.shape[0] else []

    def finish(self):
        cdef uint32_t no_tokens = 0
        return self.encode_blocks(&no_tokens, 0, True)


def parse_counts(bytes lines not None):
    if lines[-1:] not in b"\n":
        raise ValueError(f"expected lines to end in LF, got {lines[-1:]!r}")
    words = PyBytes_FromStringAndSize(NULL, len(lines))
    counts = PyBytes_FromStringAndSize(NULL, lines.count(b"\n") * sizeof(uint64_t))
    cdef char *end = w2v_parse_counts(lines, len(lines), words, <uint64_t *><char *>counts)
    return (words[:end - <char *>words], memoryview(counts).cast("Q")) if end else None


def read_blocks(int file, const uint64_t[::1] offsets not None):
    cdef w2v_block_file blocks = w2v_block_file(file, &offsets[0], offsets.shape[0] - 1)
    cdef w2v_block block
    cdef size_t index, count = 0
    ids = PyBytes_FromStringAndSize(NULL, blocks.count * W2V_BLOCK_TOKENS * sizeof(uint32_t))
    cdef uint32_t *out = <uint32_t *><char *>ids
    with nogil:
        for index in range(blocks.count):
            check_status(w2v_block_read(&blocks, index, &block))
            memcpy(out + count, block.ids, block.count * sizeof(uint32_t))
            count += block.count
    return memoryview(ids).cast("I")[:count]
