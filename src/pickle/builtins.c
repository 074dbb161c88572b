/* Calls that only spell plain data, such as OrderedDict(), become that data. Nothing is run. */
#include "pickle/build.h"

enum meaning { UNKNOWN, MAPPING, DEFAULT_DICT, SET, BYTES, ENCODE, SEQUENCE, RECONSTRUCTOR };

static const struct {
    const char *module, *name;
    enum meaning meaning;
} known_globals[] = {
    {"builtins", "dict", MAPPING},
    {"builtins", "set", SET},
    {"builtins", "frozenset", SET},
    {"builtins", "bytes", BYTES},
    {"builtins", "bytearray", BYTES},
    {"collections", "OrderedDict", MAPPING},
    {"collections", "Counter", MAPPING},
    {"collections", "defaultdict", DEFAULT_DICT},
    {"_codecs", "encode", ENCODE},
    {"copyreg", "_reconstructor", RECONSTRUCTOR},
    {"torch", "Size", SEQUENCE},
    {"torch.jit._pickle", "build_boollist", SEQUENCE},
    {"torch.jit._pickle", "build_doublelist", SEQUENCE},
    {"torch.jit._pickle", "build_intlist", SEQUENCE},
    {"torch.jit._pickle", "build_tensorlist", SEQUENCE},
    {"torch.jit._pickle", "restore_type_tag", SEQUENCE},
};

struct ck_value *ck_global_new(struct ck_arena *arena, struct ck_text module, struct ck_text name)
{
    /* Protocols before 3 use Python 2's names. */
    if (ck_text_is(module, "__builtin__"))
        module = ck_text_of("builtins");
    else if (ck_text_is(module, "copy_reg"))
        module = ck_text_of("copyreg");

    struct ck_value *value = ck_value_new(arena, CK_GLOBAL, sizeof(struct ck_global));
    if (!value)
        return NULL;
    struct ck_global *global = (struct ck_global *)(value + 1);
    *global = (struct ck_global){ck_arena_string(arena, module.data, module.size),
                                 ck_arena_string(arena, name.data, name.size), UNKNOWN};
    for (size_t i = 0; i < CK_COUNT(known_globals); i++)
        if (ck_text_is(name, known_globals[i].name) && ck_text_is(module, known_globals[i].module))
            global->meaning = known_globals[i].meaning;
    value->global = global;
    return global->module && global->name ? value : NULL;
}

static struct ck_value *inert_call(struct ck_arena *arena, struct ck_value *callable, struct ck_value *args)
{
    struct ck_value *value = ck_value_new(arena, CK_CALL, sizeof(struct ck_call));
    if (value) {
        value->call = (struct ck_call *)(value + 1);
        *value->call = (struct ck_call){.callable = callable, .args = args};
    }
    return value;
}

/* Python 2 gives an OrderedDict its items so. */
static struct ck_value *dict_of_pairs(struct ck_arena *arena, struct ck_value *callable,
                                      struct ck_value *args)
{
    const struct ck_value *pairs = ck_item(args, 0);
    struct ck_value *dict = ck_container_new(arena, CK_DICT, NULL, 0);
    for (size_t i = 0; dict && i < ck_length(pairs); i++) {
        if (ck_length(pairs->items[i]) != 2)
            return inert_call(arena, callable, args);
        if (!ck_container_extend(arena, dict, pairs->items[i]->items, 2))
            return NULL;
    }
    return dict;
}

static struct ck_value *latin1_bytes(struct ck_arena *arena, const struct ck_value *text)
{
    struct ck_value *bytes = ck_arena_copy(arena, text, sizeof *text);
    if (bytes)
        bytes->kind = CK_LATIN1;
    return bytes;
}

/* How protocols 0 and 1 make an instance: _reconstructor(class, base, the base's value). */
static struct ck_value *reconstruct(struct ck_arena *arena, const struct ck_value *args)
{
    struct ck_value *no_args = ck_container_new(arena, CK_TUPLE, NULL, 0), *content = args->items[2];
    struct ck_value *instance = no_args ? inert_call(arena, args->items[0], no_args) : NULL;
    if (instance && ck_is(content, CK_DICT))
        instance->call->dict = content;
    if (instance && ck_is(content, CK_LIST))
        instance->call->list = content;
    if (instance && ck_is(content, CK_TUPLE))
        instance->call->args = content;
    return instance;
}

struct ck_value *ck_call_new(struct ck_arena *arena, struct ck_value *callable, struct ck_value *args)
{
    enum meaning meaning = ck_is(callable, CK_GLOBAL) ? (enum meaning)callable->global->meaning : UNKNOWN;
    struct ck_value *first = ck_item(args, 0);
    if (meaning == UNKNOWN)
        return inert_call(arena, callable, args);
    if (meaning == SEQUENCE && (ck_is_sequence(first) || ck_is(first, CK_DICT)))
        return first;
    if (meaning == MAPPING && ck_is(first, CK_DICT))
        return ck_container_new(arena, CK_DICT, first->items, first->count);
    if (meaning == DEFAULT_DICT || (meaning == MAPPING && !first))
        return ck_container_new(arena, CK_DICT, NULL, 0);
    if (meaning == MAPPING && ck_is_sequence(first))
        return dict_of_pairs(arena, callable, args);
    if (meaning == SET && (!first || ck_is_sequence(first)))
        return ck_container_new(arena, CK_SET, first ? first->items : NULL, ck_length(first));
    if (meaning == BYTES && (!first || ck_is_bytes(first)))
        return first ? first : ck_string_new(arena, CK_BYTES, "", 0, 0);
    if ((meaning == ENCODE || meaning == BYTES) && ck_is(first, CK_STRING) &&
        (ck_is_text(ck_item(args, 1), "latin1") || ck_is_text(ck_item(args, 1), "latin-1")))
        return latin1_bytes(arena, first);
    if (meaning == RECONSTRUCTOR && args->count == 3)
        return reconstruct(arena, args);
    return inert_call(arena, callable, args);
}
