/* The part of verify that checks the JSON files of a model's config and tokenizer for being cut short. */
#pragma once

#include "analysis/findings.h"
#include "model/selection.h"

/* Checks those among the assets and in the components of a diffusers pipeline, and adds what is wrong to
 * `findings`, under the file's path. It passes over a path that the selection excludes, and over all if the
 * selection asks for certain keys. Returns 0 whatever it finds, or -1 if it cannot find out. */
int ck_verify_json_files(const struct ck_checkpoint *checkpoint, const struct ck_selection *selection,
                         struct ck_findings *findings, struct ck_error *err);
