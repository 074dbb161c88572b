/* str() of the instances that are common as dict keys. */
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/number.h"
#include "pickle/value.h"

#define LONGEST_SCALAR 256
#define MOST_PATH_PARTS 256

static void add_code_point(struct ck_buffer *out, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    ck_buffer_add(out, &(uint8_t){(uint8_t)(leads[more] | code >> 6 * more)}, 1);
    while (more--)
        ck_buffer_add(out, &(uint8_t){(uint8_t)(0x80 | (code >> 6 * more & 0x3F))}, 1);
}

/* The double that has a float's shortest digits. */
static double shortest(float value)
{
    char text[32];
    for (int digits = 1; digits <= 9; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtof(text, NULL) == value)
            break;
    }
    return strtod(text, NULL);
}

static bool add_scalar(struct ck_buffer *out, const struct ck_value *dtype, const struct ck_value *data)
{
    const char *code = ck_text_value(ck_argument(dtype, 0)).data;
    if (!code || !ck_is_bytes(data) || !data->loaded || ck_is_text(ck_item(ck_state(dtype), 1), ">"))
        return false;
    union {
        uint8_t bytes[LONGEST_SCALAR];
        uint32_t codes[LONGEST_SCALAR / 4];
        float single;
        double real;
    } value = {0};
    size_t size = 0, at = 0;
    while (at < data->string->size && size < LONGEST_SCALAR)
        value.bytes[size++] = ck_next_byte(data, &at);
    bool is_number = size && size <= 8;
    if (*code == 'U' && at == data->string->size) {
        for (size_t i = 0; i < size / 4; i++)
            add_code_point(out, value.codes[i]);
    } else if (*code == 'b' && is_number) {
        ck_buffer_puts(out, value.bytes[0] ? "True" : "False");
    } else if (*code == 'u' && is_number) {
        ck_buffer_decimal(out, ck_load_le(value.bytes, size));
    } else if (*code == 'i' && is_number) {
        ck_buffer_printf(out, "%" PRId64,
                         (int64_t)(ck_load_le(value.bytes, size) << (64 - 8 * size)) >> (64 - 8 * size));
    } else if (*code == 'f' && (size == 4 || size == 8)) {
        ck_add_float(out, size == 4 ? shortest(value.single) : value.real);
    } else {
        return false;
    }
    return true;
}

static bool add_path(struct ck_buffer *out, const struct ck_value *parts)
{
    for (size_t i = 0; i < parts->count; i++)
        if (i == MOST_PATH_PARTS || !ck_text_value(parts->items[i]).data)
            return false;
    for (size_t i = 0; i < parts->count; i++) {
        ck_buffer_puts(out, i && !ck_is_text(parts->items[i - 1], "/") ? "/" : "");
        ck_buffer_puts(out, ck_text_value(parts->items[i]).data);
    }
    ck_buffer_puts(out, parts->count ? "" : ".");
    return true;
}

bool ck_add_known_str(struct ck_buffer *out, const struct ck_value *value)
{
    const struct ck_value *first = ck_argument(value, 0), *second = ck_argument(value, 1);
    if (ck_is_call(value, "numpy", "scalar"))
        return add_scalar(out, first, second);
    if (ck_is_call(value, "pathlib", "PosixPath") || ck_is_call(value, "pathlib", "PurePosixPath"))
        return add_path(out, value->call->args);
    if (!ck_is_call(value, "torch", "device") || !ck_text_value(first).data)
        return false;
    ck_buffer_puts(out, ck_text_value(first).data);
    if (ck_is(second, CK_INTEGER))
        ck_buffer_printf(out, ":%" PRId64, second->integer);
    return true;
}
