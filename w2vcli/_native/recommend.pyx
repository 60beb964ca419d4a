# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Sparse score accumulation with top-k selection, for transitions and for histories.

`tokens` are item ids, with LINE_END after each line. A table has a row of `Entry` for each item,
by descending score; a score of 0 ends a row."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np


cdef extern from "core/write_digits.h" nogil:
    char *w2v_write_integer(char *out, uint64_t value)
    void __builtin_prefetch(const void *address)

cdef enum:
    PREFETCH_DISTANCE = 8
    MAX_NUMBER_BYTES = 64  # of a row: line number, rank, score and separators

cdef uint32_t LINE_END = 0xFFFFFFFFU

cdef packed struct Entry:
    uint32_t item
    float score

ENTRY = np.dtype([("item", np.uint32), ("score", np.float32)])


cdef inline bint is_worse(Entry left, Entry right) noexcept nogil:
    return (left.score < right.score) | (left.score == right.score) & (left.item > right.item)


cdef inline void replace_worst(Entry *heap, size_t size, Entry entry) noexcept nogil:
    cdef size_t index = 0, child = 1
    while child < size:
        if child + 1 < size:
            child += is_worse(heap[child + 1], heap[child])
        if not is_worse(heap[child], entry):
            break
        heap[index] = heap[child]
        index, child = child, 2 * child + 1
    heap[index] = entry


@cython.final
cdef class Accumulator:
    """Dense scores, and the items whose score is set. An excluded item's score is -inf."""

    cdef float *scores
    cdef uint32_t *items
    cdef object arrays

    def __cinit__(self, size_t item_count, size_t max_entry_count):
        cdef float[::1] scores = np.zeros(item_count, np.float32)
        cdef uint32_t[::1] items = np.empty(max_entry_count + 1, np.uint32)
        self.scores, self.items, self.arrays = &scores[0], &items[0], (scores, items)

    cdef inline size_t add_score(self, size_t count, uint32_t item, float score) noexcept nogil:
        """Return the new `count` of listed items."""
        cdef float previous = self.scores[item]
        self.items[count], self.scores[item] = item, previous + score
        return count + (previous == 0)

    cdef void pop_top_k(self, size_t count, Entry *out, size_t k) noexcept nogil:
        """Write the best `k` of the `count` listed items, then zeros, and clear their scores."""
        cdef size_t i
        cdef Entry entry
        cdef float threshold = 0
        for i in range(k):
            out[i] = Entry(0, 0)
        for i in range(count):
            entry = Entry(self.items[i], self.scores[self.items[i]])
            self.scores[entry.item] = 0
            if entry.score >= threshold and is_worse(out[0], entry):
                replace_worst(out, k, entry)
                threshold = out[0].score
        for i in range(k - 1, 0, -1):
            entry, out[i] = out[i], out[0]
            replace_worst(out, i, entry)


cdef int check_tokens(const uint32_t[::1] tokens, size_t item_count) except -1:
    cdef Py_ssize_t i
    cdef bint is_invalid = tokens.shape[0] and tokens[tokens.shape[0] - 1] != LINE_END
    with nogil:
        for i in range(tokens.shape[0]):
            is_invalid |= <uint32_t>(tokens[i] + 1) > item_count
    if is_invalid:
        raise ValueError(f"expected complete lines of ids below {item_count}")


@cython.final
cdef class Occurrences:
    cdef const uint32_t[::1] tokens
    cdef uint32_t[::1] offsets, positions

    def __init__(self, const uint32_t[::1] tokens not None, size_t item_count):
        check_tokens(tokens, item_count)
        cdef uint32_t[::1] offsets = np.zeros(item_count + 2, np.uint32)
        cdef uint32_t[::1] positions = np.zeros(tokens.shape[0] + PREFETCH_DISTANCE, np.uint32)
        cdef size_t i
        with nogil:  # a counting sort
            for i in range(<size_t>tokens.shape[0]):
                if tokens[i] != LINE_END:
                    offsets[<size_t>tokens[i] + 2] += 1
            for i in range(item_count):
                offsets[i + 2] += offsets[i + 1]
            for i in range(<size_t>tokens.shape[0]):
                if tokens[i] != LINE_END:
                    positions[offsets[tokens[i] + 1]] = i
                    offsets[tokens[i] + 1] += 1
        self.tokens, self.offsets, self.positions = tokens, offsets[:item_count + 1], positions

    def get_counts(self):
        return np.diff(self.offsets)

    def count_transitions(self, const int64_t[::1] items not None, Entry[:, ::1] table not None,
                          const uint8_t[::1] is_allowed not None, bint counts_repeats,
                          const float[:, ::1] weights not None, double prior):
        cdef Py_ssize_t item_count = self.offsets.shape[0] - 1, i, index, position, distance
        if not table.shape[0] == is_allowed.shape[0] == item_count > np.max(items, initial=-1):
            raise ValueError(f"expected {item_count} rows and flags, and items below that")
        cdef Accumulator accumulator = Accumulator(item_count, item_count)
        cdef const uint32_t *tokens = &self.tokens[0]
        cdef uint32_t item, other
        cdef size_t count
        cdef int direction
        cdef double total
        with nogil:
            for i in range(items.shape[0]):
                item, count, total = items[i], 0, prior
                for index in range(self.offsets[item], self.offsets[item + 1]):
                    __builtin_prefetch(tokens + self.positions[index + PREFETCH_DISTANCE])
                    for direction in range(2):
                        position = self.positions[index]
                        for distance in range(weights.shape[1]):
                            position += 1 - 2 * direction
                            if position < 0 or tokens[position] == LINE_END:
                                break
                            other = tokens[position]
                            if is_allowed[other] and (counts_repeats or other != item):
                                count = accumulator.add_score(count, other,
                                                              weights[direction, distance])
                for index in range(<Py_ssize_t>count):
                    total += accumulator.scores[accumulator.items[index]]
                accumulator.pop_top_k(count, &table[item, 0], table.shape[1])
                for index in range(table.shape[1]):
                    table[item, index].score = table[item, index].score / total


