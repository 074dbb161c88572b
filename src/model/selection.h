/* Which keys are shown, and under what names. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

/* Zero-initialise one to select everything. */
struct ck_selection {
    struct ck_glob *includes, *excludes;
    const char *prefix;
    struct ck_rename *renames;
};

/* These keep their argument, not a copy. */
int ck_selection_add_glob(struct ck_arena *arena, struct ck_glob **list, const char *pattern,
                          struct ck_error *err);
int ck_selection_add_rename(struct ck_arena *arena, struct ck_selection *selection, const char *command,
                            struct ck_error *err);

bool ck_selection_is_everything(const struct ck_selection *selection);
/* Keys end in a NUL. Both return 1, 0 or -1. */
int ck_selection_excludes(const struct ck_selection *selection, struct ck_text key, struct ck_error *err);
/* If the key is selected, `out` is set to its new name. */
int ck_selection_apply(const struct ck_selection *selection, struct ck_text key, struct ck_buffer *out,
                       struct ck_error *err);

/* Whether an fnmatch pattern matches a key that ends in a NUL, as JSON shows that key: 1, 0 or -1. */
int ck_key_matches(struct ck_text key, const char *pattern, struct ck_error *err);
