/* Reads all of a checkpoint, and checks every checksum that it stores. */
#pragma once

#include "analysis/findings.h"

struct ck_verdict {
    struct ck_findings findings; /* the caller frees it, also after a failure */
    uint64_t checksum_count;     /* that matched */
    uint64_t unchecked_bytes;    /* of tensors: read, but under no checksum */
};

/* A gzip's CRC is checked as it is indexed, so open the checkpoint with `ignore_saved`. */
int ck_verify(struct ck_checkpoint *checkpoint, struct ck_progress progress, struct ck_verdict *verdict,
              struct ck_error *err);
