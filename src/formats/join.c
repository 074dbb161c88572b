#include "formats/join.h"

int ck_join_init(struct ck_join *join, struct ck_arena *arena, size_t expected, struct ck_error *err)
{
    *join = (struct ck_join){arena, ck_map_new(arena, err),
                             ck_arena_alloc(arena, 1 + sizeof(struct ck_shape) + CK_MAX_KEY_BYTES)};
    return join->map && ck_allocated(join->spelling, err) ? ck_map_reserve(join->map, expected, err) : -1;
}

static struct ck_text spell(struct ck_join *join, struct ck_text key, const struct ck_shape *numbers)
{
    size_t size = numbers ? (size_t)numbers->ndim * sizeof(uint64_t) : 0;
    if (numbers)
        memcpy(join->spelling, numbers->size, size);
    memcpy(join->spelling + size, key.data, key.size);
    join->spelling[size + key.size] = (char)(numbers ? 1 + numbers->ndim : 0);
    return (struct ck_text){join->spelling, size + key.size + 1};
}

void **ck_join_slot(struct ck_join *join, struct ck_text key, const struct ck_shape *numbers,
                    struct ck_error *err)
{
    struct ck_text text = spell(join, key, numbers);
    text.data = ck_arena_copy(join->arena, text.data, text.size);
    return ck_allocated(text.data ? ck_map_slot(join->map, text) : NULL, err);
}

void *ck_join_get(struct ck_join *join, struct ck_text key, const struct ck_shape *numbers)
{
    return ck_map_get(join->map, spell(join, key, numbers));
}
