#include "pickle/build.h"

#include "base/limits.h"
#include "base/number.h"

#define POINTER sizeof(struct ck_value *)

struct ck_value *ck_container_new(struct ck_arena *arena, enum ck_value_kind kind,
                                  struct ck_value *const *items, size_t count)
{
    struct ck_value *value = ck_value_new(arena, kind, count * POINTER);
    if (!value)
        return NULL;
    value->count = (uint32_t)count;
    value->items = (struct ck_value **)(value + 1);
    for (size_t i = 0; i < count; i++)
        value->items[i] = items[i];
    return value;
}

static size_t round_up_to_power(size_t count)
{
    return (size_t)1 << (64 - __builtin_clzll(count));
}

bool ck_container_extend(struct ck_arena *arena, struct ck_value *container, struct ck_value *const *items,
                         size_t count)
{
    size_t before = container->count, after = before + count;
    if (after > UINT32_MAX)
        return false;
    /* Most are filled once, so the first filling is exact. */
    if (count && (!container->spacious || after > round_up_to_power(before - 1))) {
        container->spacious = before > 1;
        size_t capacity = container->spacious ? round_up_to_power(after - 1) : after;
        struct ck_value **larger = ck_arena_alloc(arena, capacity * POINTER);
        if (!larger)
            return false;
        container->items = before ? memcpy(larger, container->items, before * POINTER) : larger;
    }
    for (size_t i = 0; i < count; i++)
        container->items[before + i] = items[i];
    container->count = (uint32_t)after;
    return true;
}

struct ck_value *ck_string_new(struct ck_arena *arena, enum ck_value_kind kind, const void *data,
                               uint64_t size, uint64_t offset)
{
    struct ck_value *value = ck_value_new(arena, kind, sizeof(struct ck_string) + (data ? size + 1 : 0));
    if (!value)
        return NULL;
    struct ck_string *string = (struct ck_string *)(value + 1);
    string->offset = offset;
    string->size = size;
    if (data) {
        memcpy(string->data, data, size);
        string->data[size] = '\0';
    }
    value->loaded = data;
    value->string = string;
    return value;
}

/* Divides a big number by 10^9 until nothing is left. */
static struct ck_value *big_integer(struct ck_arena *arena, const uint8_t *bytes, size_t size, bool negative)
{
    uint32_t limbs[CK_MAX_INTEGER_BYTES / 4];
    size_t count = ck_divide_up(size, 4);
    memset(limbs, negative ? 0xFF : 0, count * sizeof *limbs);
    memcpy(limbs, bytes, size);
    for (size_t i = 0, carry = 1; negative && i < count; i++) {
        limbs[i] = ~limbs[i] + (uint32_t)carry;
        carry = carry && !limbs[i];
    }
    char text[3 * CK_MAX_INTEGER_BYTES], *end = text + sizeof text, *first = end;
    while (count) {
        uint64_t rest = 0;
        for (size_t i = count; i--; rest %= 1000000000) {
            rest = rest << 32 | limbs[i];
            limbs[i] = (uint32_t)(rest / 1000000000);
        }
        while (count && !limbs[count - 1])
            count--;
        for (int digit = 0; digit < 9 && (count || rest); digit++, rest /= 10)
            *--first = (char)('0' + rest % 10);
    }
    if (negative)
        *--first = '-';
    return ck_string_new(arena, CK_BIG_INTEGER, first, (size_t)(end - first), 0);
}

struct ck_value *ck_integer_from_bytes(struct ck_arena *arena, const uint8_t *bytes, size_t size)
{
    bool negative = size && bytes[size - 1] >= 0x80;
    while (size > 8 && bytes[size - 1] == (negative ? 0xFF : 0) && (bytes[size - 2] >= 0x80) == negative)
        size--;
    if (size > 8)
        return big_integer(arena, bytes, size, negative);
    struct ck_value *value = ck_value_new(arena, CK_INTEGER, 0);
    if (value) {
        value->integer = negative ? -1 : 0;
        memcpy(&value->integer, bytes, size);
    }
    return value;
}
