"""The row deltas that MPI ranks exchange. See csrc/exchange/deltas.h."""

cimport cython
from libc.stdint cimport uint8_t

import numpy as np

from w2vcli._native.status cimport check_status, w2v_status


cdef extern from "exchange/deltas.h" nogil:
    ctypedef struct w2v_deltas:
        float *weights
        float *snapshots
        size_t stride
        int bits
        bint updates_weights
    size_t w2v_get_packet_bytes(size_t stride, int bits)
    size_t w2v_count_flags(const uint8_t *flags, size_t byte_count)
    w2v_status w2v_pack_deltas(w2v_deltas *deltas, uint8_t *flags, uint8_t *packets, size_t start,
                               size_t stop)
    w2v_status w2v_merge_deltas(w2v_deltas *deltas, const float *merge_scales, size_t rank_count,
                                const uint8_t **flags, const uint8_t **packets,
                                uint8_t *union_flags, uint8_t *merged, size_t start, size_t stop)
    void w2v_apply_deltas(w2v_deltas *deltas, uint8_t *local_flags, uint8_t *sent,
                          uint8_t *union_flags, uint8_t *merged, size_t start, size_t stop)


def get_packet_bytes(size_t stride, int bits):
    return w2v_get_packet_bytes(stride, bits)


@cython.boundscheck(False)
cdef class DeltaChunk:
    cdef readonly object sent, received, merged, send_counts, receive_counts, merged_counts
    cdef readonly size_t row_count, slice_row_count
    cdef w2v_deltas deltas
    cdef float[:, ::1] matrix, snapshots
    cdef const float[::1] merge_scales
    cdef uint8_t[:, ::1] flags, sent_view, received_view, merged_view
    cdef size_t rank, rank_count, merged_offset
    cdef bytearray pointers

    def __init__(self, float[:, ::1] matrix not None, float[:, ::1] snapshots not None,
                 const float[::1] merge_scales not None, flags, size_t rank, int bits,
                 bint updates_weights):
        cdef size_t row_count = len(matrix), stride = matrix.shape[1], rank_count = len(flags), peer
        if (not row_count or rank >= rank_count or bits not in (4, 8) or stride % 16
                or not len(snapshots) == len(merge_scales) == len(matrix)
                or <size_t>snapshots.shape[1] != stride
                or (<size_t>&matrix[0, 0] | <size_t>&snapshots[0, 0]) % 16):
            raise ValueError(f"expected aligned arrays of {len(matrix)} padded rows, 4 or 8 bits "
                             f"and rank < {rank_count}, got {bits} bits and rank {rank}")
        self.row_count, self.rank, self.rank_count = row_count, rank, rank_count
        self.matrix, self.snapshots, self.merge_scales = matrix, snapshots, merge_scales
        self.deltas = w2v_deltas(&matrix[0, 0], &snapshots[0, 0], stride, bits, updates_weights)

        cdef size_t flag_bytes = (row_count + 7) // 8
        cdef size_t slice_bytes = (flag_bytes + rank_count - 1) // rank_count
        self.slice_row_count = 8 * slice_bytes
        padded = np.zeros((rank_count + 1, rank_count * slice_bytes), np.uint8)
        padded[:rank_count, :flag_bytes] = flags
        np.bitwise_or.reduce(padded[:rank_count], out=padded[rank_count])  # the union
        self.flags = padded
        counts = np.empty((3, rank_count), np.uintp)
        cdef size_t[:, ::1] out = counts
        for peer in range(rank_count):
            out[0, peer] = w2v_count_flags(&self.flags[rank, peer * slice_bytes], slice_bytes)
            out[1, peer] = w2v_count_flags(&self.flags[peer, rank * slice_bytes], slice_bytes)
            out[2, peer] = w2v_count_flags(&self.flags[rank_count, peer * slice_bytes], slice_bytes)
        self.send_counts, self.receive_counts, self.merged_counts = counts.astype(np.int64)
        self.merged_offset = self.merged_counts[:rank].sum()
        cdef size_t packet_size = w2v_get_packet_bytes(stride, bits)
        self.sent, self.received, self.merged = [
            np.empty((total, packet_size), np.uint8) for total in counts.sum(axis=1)
        ]
        self.sent_view, self.received_view, self.merged_view = self.sent, self.received, self.merged

        self.pointers = bytearray(2 * rank_count * sizeof(uint8_t *))
        cdef const uint8_t **pointers = <const uint8_t **><char *>self.pointers
        cdef const uint8_t *packets = &self.received_view[0, 0]
        for peer in range(rank_count):
            pointers[peer] = &self.flags[peer, rank * slice_bytes]
            pointers[rank_count + peer] = packets
            packets += out[1, peer] * packet_size

    def pack(self, size_t start, size_t stop):
        cdef w2v_status status
        with nogil:
            status = w2v_pack_deltas(&self.deltas, &self.flags[self.rank, 0], &self.sent_view[0, 0],
                                     start, min(stop, self.row_count))
        check_status(status)

    def merge(self, size_t start, size_t stop):
        cdef size_t offset = self.rank * self.slice_row_count, rank_count = self.rank_count
        if offset + start >= self.row_count:
            return
        cdef const uint8_t **pointers = <const uint8_t **><char *>self.pointers
        cdef w2v_deltas deltas = self.deltas
        deltas.weights += offset * deltas.stride
        deltas.snapshots += offset * deltas.stride
        cdef w2v_status status
        with nogil:
            status = w2v_merge_deltas(
                &deltas, &self.merge_scales[offset], rank_count, pointers, pointers + rank_count,
                &self.flags[rank_count, offset // 8], &self.merged_view[self.merged_offset, 0],
                start, min(stop, self.slice_row_count, self.row_count - offset))
        check_status(status)

    def apply(self, size_t start, size_t stop):
        with nogil:
            w2v_apply_deltas(&self.deltas, &self.flags[self.rank, 0], &self.sent_view[0, 0],
                             &self.flags[self.rank_count, 0], &self.merged_view[0, 0], start,
                             min(stop, self.row_count))
