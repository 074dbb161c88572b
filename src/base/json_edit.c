#include "base/json_edit.h"

#include <assert.h>
#include <stdio.h>

#include "base/json_text.h"

struct editor {
    struct ck_buffer *out;
    const char *copied; /* The text before this has been dealt with. */
    const struct ck_json_change *changes;
    size_t count;
    bool is_at_top[CK_MAX_JSON_CHANGES]; /* The top object has the change's member. */
};

static void copy_up_to(struct editor *editor, const char *end)
{
    ck_buffer_add(editor->out, editor->copied, (size_t)(end - editor->copied));
    editor->copied = end;
}

/* Takes white space off the end of the output, and returns the character that it then ends in. */
static char trim_output(struct ck_buffer *out)
{
    while (out->size && ck_json_is_space(out->data[out->size - 1]))
        ck_buffer_truncate(out, out->size - 1);
    if (!out->size)
        return '\0';
    return out->data[out->size - 1];
}

/* Leaves out the member from `start` to `rest`, with the comma after it or else the one before it. */
static void remove_member(struct editor *editor, const char *start, struct ck_text rest)
{
    copy_up_to(editor, start);
    editor->copied = rest.data;
    if (ck_text_is(ck_json_take_token(&rest), ","))
        editor->copied = ck_json_take_token(&rest).data;
    else if (trim_output(editor->out) == ',')
        ck_buffer_truncate(editor->out, editor->out->size - 1);
}

/* Whether the value that starts `rest` is one that a change is for. */
static bool has_old_value(const struct ck_json_change *change, struct ck_text rest)
{
    char text[64];
    if (!change->old_values)
        return true;
    struct ck_text token = ck_json_take_token(&rest);
    if (ck_text_is(token, "{") || ck_text_is(token, "["))
        return false;
    snprintf(text, sizeof text, "%.*s", (int)token.size, token.data);
    return ck_matches_any(text, change->old_values);
}

/* Deals with a member whose name, with its quotes, has just been taken. If it changes, its value is taken
 * too. */
static void edit_member(struct editor *editor, struct ck_text quoted, struct ck_text *rest, bool is_top)
{
    struct ck_text name = {quoted.data + 1, quoted.size - 2};
    ck_json_take_token(rest); /* This is the colon. */
    for (size_t i = 0; i < editor->count; i++) {
        const struct ck_json_change *change = &editor->changes[i];
        if (!ck_text_is(name, change->name))
            continue;
        editor->is_at_top[i] |= is_top;
        if (!has_old_value(change, *rest))
            continue;
        struct ck_text value = ck_json_take_value(rest);
        if (change->value) {
            copy_up_to(editor, value.data);
            ck_buffer_puts(editor->out, change->value);
            editor->copied = rest->data;
        } else {
            remove_member(editor, quoted.data, *rest);
        }
        return;
    }
}

/* Adds the members that are needed and were not seen, before the brace that closes the top object. */
static void add_members(struct editor *editor, const char *brace)
{
    for (size_t i = 0; i < editor->count; i++) {
        const struct ck_json_change *change = &editor->changes[i];
        if (!change->is_needed || editor->is_at_top[i])
            continue;
        copy_up_to(editor, brace);
        const char *comma = trim_output(editor->out) == '{' ? "" : ",";
        ck_buffer_printf(editor->out, "%s\n  \"%s\": %s\n", comma, change->name, change->value);
    }
}

void ck_json_edit(struct ck_buffer *out, struct ck_text text, const struct ck_json_change *changes,
                  size_t count)
{
    assert(count <= CK_MAX_JSON_CHANGES);
    struct editor editor = {.out = out, .copied = text.data, .changes = changes, .count = count};
    ptrdiff_t depth = 0;
    for (struct ck_text rest = text; rest.size;) {
        struct ck_text token = ck_json_take_token(&rest);
        if (ck_text_is(token, "{"))
            depth++;
        else if (ck_text_is(token, "}") && --depth == 0)
            add_members(&editor, token.data);
        else if (token.size >= 2 && token.data[0] == '"' && ck_json_opener(rest) == ':')
            edit_member(&editor, token, &rest, depth == 1);
    }
    copy_up_to(&editor, text.data + text.size);
}
