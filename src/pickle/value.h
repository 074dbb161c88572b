/* The inert graph that a pickle describes. Values are shared and may form cycles.
 * Every accessor takes NULL, and a value of the wrong kind, and answers that it is absent. */
#pragma once

#include "base/map.h"
#include "io/source.h"

enum ck_value_kind {
    CK_NONE,
    CK_BOOLEAN,
    CK_INTEGER,
    CK_BIG_INTEGER, /* `string` holds its decimal digits */
    CK_REAL,
    CK_STRING,
    CK_BYTES,
    CK_OLD_STRING, /* Python 2's str, which is text and bytes alike */
    CK_LATIN1,     /* bytes, held as the text that protocol 2 makes of them */
    CK_GLOBAL,
    CK_TUPLE,
    CK_LIST,
    CK_SET,
    CK_DICT,       /* `items` alternate keys and values */
    CK_CALL,       /* an instance, or the result of any other call */
    CK_PERSISTENT, /* items[0] is the persistent id */
};

/* A long one is not loaded: it stays a range of the pickle. */
struct ck_string {
    uint64_t offset, size;
    char data[]; /* with a NUL after it, if the value is `loaded` */
};

struct ck_global {
    const char *module, *name;
    unsigned meaning; /* to pickle/builtins.c */
};

struct ck_call {
    struct ck_value *callable, *args, *state;
    struct ck_value *dict, *list; /* what was set on it and appended to it, or NULL */
    struct ck_value *keywords;    /* of NEWOBJ_EX, or NULL */
};

struct ck_value {
    uint8_t kind;
    bool loaded;
    bool spacious; /* `items` has room up to the next power of two */
    uint8_t marks; /* for those who walk the graph */
    uint32_t count;
    union {
        int64_t integer;
        double real;
        const struct ck_string *string;
        const struct ck_global *global;
        struct ck_value **items;
        struct ck_call *call;
    };
};

static inline bool ck_is(const struct ck_value *value, enum ck_value_kind kind)
{
    return value && value->kind == kind;
}

static inline bool ck_is_absent(const struct ck_value *value)
{
    return !value || value->kind == CK_NONE;
}

static inline bool ck_is_sequence(const struct ck_value *value)
{
    return ck_is(value, CK_TUPLE) || ck_is(value, CK_LIST);
}

static inline bool ck_is_bytes(const struct ck_value *value)
{
    return ck_is(value, CK_BYTES) || ck_is(value, CK_OLD_STRING) || ck_is(value, CK_LATIN1);
}

/* Of a tuple or list. */
static inline size_t ck_length(const struct ck_value *value)
{
    return value && (value->kind == CK_TUPLE || value->kind == CK_LIST) ? value->count : 0;
}

static inline struct ck_value *ck_item(const struct ck_value *value, size_t index)
{
    return value && index < ck_length(value) ? value->items[index] : NULL;
}

static inline struct ck_value *ck_argument(const struct ck_value *value, size_t index)
{
    return ck_is(value, CK_CALL) ? ck_item(value->call->args, index) : NULL;
}

static inline struct ck_value *ck_state(const struct ck_value *value)
{
    return ck_is(value, CK_CALL) ? value->call->state : NULL;
}

/* A loaded string's text, which ends in a NUL. Absent is NULL data. */
static inline struct ck_text ck_text_value(const struct ck_value *value)
{
    if (!(ck_is(value, CK_STRING) || ck_is(value, CK_OLD_STRING)) || !value->loaded)
        return (struct ck_text){NULL, 0};
    return (struct ck_text){value->string->data, value->string->size};
}

/* Steps through a loaded string of any kind. */
static inline uint8_t ck_next_byte(const struct ck_value *value, size_t *at)
{
    const uint8_t *data = (const uint8_t *)value->string->data;
    uint8_t byte = data[(*at)++];
    bool wide = value->kind == CK_LATIN1 && byte >= 0x80 && *at < value->string->size;
    return (uint8_t)(wide ? byte << 6 | (data[(*at)++] & 0x3F) : byte);
}

bool ck_is_text(const struct ck_value *value, const char *text);
/* A non-negative integer. */
bool ck_size_value(const struct ck_value *value, uint64_t *size);
/* The length of a sequence of at most `capacity` such integers, or -1. */
int ck_sizes_value(const struct ck_value *value, uint64_t *sizes, int capacity);

/* A global's name if its module is `package` or lies inside it; any module will do for NULL. */
const char *ck_global_name(const struct ck_value *value, const char *package);
/* Whether the value is a call of such a global. */
bool ck_is_call(const struct ck_value *value, const char *package, const char *name);

/* A dict, or the items of an instance of a dict subclass. */
struct ck_value *ck_as_dict(struct ck_value *value);
/* The value under a string key. Linear. */
struct ck_value *ck_lookup(const struct ck_value *dict, const char *key);
/* The same in a dict of a few fields. In a large one, which a pickle could share widely, nothing is found. */
struct ck_value *ck_lookup_field(const struct ck_value *dict, const char *name);
/* A map of the same, for many lookups. */
const struct ck_map *ck_dict_index(struct ck_arena *arena, const struct ck_value *dict, struct ck_error *err);
/* The dicts in a state: itself, or its first two items (attributes and slots). `index` is 0 or 1. */
struct ck_value *ck_state_dict(struct ck_value *state, size_t index);
/* An instance's attribute, found as ck_lookup_field does. */
struct ck_value *ck_attribute(const struct ck_value *value, const char *name);

/* The bytes of a value of any string kind, as a source. `size` is what they must number, or UINT64_MAX to
 * find out, which for CK_LATIN1 reads them. */
struct ck_source *ck_bytes_source(struct ck_arena *arena, struct ck_source *pickle,
                                  const struct ck_value *value, uint64_t size, struct ck_error *err);

/* Appends Python's str(), as far as that can be known without running anything. */
int ck_add_str(struct ck_buffer *out, const struct ck_value *value, struct ck_error *err);
/* The same for NumPy's scalars, paths and devices. False, with nothing appended, for anything else. */
bool ck_add_known_str(struct ck_buffer *out, const struct ck_value *value);
