/* Walks JSON as text, so that numbers keep every digit. It checks nothing: given text that is no JSON, it
 * stays within the text, but its results mean nothing. */
#pragma once

#include "base/text.h"

/* Every control character counts as white space, as it does for cJSON. */
static inline bool ck_json_is_space(char c)
{
    return (unsigned char)c <= ' ';
}

/* Takes the next token from *rest: a string with its quotes, a number, a word or one of "{}[]:,". It is empty
 * at the end. */
struct ck_text ck_json_take_token(struct ck_text *rest);

/* Takes a whole value from *rest. It is empty if a closing bracket or the end comes first. */
struct ck_text ck_json_take_value(struct ck_text *rest);

/* Returns the first character of a value, or NUL if the text is empty. */
char ck_json_opener(struct ck_text value);

/* A member of an object, or an element of an array. */
struct ck_json_item {
    struct ck_text name; /* It has its quotes and escapes, and is empty for an element. */
    struct ck_text value;
};

/* Takes the next item from *rest, which starts as a whole object or array. Returns false after the last. */
bool ck_json_take_item(struct ck_text *rest, struct ck_json_item *item);

/* Returns whether two values have the same tokens. */
bool ck_json_same_text(struct ck_text a, struct ck_text b);

/* Appends a value on one line, with a space after each comma and colon. */
void ck_json_add_line(struct ck_buffer *out, struct ck_text value);
