#include "options/options.h"

#include <math.h>
#include <stdlib.h>

#include "base/limits.h"
#include "base/number.h"

/* The largest file in safetensors/, unless shard_size says otherwise: 5 GB. */
#define DEFAULT_SHARD_SIZE UINT64_C(5000000000)

void ck_options_init(struct ck_options *options)
{
    *options = (struct ck_options){.shard_size = DEFAULT_SHARD_SIZE,
                                   .id = -1,
                                   .network = {.memory = 256 * CK_MIB, .connections = 64, .timeout = 20},
                                   .mount = {.uid = -1, .gid = -1, .umask = -1}};
}

void ck_options_free(struct ck_options *options)
{
    ck_arena_free(&options->arena);
}

const struct ck_option *ck_option_named(const char *name, unsigned scopes)
{
    for (size_t i = 0; i < ck_option_count; i++) {
        const struct ck_option *option = &ck_option_table[i];
        if (option->name && (option->scope & scopes) && strcmp(option->name, name) == 0)
            return option;
    }
    return NULL;
}

bool ck_option_repeats(const struct ck_option *option)
{
    return option->type == CK_OPTION_GLOB || option->type == CK_OPTION_RENAME ||
           option->type == CK_OPTION_SETTING || option->type == CK_OPTION_FILES ||
           option->type == CK_OPTION_LIST;
}

/* Parses "500000", "2GB" or "2GiB", as transformers spells sizes. */
static int parse_bytes(const char *text, uint64_t *bytes, struct ck_error *err)
{
    static const struct {
        const char *name;
        uint64_t size;
    } units[] = {
        {"", 1},         {"KB", 1000},    {"MB", 1000000}, {"GB", 1000000000},    {"TB", 1000000000000},
        {"KiB", CK_KIB}, {"MiB", CK_MIB}, {"GiB", CK_GIB}, {"TiB", 1024 * CK_GIB}};
    uint64_t count;
    const char *unit = ck_scan_decimal(text, &count); /* It is NULL if no number comes first. */
    for (size_t i = 0; unit && i < CK_COUNT(units); i++) {
        if (strcmp(unit, units[i].name) == 0) {
            *bytes = ck_multiply(count, units[i].size);
            return 0;
        }
    }
    return ck_fail(err, CK_USAGE, "expected a number of bytes, such as 500000, 2GB or 2GiB, not \"%s\"",
                   text);
}

/* Parses digits with no sign or space, up to `largest`. `expected` describes them for the error message. */
static int parse_integer(const char *text, int base, int64_t largest, const char *expected, int64_t *number,
                         struct ck_error *err)
{
    char *end;
    unsigned long long parsed = strtoull(text, &end, base);
    if (*text < '0' || *text > '9' || *end || parsed > (uint64_t)largest)
        return ck_fail(err, CK_USAGE, "expected %s, not \"%s\"", expected, text);
    *number = (int64_t)parsed;
    return 0;
}

static int parse_tolerance(const char *text, double *tolerance, struct ck_error *err)
{
    char *end;
    *tolerance = ck_parse_float(text, &end);
    if (end == text || *end || !isfinite(*tolerance) || *tolerance < 0)
        return ck_fail(err, CK_USAGE, "expected a number that is not negative, not \"%s\"", text);
    return 0;
}

/* Parses a value into the option's field. The field may keep `value`, which must be in the options' arena. */
static int set_field(struct ck_options *options, const struct ck_option *option, const char *value,
                     struct ck_error *err)
{
    void *field = (char *)options + option->field;
    switch (option->type) {
    case CK_OPTION_FLAG:
        *(bool *)field = true;
        break;
    case CK_OPTION_GLOB:
        return ck_selection_add_glob(&options->arena, field, value, err);
    case CK_OPTION_RENAME:
        return ck_selection_add_rename(&options->arena, field, value, err);
    case CK_OPTION_PREFIX:
    case CK_OPTION_FIELD:
    case CK_OPTION_FOLDER:
    case CK_OPTION_FILE:
        *(const char **)field = value;
        break;
    case CK_OPTION_FILES:
        return ck_array_add((ck_string_list *)field, value, &options->arena, err);
    case CK_OPTION_DTYPE:
        if (!ck_dtype_is_cast_target(ck_dtype_named(value)))
            return ck_fail(err, CK_USAGE, "expected bfloat16, float16 or float32, not \"%s\"", value);
        *(enum ck_dtype *)field = ck_dtype_named(value);
        break;
    case CK_OPTION_LAYOUT:
        if (strcmp(value, "hf") != 0)
            return ck_fail(err, CK_USAGE, "expected hf, not \"%s\"", value);
        *(bool *)field = true;
        break;
    case CK_OPTION_SETTING:
        if (*value == '=' || !strchr(value, '='))
            return ck_fail(err, CK_USAGE, "expected NAME=VALUE, not \"%s\"", value);
        return ck_array_add((ck_string_list *)field, value, &options->arena, err);
    case CK_OPTION_BYTES:
        return parse_bytes(value, field, err);
    case CK_OPTION_NUMBER:
        return parse_integer(value, 10, INT64_MAX, "a number", field, err);
    case CK_OPTION_MEMORY:
        if (parse_bytes(value, field, err) < 0)
            return -1;
        if (*(uint64_t *)field < CK_LEAST_FETCH_MEMORY || *(uint64_t *)field > CK_MAX_TENSOR_BYTES)
            return ck_fail(err, CK_USAGE, "expected at least 4MiB and at most 1024TiB, not \"%s\"", value);
        break;
    case CK_OPTION_CONNECTIONS:
        if (parse_integer(value, 10, CK_MAX_CONNECTIONS, "a number from 1 to 512", field, err) < 0)
            return -1;
        return *(int64_t *)field ? 0 : ck_fail(err, CK_USAGE, "expected a number from 1 to 512, not 0");
    case CK_OPTION_OWNER:
        /* To the kernel, UINT32_MAX means no owner. */
        return parse_integer(value, 10, UINT32_MAX - 1, "a numeric id", field, err);
    case CK_OPTION_UMASK:
        return parse_integer(value, 8, 0777, "an octal mask", field, err);
    case CK_OPTION_TOLERANCE:
        return parse_tolerance(value, field, err);
    case CK_OPTION_LIST:
    case CK_OPTION_IGNORED:
        break;
    }
    return 0;
}

int ck_option_set(struct ck_options *options, const struct ck_option *option, const char *value,
                  struct ck_error *err)
{
    if (option->value && !value)
        return ck_fail(err, CK_USAGE, "option %s needs a value", option->name);
    if (value && !option->value)
        return ck_fail(err, CK_USAGE, "option %s takes no value", option->name);
    const char *copy = ck_arena_printf(&options->arena, "%s", value ? value : "");
    if (!copy)
        return ck_no_memory(err);
    if (set_field(options, option, copy, err) < 0)
        return ck_wrap(err, "option %s", option->name);
    return 0;
}

const char **ck_derive_input(const struct ck_derive_options *derive, size_t index)
{
    if (index < derive->averaged.count)
        return &derive->averaged.items[index];
    const char *const *others[] = {&derive->rules, &derive->lora};
    size_t at = derive->averaged.count;
    for (size_t i = 0; i < CK_COUNT(others); i++)
        if (*others[i] && at++ == index)
            return (const char **)others[i];
    return NULL;
}
