/* Keys as file names. */
#pragma once

#include "base/map.h"

#define CK_MAX_NAME 200

/* Appends a key's NAME: at most CK_MAX_NAME bytes, and another for each key. */
void ck_name_add(struct ck_buffer *out, struct ck_text key);

/* The NAMEs of a list of keys, and the way back. */
struct ck_names {
    const char **names;
    struct ck_map *positions;
};

int ck_names_init(struct ck_names *names, struct ck_arena *arena, size_t count, struct ck_error *err);
/* The key ends in a NUL, and outlives the names. */
int ck_names_set(struct ck_names *names, struct ck_arena *arena, size_t position, struct ck_text key,
                 struct ck_error *err);
/* A NAME's position, or -1. */
ptrdiff_t ck_names_find(const struct ck_names *names, struct ck_text name);
