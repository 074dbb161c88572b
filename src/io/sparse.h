/* A file stored without its holes, as tar -S does. */
#pragma once

#include "io/source.h"

struct ck_sparse_run {
    uint64_t offset, length; /* in the file */
    uint64_t stored_at;      /* in the parent */
};

/* The runs are in order and apart, fit both sources, and are not copied. The holes read as zeros. */
struct ck_source *ck_source_sparse(struct ck_arena *arena, struct ck_source *parent, const char *name,
                                   uint64_t size, const struct ck_sparse_run *runs, size_t count,
                                   struct ck_error *err);
