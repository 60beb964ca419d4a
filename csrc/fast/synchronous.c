/* Synchronous training (local SGD), which is deterministic. In a round, each thread trains its
 * blocks on local copies of the rows. After a barrier, the copies are merged in thread order. */
#define _POSIX_C_SOURCE 200809L
#include <sched.h>
#include <time.h>

#include "fast/worker.h"

enum { YIELDS_BEFORE_SLEEP = 1000, SLEEP_NANOSECONDS = 50000, MERGE_BATCH_SIZE = 1024 };
enum { PREFETCH_DISTANCE = 4 };

typedef struct {
    float *global_row;
    float merge_scale;
    uint32_t copy_start, copy_count; /* a range of `copies` */
} merged_row;

/* Returns false if the run was stopped. Waiting threads yield, because there may be more threads
 * than cores. */
static bool wait_at_barrier(w2v_plan *plan) {
    uint64_t target_count = (plan->arrival_count++ / plan->worker_count + 1) * plan->worker_count;
    for (int i = 0; plan->arrival_count < target_count && !w2v_is_stopped(plan->run); i++) {
        if (i < YIELDS_BEFORE_SLEEP)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = SLEEP_NANOSECONDS}, NULL);
    }
    return !w2v_is_stopped(plan->run);
}

/* Most of the rows are not in this core's cache, so prefetch them. */
static void merge_rows(const w2v_kernels *kernels, const merged_row *rows, size_t count,
                       float *const *copies, int dim, size_t stride) {
    for (const merged_row *row = rows, *next = rows; row < rows + count; row++) {
        for (; next < rows + count && next <= row + PREFETCH_DISTANCE; next++) {
            w2v_prefetch_row(next->global_row, stride);
            for (uint32_t copy = 0; copy < next->copy_count; copy++)
                w2v_prefetch_row(copies[next->copy_start + copy], stride);
        }
        if (row->copy_count == 1)
            memcpy(row->global_row, copies[row->copy_start], stride * sizeof(float));
        else
            kernels->merge_copies(row->global_row, copies + row->copy_start, (int)row->copy_count,
                                  dim, row->merge_scale);
    }
}

static void merge_range(const w2v_plan *plan, int matrix, uint32_t start, uint32_t stop) {
    const w2v_view *view = &plan->workers[0]->views[matrix];
    const float *merge_scales = plan->merge_scales + (size_t)matrix * plan->run->row_count;
    merged_row merged[MERGE_BATCH_SIZE];
    float *copies[MERGE_BATCH_SIZE];
    uint32_t count = 0, copy_count = 0;
    for (uint32_t row = start; row < stop; row++) {
        uint32_t copy_start = copy_count;
        for (uint32_t worker = 0; worker < plan->worker_count; worker++) {
            const w2v_copies *worker_copies = &plan->workers[worker]->views[matrix].copies;
            copies[copy_count] = w2v_get_copy(worker_copies, row);
            copy_count += worker_copies->touched[row];
        }
        merged[count] = (merged_row){view->global_weights + row * view->stride, merge_scales[row],
                                     copy_start, copy_count - copy_start};
        count += copy_count > copy_start;
    }
    merge_rows(plan->kernels, merged, count, copies, plan->run->dim, view->stride);
}

/* Ranges are assigned round-robin, which spreads the frequent rows over the threads. */
static void merge_shard(const w2v_worker *worker, uint32_t row_count) {
    uint32_t worker_count = worker->plan->worker_count;
    uint32_t length =
        (uint32_t)w2v_min(MERGE_BATCH_SIZE, (int)(row_count / 8 + worker_count)) / worker_count;
    for (int matrix = 0; matrix < W2V_MATRIX_COUNT; matrix++) {
        if (!worker->views[matrix].global_weights) continue;
        for (uint32_t start = worker->thread_index * length; start < row_count;
             start += worker_count * length)
            merge_range(worker->plan, matrix, start,
                        start + length < row_count ? start + length : row_count);
    }
}

w2v_status w2v_run_synchronous(w2v_worker *worker) {
    w2v_plan *plan = worker->plan;
    w2v_run *run = worker->run;
    uint64_t start = run->start_block;
    for (const w2v_round *round = plan->rounds; start < run->stop_block;
         start = round++->stop_block) {
        for (uint64_t block_index = start + worker->thread_index; block_index < round->stop_block;
             block_index += plan->worker_count) {
            w2v_status status = w2v_train_block(worker, block_index);
            if (status) return status;
            run->claimed_block_count++;
        }
        if (!wait_at_barrier(plan)) break;
        merge_shard(worker, (uint32_t)round->row_count);
        if (!wait_at_barrier(plan)) break;
        for (int matrix = 0; matrix < W2V_MATRIX_COUNT; matrix++)
            if (worker->views[matrix].global_weights)
                w2v_copies_invalidate(&worker->views[matrix].copies, (uint32_t)round->row_count);
    }
    return W2V_OK;
}
