/* JSON in and out. cJSON parses; output is appended piece by piece, since it can be far larger than a tree
 * of it should be, and holds NULs and 64-bit integers, which cJSON cannot. */
#pragma once

#include <cJSON.h>

#include "base/arena.h"
#include "base/text.h"

/* Parses a whole document, changing its bytes. The tree lives as long as the arena. */
const cJSON *ck_json_parse(struct ck_arena *arena, char *data, size_t size, struct ck_error *err);

typedef int ck_json_visitor(void *context, const cJSON *member, struct ck_error *err);

/* The same for an object, one member at a time, each of which lives only during its visit. A tree takes ten
 * times the memory of its text. */
int ck_json_parse_members(char *data, size_t size, ck_json_visitor *visit, void *context,
                          struct ck_error *err);

/* A member by its exact name, or NULL. Linear: walk a large object instead. */
const cJSON *ck_json_get(const cJSON *object, const char *name);
/* A member's name, with any NUL that it held. `data` is NULL if memory runs out. */
struct ck_text ck_json_name(struct ck_arena *arena, const cJSON *member);
/* Whether the item is a non-negative integer that a double holds exactly. */
bool ck_json_size(const cJSON *item, uint64_t *value);
/* The length of an array of at most `capacity` such integers, or -1. */
int ck_json_sizes(const cJSON *array, uint64_t *values, int capacity);

/* A quoted string. Bytes that are not UTF-8 become %XX; no control character is left raw. */
void ck_json_add_text(struct ck_buffer *out, struct ck_text text);
/* The same, with NUL as %00 too. */
void ck_json_add_key(struct ck_buffer *out, struct ck_text key);
void ck_json_add_string(struct ck_buffer *out, const char *string);
/* "[32000,4096]" */
void ck_json_add_sizes(struct ck_buffer *out, const uint64_t *values, int count);
/* As Python's repr: the fewest digits that read back, and "3.0" rather than "3". "nan", "inf" and "-inf" are
 * bare words here. */
void ck_add_float(struct ck_buffer *out, double value);
/* The same, with those three as {"$float": "nan"} and so on. */
void ck_json_add_float(struct ck_buffer *out, double value);
