#include "base/keys.h"

#include <stdio.h>

#include "base/limits.h"

#define SUFFIX_ROOM 16

static bool add_suffix(struct ck_keys *keys, struct ck_arena *arena, struct ck_text *key)
{
    size_t size = key->size;
    void **slot = ck_map_slot(&keys->last_suffixes, *key);
    char *text = ck_arena_alloc(arena, size + SUFFIX_ROOM);
    if (!text || !slot || (!*slot && !(*slot = ck_new(arena, unsigned))))
        return false;
    unsigned *clashes = *slot;
    key->data = memcpy(text, key->data, size);
    do
        key->size = size + (size_t)snprintf(text + size, SUFFIX_ROOM, "~%u", ++*clashes + 1);
    while (ck_map_get(&keys->owners, *key));
    return true;
}

int ck_keys_claim(struct ck_keys *keys, struct ck_arena *arena, struct ck_text wanted, void *owner,
                  struct ck_text *key, struct ck_error *err)
{
    if (wanted.size > CK_MAX_KEY_BYTES)
        return ck_over_limit(err, "bytes in a key", CK_MAX_KEY_BYTES);
    if (keys->owners.count == CK_MAX_KEYS)
        return ck_over_limit(err, "keys", CK_MAX_KEYS);
    *key = (struct ck_text){ck_arena_string(arena, wanted.data, wanted.size), wanted.size};
    void **slot = key->data ? ck_map_slot(&keys->owners, *key) : NULL;
    if (slot && *slot)
        slot = add_suffix(keys, arena, key) ? ck_map_slot(&keys->owners, *key) : NULL;
    if (!slot)
        return ck_no_memory(err);
    *slot = owner;
    return 0;
}

void ck_keys_free(struct ck_keys *keys)
{
    ck_map_free(&keys->owners);
    ck_map_free(&keys->last_suffixes);
}
