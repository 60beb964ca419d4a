"""The users of the SIMD kernels: the fast engine and k-means."""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from .training_run cimport Run, w2v_run, w2v_get_stride, w2v_totals
from .status cimport check_status, w2v_status


cdef extern from "kernels/kmeans.h" nogil:
    enum:
        W2V_PANEL
    ctypedef struct w2v_kernels:
        const char *name
        void assign_classes(const float *matrix, uint32_t row_count, int dim,
                            const float *centroids, uint32_t class_count, uint32_t *classes) nogil
        void convert_to_float16(const float *source, float *destination, size_t count) nogil
        void convert_to_float32(const float *source, float *destination, size_t count) nogil
    const w2v_kernels *w2v_get_kernels(int index, bint use_float16)
    void w2v_compute_centroids(const float *matrix, uint32_t row_count, int dim, uint32_t *classes,
                               uint32_t class_count, float *sums, float *centroids)

cdef extern from "fast/plan.h" nogil:
    enum:
        W2V_MATRIX_COUNT
    ctypedef struct w2v_round:
        pass
    ctypedef struct w2v_plan:
        w2v_run *run
        const w2v_kernels *kernels
        uint32_t worker_count, hot_row_count
        const float *merge_scales
        const float *lr_multipliers
        const float *weight_decays
        int multiplier_shift
        uint8_t *changed
        uint64_t rank
        float alpha, input_lr_scale
        uint64_t epoch_count, epochs_done
        const w2v_round *rounds
    w2v_status w2v_plan_init(w2v_plan *plan, const double *unigram)
    void w2v_plan_free(w2v_plan *plan)
    void w2v_plan_shuffle(w2v_plan *plan, uint64_t epoch)
    void w2v_randomize_rows(const w2v_run *run, uint32_t start, uint32_t stop)
    w2v_status w2v_run_worker(w2v_plan *plan, uint32_t thread_index, w2v_totals *totals)


def list_instruction_sets(bint use_float16=False):
    names = []
    while w2v_get_kernels(len(names), use_float16):
        names.append(w2v_get_kernels(len(names), use_float16).name.decode())
    return names


cdef const w2v_kernels *find_kernels(str instruction_set, bint use_float16) except NULL:
    return w2v_get_kernels(list_instruction_sets(use_float16).index(instruction_set), use_float16)


