/* The text of --help. */
#pragma once

#include "cli/verb.h"

/* `verbs` ends in NULL. */
void ck_add_overview(struct ck_buffer *text, const struct ck_verb *const *verbs);
void ck_add_help(struct ck_buffer *text, const struct ck_verb *verb);

extern const struct ck_verb ck_verb_mount, ck_verb_unmount;
