/* What differs between two checkpoints. */
#pragma once

#include "analysis/findings.h"
#include "analysis/values.h"

enum ck_difference_kind { CK_ONLY_A, CK_ONLY_B, CK_OTHER_DTYPE, CK_OTHER_SHAPE, CK_OTHER_VALUES };

struct ck_difference {
    enum ck_difference_kind kind;
    struct ck_text key;
    const struct ck_tensor *side[2]; /* NULL where the key is absent */

    /* For CK_OTHER_VALUES: how many are unequal, and the first of those that are furthest apart. */
    uint64_t count;
    double distance; /* infinite if either value is not finite */
    uint64_t index[CK_MAX_DIMS];
    struct ck_number values[2];
};

struct ck_diff_run {
    struct ck_checkpoint *side[2];
    double atol, rtol; /* a equals b if |a - b| <= atol + rtol * |b| */
    struct ck_progress progress;
    /* Gets each difference, in the order of the keys, on the caller's thread. */
    int (*visit)(void *context, const struct ck_difference *difference, struct ck_error *err);
    void *context;

    struct ck_findings findings[2]; /* the caller frees them */
    size_t compared_count;          /* tensors whose values were compared */
};

int ck_diff(struct ck_diff_run *run, struct ck_error *err);
