"""The corpus, settings and matrices of one run, shared by both engines."""

from libc.stdint cimport uintptr_t

from .status cimport check_status


cdef extern from "model/run.h" nogil:
    w2v_status w2v_tree_build(w2v_tree *tree, const uint64_t *counts, uint32_t row_count)
    void w2v_tree_free(w2v_tree *tree)
    void w2v_start_segment(w2v_run *run, uint64_t epoch, uint64_t start, uint64_t stop)
    void w2v_stop_run(w2v_run *run)
    float w2v_get_recent_loss(const w2v_run *run)
    uint64_t w2v_get_claimed_block_count(const w2v_run *run)


def get_row_stride(int dim):
    return w2v_get_stride(dim)


cdef float *get_matrix_pointer(float[:, ::1] matrix, const w2v_run *run) except? NULL:
    if matrix is None:
        return NULL
    cdef size_t stride = w2v_get_stride(run.dim), misalignment = <uintptr_t>&matrix[0, 0] % 64
    if matrix.shape[0] < run.row_count or <size_t>matrix.shape[1] != stride or misalignment:
        raise ValueError(f"expected a ({run.row_count}, {stride}) matrix aligned to 64 bytes, got "
                         f"({matrix.shape[0]}, {matrix.shape[1]}) at offset {misalignment}")
    return &matrix[0, 0]


cdef class Run:
    def __cinit__(self, settings, model, int ids_fd, const uint64_t[::1] block_offsets not None,
                  const uint32_t[:, ::1] token_infos not None):
        cdef w2v_run *run = &self.run
        self.counts = model.vocabulary.get_counts()
        self.owners = (model, block_offsets, token_infos)
        run.row_count = self.counts.shape[0]
        if run.row_count < 2 or token_infos.shape[1] != 2:
            raise ValueError("expected at least 2 rows and 2 columns of token_infos, "
                             f"got {run.row_count} and {token_infos.shape[1]}")
        run.corpus = w2v_block_file(ids_fd, &block_offsets[0], block_offsets.shape[0] - 1)
        run.token_infos = <const w2v_token_info *>&token_infos[0, 0]
        run.dim, run.window, run.negative = settings.size, settings.window, settings.negative
        run.cbow, run.fixed_window = settings.cbow, settings.fixed_window
        run.alpha, run.seed = settings.learning_rate, settings.seed
        run.epoch_count = settings.epochs
        run.input_weights = get_matrix_pointer(model.input_weights, run)
        run.output_weights = get_matrix_pointer(model.output_weights, run)
        run.hs_weights = get_matrix_pointer(model.hs_weights, run)
        if run.hs_weights:
            check_status(w2v_tree_build(&run.tree, &self.counts[0], run.row_count))

    def __dealloc__(self):
        w2v_tree_free(&self.run.tree)

    def start_segment(self, uint64_t epoch, uint64_t start, uint64_t stop):
        if not start <= stop <= self.run.corpus.count:
            raise IndexError(f"blocks [{start}, {stop}) are not in [0, {self.run.corpus.count})")
        w2v_start_segment(&self.run, epoch, start, stop)

    def get_claimed_block_count(self):
        return w2v_get_claimed_block_count(&self.run)

    def get_recent_loss(self):
        return w2v_get_recent_loss(&self.run)

    def stop(self):
        w2v_stop_run(&self.run)
