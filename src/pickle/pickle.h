/* The pickle machine, for protocols 1 to 5. It builds a graph and never runs anything. */
#pragma once

#include "pickle/value.h"

struct ck_pickle {
    struct ck_value *root;
    uint64_t end; /* the offset just past STOP */
    uint64_t opcodes;
    struct ck_value *persistent; /* a list of every CK_PERSISTENT, reachable or not */
};

/* Takes from a budget for following shared references, or fails. */
static inline int ck_spend_steps(uint64_t *left, uint64_t steps, struct ck_error *err)
{
    if (steps > *left)
        return ck_fail(err, CK_OVER_LIMIT,
                       "over the limit of steps to expand the shared references of a pickle of this size");
    *left -= steps;
    return 0;
}

/* Whether the bytes start as a pickle of protocol 2 or later does. */
bool ck_pickle_has_magic(const void *head, size_t size);

/* Parses the pickle at `offset`. Long strings and bytes are not read: their offsets are noted.
 * The arena, which holds the graph, must not be shared between threads. */
int ck_pickle_parse(struct ck_arena *arena, struct ck_source *source, uint64_t offset,
                    struct ck_pickle *pickle, struct ck_error *err);
