/* Opens in turn the files and folders that lie beside the weights that are shown, such as an optimizer's file
 * or a second model's folder. */
#pragma once

#include "model/checkpoint.h"
#include "model/selection.h"

/* Zero `opened_count` and set the rest. */
struct ck_tour {
    /* A path that it excludes is passed over, and so are all if it asks for certain keys. */
    const struct ck_selection *selection;
    bool skips_training_state; /* What is named as training state is passed over too. */
    /* Gets a member and the checkpoint that it was opened as, which lives only during the call. If it could
     * not be opened, that is NULL and `err` says why. Returns 0, or -1 to stop. */
    int (*visit)(void *context, const struct ck_member *member, struct ck_checkpoint *opened,
                 struct ck_error *err);
    void *context;
    uint64_t opened_count;
};

/* Visits a checkpoint's `beside`, and whatever lies beside those. Returns 0 or -1. */
int ck_tour_beside(struct ck_tour *tour, const struct ck_checkpoint *owner, struct ck_error *err);
