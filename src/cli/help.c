#include "cli/help.h"

#include "cli/spellings.h"

#define HELP_WIDTH 80
/* The columns at which the description of an option, and that of a verb, start. */
#define OPTION_COLUMN 26
#define VERB_COLUMN 38

/* Ends the line that begins at byte `start` with what `words` holds, which is wrapped to lie right of a
 * column. It frees `words`. */
static void end_line(struct ck_buffer *text, size_t start, size_t column, struct ck_buffer *words)
{
    size_t width = text->size - start;
    if (width > 0 && width >= column) {
        ck_buffer_puts(text, "\n");
        width = 0;
    }
    ck_add_spaces(text, column - width);
    ck_add_wrapped(text, ck_text_in(words),
                   (struct ck_margins){.start = column, .indent = column, .width = HELP_WIDTH});
    ck_buffer_puts(text, "\n");
    text->failed |= words->failed;
    ck_buffer_free(words);
}

/* Appends prose, filled to the width. A newline counts as a space, and an empty line ends a paragraph. */
static void add_prose(struct ck_buffer *text, const char *prose)
{
    struct ck_buffer words = {0};
    for (struct ck_text rest = ck_text_of(prose); rest.size;) {
        struct ck_text line = ck_text_take(&rest, '\n');
        ck_buffer_puts(&words, words.size && line.size ? " " : "");
        ck_buffer_add(&words, line.data, line.size);
        if (!line.size || !rest.size)
            end_line(text, text->size, 0, &words);
        if (!line.size)
            ck_buffer_puts(text, "\n");
    }
}

/* Appends an option's line of help, such as "  -h, --help    print help". */
static void add_option(struct ck_buffer *text, const struct ck_option *option)
{
    size_t start = text->size;
    ck_buffer_puts(text, "  ");
    if (option->letter)
        ck_buffer_printf(text, "-%c", option->letter);
    if (option->letter && option->name)
        ck_buffer_puts(text, ", ");
    if (option->name)
        ck_buffer_printf(text, "--%s", option->name);
    if (option->value)
        ck_buffer_printf(text, " %s", option->value);
    struct ck_buffer words = {0};
    ck_buffer_printf(&words, "%s%s", option->help,
                     option->name && ck_option_repeats(option) ? "; may be repeated" : "");
    end_line(text, start, OPTION_COLUMN, &words);
}

static void add_verb(struct ck_buffer *text, const struct ck_verb *verb)
{
    size_t start = text->size;
    ck_buffer_printf(text, "  %-8s%s", verb->name, verb->usage);
    struct ck_buffer words = {0};
    ck_buffer_puts(&words, verb->summary);
    end_line(text, start, VERB_COLUMN, &words);
}

static void add_options(struct ck_buffer *text, unsigned scopes)
{
    for (size_t i = 0; i < ck_option_count; i++)
        if (ck_option_table[i].help && (ck_option_table[i].scope & scopes))
            add_option(text, &ck_option_table[i]);
}

/* Appends the options of one scope, under a heading that names the verbs that take them. */
static void add_scope(struct ck_buffer *text, const struct ck_verb *const *verbs, unsigned scope)
{
    const char *before = "\nFor ";
    for (; *verbs; verbs++) {
        if ((*verbs)->scopes & scope) {
            ck_buffer_printf(text, "%s%s", before, (*verbs)->name);
            before = ", ";
        }
    }
    ck_buffer_puts(text, ":\n");
    add_options(text, scope);
}

void ck_add_overview(struct ck_buffer *text, const struct ck_verb *const *verbs)
{
    ck_buffer_puts(text, "Usage: ckptfs [VERB] ARGUMENT... [OPTION...]\n");
    add_prose(text,
              "Reads a NeMo, Megatron, PyTorch, Lightning, DeepSpeed, Orbax, Hugging Face, Paddle, GGUF or "
              "NumPy checkpoint as plain files.\n\n");
    unsigned scopes = 0;
    for (const struct ck_verb *const *verb = verbs; *verb; verb++) {
        add_verb(text, *verb);
        scopes |= (*verb)->scopes;
    }
    for (unsigned scope = 1; scope <= scopes; scope <<= 1)
        if (scopes & scope)
            add_scope(text, verbs, scope);
    ck_buffer_puts(text, "\nFor every verb:\n");
    add_options(text, CK_FOR_ALL);
    ck_buffer_puts(text, "\n");
    add_prose(text,
              "Only mount and unmount need FUSE. 'ckptfs help VERB' says more. The exit status is 0, 1 for a "
              "finding of stats, diff, verify or history, or 2 for trouble.\n");
}

