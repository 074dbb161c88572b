/* What a file is, by its first bytes. */
#pragma once

#include "io/source.h"

enum ck_file_kind {
    CK_FILE_OTHER,
    CK_FILE_SAFETENSORS,
    CK_FILE_ZIP,
    CK_FILE_TORCH_LEGACY,
    CK_FILE_PICKLE,
    CK_FILE_TAR,
    CK_FILE_GZIP,
    CK_FILE_LFS_POINTER,
};

enum ck_file_kind ck_file_kind_of(const void *head, size_t size);
int ck_sniff(struct ck_source *source, enum ck_file_kind *kind, struct ck_error *err);
/* Always fails, saying what the file is instead of weights, as far as that can be told. */
int ck_fail_unrecognised(struct ck_source *source, struct ck_error *err);
