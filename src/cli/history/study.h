/* Takes the saves of a run through ck_history: opens each, chooses its tensors, and keeps account of whatever
 * could not be examined. */
#pragma once

#include "analysis/history/summary.h"
#include "cli/verb.h"
#include "run/saves.h"

/* What became of one save. */
struct ck_outcome {
    enum { CK_SKIPPED, CK_PARTLY_READ, CK_WHOLLY_READ } coverage;
    enum ck_warning_kind kind;
    const char *reason; /* Why it was not wholly read, or NULL. */
};

/* Set the first three fields, and zero the rest. */
struct ck_study {
    struct ck_request *request;
    const struct ck_run *run;
    size_t average_count; /* How many saves of a moving average were taken out of the run. */

    struct ck_summary summary;
    struct ck_outcome *outcomes; /* One for each save. */
    size_t read_count;           /* How many saves were not skipped. */
    size_t gap_count;            /* How many were not wholly read. */
    size_t state_count;          /* The most tensors of training state that were left out of a save. */
    size_t opaque_count;         /* The most tensors of a save whose elements are no numbers. */
    /* It names the first NaN or infinity in weights that a save does not show, or is NULL. */
    const char *bad_unshown;
    /* The run's warnings, and the saves' own, each only once. These name the first save that gave them. */
    CK_ARRAY(struct ck_warning) warnings;

    struct ck_arena arena;
};

/* Prints the measures of one save. Returns 0, or -1 to stop. */
typedef int ck_save_printer(struct ck_study *study, const struct ck_history_save *save, struct ck_error *err);

/* Measures every save, and passes each that is not skipped to `print`, unless that is NULL. Returns 0, or -1
 * if an error is transient, no save can be opened or a GLOB matches in none. Free the study either way. */
int ck_study_run(struct ck_study *study, ck_save_printer *print, struct ck_error *err);
void ck_study_free(struct ck_study *study);
