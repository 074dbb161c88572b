/* Keys folded over their numbers: "layers.{0..60}.experts.{0..255}.weight". */
#pragma once

#include "model/tensor.h"

/* Tensors of one dtype and shape. The pattern's braces expand, as a shell's do, to exactly their keys. */
struct ck_group {
    struct ck_text pattern;
    const struct ck_tensor *first;
    size_t count;
    size_t unfolded; /* numbers may still be found in this many bytes of the pattern */
};

/* The tensors are in natural order, and so are the groups, by their first keys. It takes linear time. */
struct ck_group *ck_fold(struct ck_arena *arena, struct ck_tensor *const *tensors, size_t count,
                         size_t *group_count, struct ck_error *err);