@cython.no_gc_clear
cdef class Plan:
    cdef w2v_plan plan
    cdef Run run
    cdef tuple owners  # keeps alive the memory that `plan` points to
    cdef const uint64_t[:, ::1] rounds

    def __cinit__(self, Run run not None, *, str instruction_set, bint use_float16,
                  const double[::1] unigram not None, const float[::1] lr_multipliers not None,
                  const float[::1] weight_decays not None, int multiplier_shift,
                  uint32_t worker_count, uint32_t hot_row_count, uint64_t rank,
                  const float[:, ::1] merge_scales, uint8_t[:, ::1] changed):
        cdef size_t table_size = <size_t>W2V_MATRIX_COUNT * run.run.row_count
        if (unigram.shape[0] != run.run.row_count or hot_row_count > run.run.row_count
                or lr_multipliers.shape[0] << multiplier_shift < run.run.row_count
                or weight_decays.shape[0] != lr_multipliers.shape[0]
                or (merge_scales is not None and merge_scales.size != table_size)
                or (changed is not None and changed.size != table_size)):
            raise ValueError(f"the per-row arguments must all describe {run.run.row_count} rows")
        if use_float16 and run.run.output_weights and run.run.hs_weights:
            raise ValueError("expected 2 matrices for float16 storage, got 3")
        self.run, self.owners = run, (lr_multipliers, weight_decays, merge_scales, changed)
        self.plan.run, self.plan.kernels = &run.run, find_kernels(instruction_set, use_float16)
        self.plan.worker_count, self.plan.hot_row_count = worker_count, hot_row_count
        self.plan.rank, self.plan.multiplier_shift = rank, multiplier_shift
        self.plan.lr_multipliers, self.plan.weight_decays = &lr_multipliers[0], &weight_decays[0]
        if merge_scales is not None:
            self.plan.merge_scales = &merge_scales[0, 0]
        if changed is not None:
            self.plan.changed = &changed[0, 0]
        check_status(w2v_plan_init(&self.plan, &unigram[0]))

    def __dealloc__(self):
        w2v_plan_free(&self.plan)

    def randomize_rows(self, uint32_t start, uint32_t stop):
        with nogil:
            w2v_randomize_rows(self.plan.run, start, min(stop, self.plan.run.row_count))

    def convert_to_float16(self, const float[:, ::1] f32 not None, uint16_t[:, ::1] f16 not None):
        cdef size_t count = self.count_elements(f32, f16)
        with nogil:
            self.plan.kernels.convert_to_float16(&f32[0, 0], <float *>&f16[0, 0], count)

    def convert_to_float32(self, float[:, ::1] f32 not None, const uint16_t[:, ::1] f16 not None):
        cdef size_t count = self.count_elements(f32, f16)
        with nogil:
            self.plan.kernels.convert_to_float32(<const float *>&f16[0, 0], &f32[0, 0], count)

    cdef size_t count_elements(self, const float[:, ::1] f32, const uint16_t[:, ::1] f16) except 0:
        cdef size_t stride = w2v_get_stride(self.plan.run.dim)
        if (not self.plan.kernels.convert_to_float16 or not 0 < f32.shape[0] == f16.shape[0]
                or not <size_t>f32.shape[1] == <size_t>f16.shape[1] == stride):
            raise ValueError(f"expected a float16 plan and two arrays of one shape (n, {stride})")
        return f32.shape[0] * stride

    def shuffle_blocks(self, uint64_t epoch):
        w2v_plan_shuffle(&self.plan, epoch)

    def prepare_segment(self, const uint64_t[:, ::1] rounds not None, float alpha,
                        uint64_t epoch_count, uint64_t epochs_done, float input_lr_scale):
        expected = (self.plan.run.stop_block, self.plan.run.row_count)
        if tuple(rounds[-1]) != expected:
            raise ValueError(f"expected a last round of {expected}, got {tuple(rounds[-1])}")
        self.rounds, self.plan.rounds = rounds, <const w2v_round *>&rounds[0, 0]
        self.plan.alpha, self.plan.input_lr_scale = alpha, input_lr_scale
        self.plan.epoch_count, self.plan.epochs_done = epoch_count, epochs_done

    def run_worker(self, uint32_t thread_index):
        cdef w2v_totals totals
        cdef w2v_status status
        if thread_index >= self.plan.worker_count or not self.plan.rounds:
            raise IndexError(f"thread {thread_index} of {self.plan.worker_count} has no segment")
        with nogil:
            status = w2v_run_worker(&self.plan, thread_index, &totals)
        check_status(status)
        return totals


cdef class KMeans:
    cdef const w2v_kernels *kernels
    cdef const float[:, ::1] matrix
    cdef uint32_t[::1] classes
    cdef float[::1] sums, centroids
    cdef uint32_t class_count
    cdef int dim

    def __cinit__(self, const float[:, ::1] matrix not None, int dim, uint32_t class_count,
                  str instruction_set):
        import numpy as np

        if <size_t>matrix.shape[1] != w2v_get_stride(dim) or not class_count:
            raise ValueError(f"expected {w2v_get_stride(dim)} columns and class_count > 0, "
                             f"got {matrix.shape[1]} and {class_count}")
        self.kernels = find_kernels(instruction_set, False)
        self.matrix, self.dim, self.class_count = matrix, dim, class_count
        self.classes = np.arange(matrix.shape[0], dtype=np.uint32) % np.uint32(class_count)
        self.sums = np.empty(<size_t>class_count * (dim + 1), np.float32)
        self.centroids = np.empty((<size_t>class_count + W2V_PANEL) * dim, np.float32)

    def update_centroids(self):
        with nogil:
            w2v_compute_centroids(&self.matrix[0, 0], self.matrix.shape[0], self.dim,
                                  &self.classes[0], self.class_count, &self.sums[0],
                                  &self.centroids[0])

    def assign_rows(self, uint32_t start, uint32_t stop):
        if not start < stop <= self.matrix.shape[0]:
            raise IndexError(f"rows [{start}, {stop}) are not in [0, {self.matrix.shape[0]})")
        with nogil:
            self.kernels.assign_classes(&self.matrix[start, 0], stop - start, self.dim,
                                        &self.centroids[0], self.class_count, &self.classes[start])

    def get_classes(self):
        return memoryview(self.classes).tolist()
