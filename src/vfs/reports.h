/* The files that describe the tensors. */
#pragma once

#include "model/checkpoint.h"
#include "read/view.h"
#include "vfs/names.h"

void ck_add_metadata_json(struct ck_buffer *out, const struct ck_checkpoint *checkpoint,
                          const struct ck_names *names);
void ck_add_index_tsv(struct ck_buffer *out, const struct ck_checkpoint *checkpoint,
                      const struct ck_names *names);
/* `name` is the NAME, with any index after it. */
void ck_add_meta_json(struct ck_buffer *out, const struct ck_view *view, const char *name);