void ck_add_help(struct ck_buffer *text, const struct ck_verb *verb)
{
    ck_buffer_printf(text, "Usage: ckptfs %s %s\n", verb->name, verb->usage);
    add_prose(text, verb->help);
    ck_buffer_puts(text, "\nOptions:\n");
    add_options(text, (verb->scopes & ~(unsigned)CK_FOR_SOURCE) | CK_FOR_ALL);
    if (verb->scopes & CK_FOR_SOURCE) {
        ck_buffer_puts(text, "\nOptions for the checkpoint:\n");
        add_options(text, CK_FOR_SOURCE);
    }
}

/* Returns the third field of a line of completions, which tells the shell what to offer as the value. */
static const char *kind_of_value(const struct ck_option *option, enum ck_sides sides)
{
    switch (option->type) {
    case CK_OPTION_GLOB:
    case CK_OPTION_PREFIX:
        return sides == CK_SIDE_B ? "keys-2" : "keys-1";
    case CK_OPTION_FOLDER:
        return "folder";
    case CK_OPTION_FIELD:
        return "field";
    case CK_OPTION_DTYPE:
        return "dtype";
    case CK_OPTION_FILES:
    case CK_OPTION_FILE:
        return "file";
    case CK_OPTION_LAYOUT:
        return "layout";
    case CK_OPTION_LIST:
        return "items";
    default:
        return option->value ? "text" : "none";
    }
}

/* Appends the last three fields of a line of completions. */
static void end_completion(struct ck_buffer *text, const struct ck_option *option, enum ck_sides sides)
{
    ck_buffer_printf(text, "\t%s\t%s\t%s\n", kind_of_value(option, sides),
                     ck_option_repeats(option) ? "many" : "once", option->help);
}

/* Appends the completions for a verb's short options and, for mount, for the items that may follow -o. */
static void add_letters_and_items(struct ck_buffer *text, const struct ck_verb *verb)
{
    for (size_t i = 0; i < ck_option_count; i++) {
        const struct ck_option *option = &ck_option_table[i];
        if (!option->help || !ck_verb_takes(verb, option))
            continue;
        if (option->letter) {
            ck_buffer_printf(text, "flag\t-%c", option->letter);
            end_completion(text, option, CK_BOTH_SIDES);
        } else if ((verb->scopes & CK_FOR_MOUNT) && option->scope != CK_FOR_ALL) {
            ck_buffer_printf(text, "item\t%s", option->name);
            end_completion(text, option, CK_BOTH_SIDES);
        }
    }
}

static void add_verb_completion(struct ck_buffer *text, const char *word, const struct ck_verb *verb)
{
    ck_buffer_printf(text, "verb\t%s\tnone\tonce\t%s\n", word, verb->summary);
}

int ck_add_completions(struct ck_buffer *text, const struct ck_verb *const *verbs, const struct ck_verb *verb,
                       struct ck_error *err)
{
    for (; *verbs; verbs++) {
        add_verb_completion(text, (*verbs)->name, *verbs);
        if ((*verbs)->alias)
            add_verb_completion(text, (*verbs)->alias, *verbs);
    }
    add_letters_and_items(text, verb);
    for (size_t i = 0; i < verb->sort_field_count; i++)
        ck_buffer_printf(text, "field\t%s\tnone\tonce\tsort by it\n", verb->sort_fields[i]);

    struct ck_arena arena = {0};
    ck_spellings spellings = {0};
    int rc = ck_list_spellings(&spellings, &arena, verb, err);
    for (size_t i = 0; i < spellings.count; i++) {
        const struct ck_spelling *spelling = &spellings.items[i];
        if (spelling->is_alias)
            continue;
        ck_buffer_printf(text, "flag\t--%s", spelling->name);
        end_completion(text, spelling->option, spelling->sides);
    }
    ck_arena_free(&arena);
    return rc;
}
