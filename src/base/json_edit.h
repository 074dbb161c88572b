/* Changes members of a JSON document in its text. Every other byte stays as it is, whereas parsing and
 * printing would round integers past 2^53 and lose Infinity. */
#pragma once

#include "base/text.h"

/* A change to every member of one name, at any depth. */
struct ck_json_change {
    const char *name;
    const char *value; /* The new value as JSON, or NULL to remove the member. */
    /* Only a value that matches one of these globs (see ck_matches_any) changes. NULL stands for any. */
    const char *old_values;
    bool is_needed; /* The member is added to the top object if it is not there. */
};

/* The most changes that one call can make. */
#define CK_MAX_JSON_CHANGES 8

/* Appends a document with the changes made. If the text is not valid JSON, then neither
 * is the result. */
void ck_json_edit(struct ck_buffer *out, struct ck_text text, const struct ck_json_change *changes,
                  size_t count);
