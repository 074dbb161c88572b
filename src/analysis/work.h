/* What the threads of one long read share: a count of the bytes done, and a buffer each. */
#pragma once

#include <stdatomic.h>

#include "base/parallel.h"

/* Set `progress`, `total` and `buffer_size`, and zero the rest. Any thread may be the one to report. */
struct ck_work {
    struct ck_progress progress;
    uint64_t total;
    size_t buffer_size;
    _Atomic uint64_t done;
    char *buffers[CK_MAX_THREADS];
};

char *ck_work_buffer(struct ck_work *work, unsigned worker, struct ck_error *err);
void ck_work_advance(struct ck_work *work, uint64_t bytes);
/* Reports the end and frees the buffers. */
void ck_work_end(struct ck_work *work);
