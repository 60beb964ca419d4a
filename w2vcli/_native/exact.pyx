"""The exact training engine."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from .training_run cimport Run, w2v_run, w2v_totals
from .status cimport check_status, w2v_status


cdef extern from "exact/exact.h" nogil:
    ctypedef struct w2v_unigram:
        pass
    ctypedef struct w2v_exact_plan:
        w2v_run *run
        w2v_unigram unigram
        bint subsamples
        uint64_t thread_count
    ctypedef struct w2v_exact_worker:
        pass
    w2v_status w2v_exact_plan_init(w2v_exact_plan *plan, const uint64_t *counts, double exponent)
    void w2v_unigram_free(w2v_unigram *table)
    void w2v_exact_randomize_rows(const w2v_run *run, uint32_t start, uint32_t stop)
    w2v_exact_worker *w2v_exact_worker_new(w2v_exact_plan *plan, uint64_t thread_index)
    void w2v_exact_worker_free(w2v_exact_worker *worker)
    w2v_status w2v_exact_worker_run(w2v_exact_worker *worker, w2v_totals *totals)


@cython.no_gc_clear
cdef class Plan:
    cdef w2v_exact_plan plan
    cdef Run run

    def __cinit__(self, Run run not None, *, uint64_t threads, bint subsamples, double exponent):
        self.run, self.plan.run = run, &run.run
        self.plan.thread_count, self.plan.subsamples = threads, subsamples
        check_status(w2v_exact_plan_init(&self.plan, &run.counts[0], exponent))

    def __dealloc__(self):
        w2v_unigram_free(&self.plan.unigram)

    def randomize_rows(self, uint32_t start, uint32_t stop):
        with nogil:
            w2v_exact_randomize_rows(self.plan.run, start, min(stop, self.plan.run.row_count))


@cython.no_gc_clear
cdef class Worker:
    cdef w2v_exact_worker *worker
    cdef Plan plan

    def __cinit__(self, Plan plan not None, uint64_t thread_index):
        if thread_index >= plan.plan.thread_count:
            raise IndexError(f"thread_index {thread_index} is not in [0, {plan.plan.thread_count})")
        self.plan = plan
        self.worker = w2v_exact_worker_new(&plan.plan, thread_index)
        if not self.worker:
            raise MemoryError

    def __dealloc__(self):
        w2v_exact_worker_free(self.worker)

    def run(self):
        cdef w2v_totals totals
        cdef w2v_status status
        with nogil:
            status = w2v_exact_worker_run(self.worker, &totals)
        check_status(status)
        return totals
