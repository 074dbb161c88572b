#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* cJSON ends a string at an escaped NUL. It travels as this overlong form, which valid UTF-8 never holds. */
static const char nul_stand_in[] = "\xC0\x80";

static size_t hide_nuls(char *data, size_t size)
{
    if (!memmem(data, size, "\\u0000", 6))
        return size;
    size_t kept = 0;
    for (size_t at = 0; at < size;) {
        if (size - at >= 6 && memcmp(data + at, "\\u0000", 6) == 0) {
            data[kept++] = nul_stand_in[0];
            data[kept++] = nul_stand_in[1];
            at += 6;
            continue;
        }
        if (data[at] == '\\' && at + 1 < size)
            data[kept++] = data[at++];
        data[kept++] = data[at++];
    }
    return kept;
}

static void delete_tree(void *tree)
{
    cJSON_Delete(tree);
}

const cJSON *ck_json_parse(struct ck_arena *arena, char *data, size_t size, struct ck_error *err)
{
    if (memchr(data, '\0', size) || !ck_utf8_valid((struct ck_text){data, size})) {
        ck_error_set(err, CK_DAMAGED, "not valid JSON: it is not UTF-8 text");
        return NULL;
    }
    size = hide_nuls(data, size);
    const char *end = data;
    errno = 0; /* the only sign of why cJSON failed */
    cJSON *tree = cJSON_ParseWithLengthOpts(data, size, &end, false);
    if (!tree && errno == ENOMEM) {
        (void)ck_no_memory(err);
        return NULL;
    }
    while (tree && end < data + size && strchr(" \t\r\n", *end))
        end++;
    if (!tree || end != data + size) {
        cJSON_Delete(tree);
        ck_error_set(err, CK_DAMAGED, "not valid JSON (or over the limit of %d levels) at byte %td",
                     CJSON_NESTING_LIMIT, end - data);
        return NULL;
    }
    return ck_arena_defer(arena, delete_tree, tree, err) < 0 ? NULL : tree;
}

const cJSON *ck_json_get(const cJSON *object, const char *name)
{
    /* Of two members with one name the last counts, as in Python; cJSON's own lookup takes the first. */
    const cJSON *found = NULL;
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : NULL; member; member = member->next)
        if (strcmp(member->string, name) == 0)
            found = member;
    return found;
}

struct ck_text ck_json_name(struct ck_arena *arena, const cJSON *member)
{
    const char *from = member->string;
    if (!strchr(from, nul_stand_in[0]))
        return ck_text_of(from);
    char *name = ck_arena_zeroed(arena, strlen(from) + 1, 1);
    size_t size = 0;
    for (; name && *from; from++, size++) {
        if (*from == nul_stand_in[0])
            from++;
        else
            name[size] = *from;
    }
    return (struct ck_text){name, size};
}

bool ck_json_size(const cJSON *item, uint64_t *value)
{
    if (!cJSON_IsNumber(item) || !(item->valuedouble >= 0 && item->valuedouble < 0x1p53))
        return false;
    *value = (uint64_t)item->valuedouble;
    return (double)*value == item->valuedouble;
}

int ck_json_sizes(const cJSON *array, uint64_t *values, int capacity)
{
    if (!cJSON_IsArray(array))
        return -1;
    int count = 0;
    for (const cJSON *item = array->child; item; item = item->next)
        if (count == capacity || !ck_json_size(item, &values[count++]))
            return -1;
    return count;
}

static void add_quoted(struct ck_buffer *out, struct ck_text text, bool is_key)
{
    size_t copied = 0;
    ck_buffer_puts(out, "\"");
    for (size_t at = 0; at < text.size;) {
        unsigned char c = (unsigned char)text.data[at];
        size_t length = ck_utf8_length(text.data + at, text.size - at);
        unsigned char low = length == 2 && c == 0xC2 ? (unsigned char)text.data[at + 1] : c;
        bool control = low < 0x20 || (low >= 0x7F && low < 0xA0);
        if (length && !control && c != '"' && c != '\\') {
            at += length;
            continue;
        }
        ck_buffer_add(out, text.data + copied, at - copied);
        if (!length || (is_key && c == 0))
            ck_buffer_printf(out, "%%%02X", c);
        else if (c == '\n')
            ck_buffer_puts(out, "\\n");
        else if (control)
            ck_buffer_printf(out, "\\u%04x", low);
        else
            ck_buffer_printf(out, "\\%c", c);
        at += length ? length : 1;
        copied = at;
    }
    ck_buffer_add(out, text.data + copied, text.size - copied);
    ck_buffer_puts(out, "\"");
}

void ck_json_add_text(struct ck_buffer *out, struct ck_text text)
{
    add_quoted(out, text, false);
}

void ck_json_add_key(struct ck_buffer *out, struct ck_text key)
{
    add_quoted(out, key, true);
}

void ck_json_add_string(struct ck_buffer *out, const char *string)
{
    add_quoted(out, ck_text_of(string), false);
}

void ck_json_add_sizes(struct ck_buffer *out, const uint64_t *values, int count)
{
    ck_buffer_puts(out, "[");
    for (int i = 0; i < count; i++) {
        if (i)
            ck_buffer_puts(out, ",");
        ck_buffer_decimal(out, values[i]);
    }
    ck_buffer_puts(out, "]");
}

void ck_add_float(struct ck_buffer *out, double value)
{
    if (!isfinite(value)) {
        ck_buffer_puts(out, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return;
    }
    /* 15 digits always survive a normal double, so %g's dropped zeros give any shorter form. */
    char text[40];
    for (int digits = isnormal(value) ? 15 : 1; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    ck_buffer_puts(out, text);
    if (!strpbrk(text, ".e"))
        ck_buffer_puts(out, ".0");
}

void ck_json_add_float(struct ck_buffer *out, double value)
{
    if (!isfinite(value))
        ck_buffer_puts(out, "{\"$float\": \"");
    ck_add_float(out, value);
    if (!isfinite(value))
        ck_buffer_puts(out, "\"}");
}
