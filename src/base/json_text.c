#include "base/json_text.h"

static bool is_punctuation(char c)
{
    return c == '{' || c == '}' || c == '[' || c == ']' || c == ':' || c == ',';
}

struct ck_text ck_json_take_token(struct ck_text *rest)
{
    const char *start = rest->data, *limit = rest->data + rest->size;
    while (start < limit && ck_json_is_space(*start))
        start++;
    const char *end = start < limit ? start + 1 : start;
    if (start < limit && *start == '"') {
        while (end + 1 < limit && *end != '"')
            end += *end == '\\' ? 2 : 1;
        if (end < limit)
            end++;
    } else if (start < limit && !is_punctuation(*start)) {
        while (end < limit && !is_punctuation(*end) && !ck_json_is_space(*end))
            end++;
    }
    *rest = (struct ck_text){end, (size_t)(limit - end)};
    return (struct ck_text){start, (size_t)(end - start)};
}

char ck_json_opener(struct ck_text value)
{
    struct ck_text token = ck_json_take_token(&value);
    if (!token.size)
        return '\0';
    return token.data[0];
}

static bool opens(struct ck_text token)
{
    return ck_text_is(token, "{") || ck_text_is(token, "[");
}

static bool closes(struct ck_text token)
{
    return ck_text_is(token, "}") || ck_text_is(token, "]");
}

struct ck_text ck_json_take_value(struct ck_text *rest)
{
    struct ck_text first = ck_json_take_token(rest);
    if (closes(first))
        return (struct ck_text){first.data, 0};
    for (size_t depth = opens(first) ? 1 : 0; depth > 0 && rest->size;) {
        struct ck_text token = ck_json_take_token(rest);
        if (opens(token))
            depth++;
        else if (closes(token))
            depth--;
    }
    return (struct ck_text){first.data, (size_t)(rest->data - first.data)};
}

bool ck_json_take_item(struct ck_text *rest, struct ck_json_item *item)
{
    /* The opening bracket or a comma comes before each item. */
    if (closes(ck_json_take_token(rest)))
        return false;
    *item = (struct ck_json_item){.name = ck_text_of(""), .value = ck_json_take_value(rest)};
    if (item->value.size && ck_json_opener(*rest) == ':') {
        ck_json_take_token(rest);
        item->name = item->value;
        item->value = ck_json_take_value(rest);
    }
    return item->value.size > 0;
}

bool ck_json_same_text(struct ck_text a, struct ck_text b)
{
    while (a.size || b.size)
        if (!ck_text_equal(ck_json_take_token(&a), ck_json_take_token(&b)))
            return false;
    return true;
}

void ck_json_add_line(struct ck_buffer *out, struct ck_text value)
{
    while (value.size) {
        struct ck_text token = ck_json_take_token(&value);
        ck_buffer_add(out, token.data, token.size);
        if (ck_text_is(token, ",") || ck_text_is(token, ":"))
            ck_buffer_puts(out, " ");
    }
}
