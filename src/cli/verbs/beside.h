/* The part of verify that checks what lies beside the weights that are shown, such as an optimizer's file. */
#pragma once

#include "analysis/findings.h"
#include "model/selection.h"

/* Verifies the checkpoint's `beside`, and adds what is wrong to `findings`, under the path of the file or
 * folder. It passes over a path that the selection excludes, and over all if the selection asks for certain
 * keys. Sets *count to the number of files and folders that it verified. Returns 0 whatever it finds, or -1
 * if it cannot find out. */
int ck_verify_beside(const struct ck_checkpoint *checkpoint, const struct ck_selection *selection,
                     struct ck_findings *findings, uint64_t *count, struct ck_error *err);
