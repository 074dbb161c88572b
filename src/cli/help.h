/* The text of --help and of --completions, which both come from the table of options. */
#pragma once

#include "cli/verb.h"

/* Appends the text of `ckptfs --help`: every verb and every option. `verbs` ends in NULL. */
void ck_add_overview(struct ck_buffer *text, const struct ck_verb *const *verbs);
/* Appends the text of `ckptfs VERB --help`. */
void ck_add_help(struct ck_buffer *text, const struct ck_verb *verb);
/* Appends a line for each of `verbs`, which ends in NULL, for each way to write an option of `verb`, and for
 * each field that it sorts by. Returns 0 or -1. The scripts in completion/ read these lines. Each has five
 * columns, with tabs between:
 *
 *   its kind       verb, flag, field, or item for one that is written in the list after -o
 *   the word       such as "ls", "--b-prefix", "-f", "norm" or "uid"
 *   its value      none, text, file, folder, field, dtype, layout, items, or keys-N for source N's keys
 *   once or many   whether it may be repeated
 *   what it does */
int ck_add_completions(struct ck_buffer *text, const struct ck_verb *const *verbs, const struct ck_verb *verb,
                       struct ck_error *err);
