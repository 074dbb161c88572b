/* A hash map from bytes to pointers. It copies no key: each must outlive the map. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

/* Zero-initialise one. Any number of threads may read it while none writes. */
struct ck_map {
    struct ck_map_slot *slots;
    size_t count, capacity;
};

/* Seeded afresh in each process, so a file cannot choose keys that collide. */
uint64_t ck_hash(const void *data, size_t size);

void *ck_map_get(const struct ck_map *map, struct ck_text key);
/* Where the key's value is kept, until the next call; it holds NULL for a new key. NULL without memory. */
void **ck_map_slot(struct ck_map *map, struct ck_text key);
int ck_map_put(struct ck_map *map, struct ck_text key, void *value, struct ck_error *err);
/* Makes room for `count` keys in all. */
int ck_map_reserve(struct ck_map *map, size_t count, struct ck_error *err);
void ck_map_free(struct ck_map *map);
/* An empty map that is freed with the arena. */
struct ck_map *ck_map_new(struct ck_arena *arena, struct ck_error *err);
