/* Copies between strided arrays. */
#pragma once

#include <stdbool.h>

#include "base/limits.h"

struct ck_copy_axis {
    uint64_t count, from, to; /* the two strides are in bytes */
};

struct ck_copy {
    unsigned width; /* of an element: 1, 2, 4, 8 or 16 */
    int ndim;
    struct ck_copy_axis axes[CK_MAX_DIMS];
};

enum ck_copy_order { CK_BY_SOURCE, CK_BY_TARGET };

/* Orders the axes by falling stride, merges those that continue one another, and drops those of one element.
 * One axis always remains. */
void ck_copy_simplify(struct ck_copy *copy, enum ck_copy_order order);

static inline bool ck_copy_ends_in_run(const struct ck_copy *copy)
{
    const struct ck_copy_axis *last = &copy->axes[copy->ndim - 1];
    return last->from == copy->width && last->to == copy->width;
}

/* Reorders the axes as suits it. */
void ck_copy_run(struct ck_copy *copy, void *out, const void *in);