def rank_histories(const uint32_t[::1] tokens not None, list tables not None,
                   const float[::1] weights not None, const int64_t[::1] popular_items not None,
                   bint allow_seen, size_t k):
    cdef const Entry[:, ::1] first_table = tables[0], last_table = tables[len(tables) - 1]
    cdef Py_ssize_t item_count = first_table.shape[0], width = first_table.shape[1]
    cdef Py_ssize_t table_count = len(tables)
    if table_count > 2 or len({array.shape for array in tables}) > 1 or not k:
        raise ValueError("expected one or two tables of one shape, and k > 0")
    check_tokens(tokens, item_count)
    cdef const Entry *table_starts[2]
    table_starts[0], table_starts[1] = &first_table[0, 0], &last_table[0, 0]
    cdef size_t line_count = np.count_nonzero(np.asarray(tokens) == LINE_END)
    cdef Entry[:, ::1] results = np.empty((line_count, k), ENTRY)
    cdef Accumulator accumulator = Accumulator(item_count, len(weights) * table_count * width)
    cdef float *scores = accumulator.scores
    cdef const Entry *row
    cdef const Entry *next_row
    cdef Entry *out
    cdef Py_ssize_t start = 0, stop, i, age, table
    cdef size_t line, count
    cdef float weight
    with nogil:
        for line in range(line_count):
            stop, count, out = start, 0, &results[line, 0]
            while tokens[stop] != LINE_END:
                if not allow_seen:
                    scores[tokens[stop]] = -INFINITY
                stop += 1
            for age in range(min(stop - start, weights.shape[0])):
                weight = weights[age]
                for table in range(table_count):
                    row = table_starts[table] + tokens[stop - 1 - age] * width
                    next_row = row
                    if age + 1 < stop - start:
                        next_row = table_starts[table] + tokens[stop - 2 - age] * width
                    for i in range(width):
                        __builtin_prefetch(next_row + i)
                        if row[i].score == 0:
                            break
                        count = accumulator.add_score(count, row[i].item, weight * row[i].score)
            accumulator.pop_top_k(count, out, k)
            if out[k - 1].score == 0:
                fill_with_popular(scores, out, k, popular_items)
            for i in range(start, stop):
                scores[tokens[i]] = 0
            start = stop + 1
    return results.base


cdef void fill_with_popular(float *scores, Entry *out, size_t k,
                            const int64_t[::1] popular_items) noexcept nogil:
    """Replace the entries of `out` that have no score, with LINE_END if no item is left."""
    cdef size_t scored_count = 0, rank
    cdef Py_ssize_t index = 0, popular_count = popular_items.shape[0]
    while out[scored_count].score > 0:
        scores[out[scored_count].item] = -INFINITY
        scored_count += 1
    for rank in range(scored_count, k):
        while index < popular_count and scores[popular_items[index]] < 0:
            index += 1
        out[rank].item = popular_items[index] if index < popular_count else LINE_END
        index += 1
    for rank in range(scored_count):
        scores[out[rank].item] = 0


def format_results(const Entry[:, ::1] results not None, bytes names not None,
                   const int64_t[::1] name_offsets not None, bytes keys, uint64_t first_number):
    cdef const char *name_text = names
    cdef const char *key = NULL
    cdef size_t size = 0, key_bytes = 0, name_bytes
    cdef Py_ssize_t line, rank, digit
    cdef uint64_t units
    cdef Entry entry
    if keys is not None:
        if keys.count(b"\n") != results.shape[0]:
            raise ValueError(f"expected {results.shape[0]} lines of keys")
        key, size = keys, len(keys) * results.shape[1]
    with nogil:
        for line in range(results.shape[0]):
            for rank in range(results.shape[1]):
                entry = results[line, rank]
                if entry.item != LINE_END:
                    size += name_offsets[entry.item + 1] - name_offsets[entry.item]
                    size += MAX_NUMBER_BYTES
    cdef uint8_t[::1] text = np.empty(size + 1, np.uint8)
    cdef char *out = <char *>&text[0]
    with nogil:
        for line in range(results.shape[0]):
            key_bytes = 0
            while key and key[key_bytes] != b"\n":
                key_bytes += 1
            for rank in range(results.shape[1]):
                entry = results[line, rank]
                if entry.item == LINE_END:
                    break
                if key:
                    out = <char *>memcpy(out, key, key_bytes) + key_bytes
                else:
                    out = w2v_write_integer(out, first_number + line)
                out[0] = b"\t"
                out = w2v_write_integer(out + 1, rank + 1)
                out[0] = b"\t"
                name_bytes = name_offsets[entry.item + 1] - name_offsets[entry.item]
                out = <char *>memcpy(out + 1, name_text + name_offsets[entry.item], name_bytes)
                out += name_bytes
                out[0] = b"\t"
                units = <uint64_t>(entry.score * 1e6 + 0.5)
                out = w2v_write_integer(out + 1, units // 1000000)
                for digit in range(6, 0, -1):
                    out[digit], units = 48 + units % 10, units // 10
                out[0], out[7] = b".", b"\n"
                out += 8
            if key:
                key += key_bytes + 1
    return text.base[:out - <char *>&text[0]].tobytes()
