#include "analysis/work.h"

#include <stdlib.h>

#include "base/number.h"

#define CACHE_LINE 64

char *ck_work_buffer(struct ck_work *work, unsigned worker, struct ck_error *err)
{
    if (!work->buffers[worker])
        work->buffers[worker] =
            aligned_alloc(CACHE_LINE, ck_divide_up(work->buffer_size, CACHE_LINE) * CACHE_LINE);
    if (!work->buffers[worker])
        (void)ck_no_memory(err);
    return work->buffers[worker];
}

void ck_work_advance(struct ck_work *work, uint64_t bytes)
{
    uint64_t done = atomic_fetch_add(&work->done, bytes) + bytes;
    if (work->progress.report && done < work->total)
        work->progress.report(work->progress.context, done, work->total);
}

void ck_work_end(struct ck_work *work)
{
    if (work->progress.report)
        work->progress.report(work->progress.context, work->total, work->total);
    for (unsigned i = 0; i < CK_MAX_THREADS; i++)
        free(work->buffers[i]);
}
