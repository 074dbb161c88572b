/* Looks for NaNs in the weights that a save holds and does not show, such as verl's critic/. They are not in
 * the map, but there is no all-clear without them. */
#pragma once

#include "model/checkpoint.h"
#include "model/selection.h"

/* Each is a sentence about the first of its kind, or NULL. */
struct ck_unshown_verdict {
    const char *bad;        /* A weight has a NaN or an infinity. */
    const char *unexamined; /* A file or a weight could not be examined. */
};

/* Reads the weights among a save's `beside`, as far as cli/tour.h takes them. The verdict's sentences live in
 * `arena`. Returns 0 whatever it finds, or -1 after a transient error. */
int ck_examine_unshown(const struct ck_checkpoint *save, const struct ck_selection *selection,
                       struct ck_arena *arena, struct ck_unshown_verdict *verdict, struct ck_error *err);
