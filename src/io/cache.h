/* Blocks that were costly to make, kept within a byte budget. The least recently used go first. */
#pragma once

#include "base/arena.h"

struct ck_cache;

struct ck_block {
    uint64_t owner; /* from ck_cache_new_owner */
    uint64_t index;
    size_t size;
};

typedef int ck_block_maker(void *context, void *data, struct ck_error *err);

struct ck_cache *ck_cache_new(struct ck_arena *arena, size_t budget, struct ck_error *err);
/* A number that names no other owner's blocks. */
uint64_t ck_cache_new_owner(struct ck_cache *cache);

/* Copies part of a block. If it is absent, one thread calls `make`, with no lock held, and the others wait.
 * Returns 1; or 0, having done nothing, if blocks in use fill the budget; or -1. */
int ck_cache_read(struct ck_cache *cache, struct ck_block block, ck_block_maker *make, void *context,
                  void *out, size_t length, size_t offset, struct ck_error *err);
/* The same without making or waiting: whether the block was there. */
bool ck_cache_peek(struct ck_cache *cache, struct ck_block block, void *out, size_t length, size_t offset);
/* Keeps a copy, if there is room. */
void ck_cache_put(struct ck_cache *cache, struct ck_block block, const void *data);
