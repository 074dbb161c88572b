/* Making values, for the pickle machine. Each function returns NULL or false if memory runs out. */
#pragma once

#include "pickle/value.h"

/* A value, with `extra` bytes after it for what it points to. */
static inline struct ck_value *ck_value_new(struct ck_arena *arena, enum ck_value_kind kind, size_t extra)
{
    struct ck_value *value = ck_arena_alloc(arena, sizeof *value + extra);
    if (value)
        *value = (struct ck_value){.kind = (uint8_t)kind};
    return value;
}

struct ck_value *ck_container_new(struct ck_arena *arena, enum ck_value_kind kind,
                                  struct ck_value *const *items, size_t count);
bool ck_container_extend(struct ck_arena *arena, struct ck_value *container, struct ck_value *const *items,
                         size_t count);
/* `data` is NULL for one that is not loaded. */
struct ck_value *ck_string_new(struct ck_arena *arena, enum ck_value_kind kind, const void *data,
                               uint64_t size, uint64_t offset);
/* From little-endian two's complement of at most CK_MAX_INTEGER_BYTES. */
struct ck_value *ck_integer_from_bytes(struct ck_arena *arena, const uint8_t *bytes, size_t size);

/* In pickle/builtins.c. */
struct ck_value *ck_global_new(struct ck_arena *arena, struct ck_text module, struct ck_text name);
/* A call of one of Python's own containers and the like gives the plain value; any other, a CK_CALL. */
struct ck_value *ck_call_new(struct ck_arena *arena, struct ck_value *callable, struct ck_value *args);
