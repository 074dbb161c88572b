/* Gives out distinct keys, adding the first free one of "~2", "~3", ... to a key that is taken. */
#pragma once

#include "base/arena.h"
#include "base/map.h"

/* Zero-initialise one. */
struct ck_keys {
    struct ck_map owners;
    struct ck_map last_suffixes; /* so that many equal keys stay linear */
};

/* *key is a copy in the arena, with a NUL after it. `owner` is not NULL. */
int ck_keys_claim(struct ck_keys *keys, struct ck_arena *arena, struct ck_text wanted, void *owner,
                  struct ck_text *key, struct ck_error *err);
void ck_keys_free(struct ck_keys *keys);
