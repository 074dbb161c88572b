/* The verbs of the command line, and the request that each is run with. */
#pragma once

#include "cli/output/output.h"
#include "cli/status.h"
#include "model/checkpoint.h"
#include "options/options.h"
#include "run/saves.h"

/* A parsed command line, with its sources opened. Only diff uses the second of each pair, and the first
 * `options` holds all those that are not about a source. */
struct ck_request {
    struct ck_runtime *runtime;
    const char *source[2];
    struct ck_options options[2];
    struct ck_checkpoint *checkpoint[2];
    struct ck_run *run; /* The first source, if that is a run. */
    char **words;       /* The operands after the sources. */
    size_t word_count;
    struct ck_output out;
};

/* One verb. To add one, define it in a file of its own, declare it below, and list it in main.c. */
struct ck_verb {
    const char *name;
    const char *alias;   /* Another name that it answers to, or NULL. */
    const char *usage;   /* What follows the name in a line of usage, such as "SOURCE DIR". */
    const char *summary; /* Its phrase in the list of verbs. */
    const char *help;    /* What its --help says of it, in paragraphs with empty lines between. */
    unsigned scopes;     /* The options that it takes, as bits of enum ck_option_scope besides CK_FOR_ALL. */
    size_t source_count; /* How many operands are checkpoints, which are opened before `run`: 0, 1 or 2. */
    size_t fewest_words; /* How many operands must follow the sources. */
    size_t most_words;   /* How many operands may follow the sources. */
    const char *const *sort_fields; /* What its --sort takes. */
    size_t sort_field_count;
    /* Its SOURCE is always a run, as it is for others with --run. Then `request->run` is set, and no
     * checkpoint is opened. */
    bool takes_run;
    bool ignores_saved_index; /* It decodes a gzip afresh, which checks its CRC. */
    /* Optional: whether this request wants nothing but files/, so that damaged weights need not stop it. */
    bool (*needs_only_files)(const struct ck_request *request);
    /* Returns an exit status, or -1 with `err` set. The caller ends the output and flushes it. */
    int (*run)(struct ck_request *request, struct ck_error *err);
};

/* Returns whether the option may be given to the verb. */
static inline bool ck_verb_takes(const struct ck_verb *verb, const struct ck_option *option)
{
    return option->scope & (verb->scopes | CK_FOR_ALL);
}

/* The verbs. mount and unmount are defined in cli/mount/, and the others in cli/verbs/. */
extern const struct ck_verb ck_verb_mount, ck_verb_unmount, ck_verb_info, ck_verb_ls, ck_verb_show,
    ck_verb_cat, ck_verb_export, ck_verb_stats, ck_verb_diff, ck_verb_verify, ck_verb_history;
