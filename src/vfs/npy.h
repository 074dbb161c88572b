/* A view as a NumPy .npy file. */
#pragma once

#include "vfs/content.h"

bool ck_npy_can_hold(enum ck_dtype dtype);
/* Writes the header for the file's view, which it widens to float32 if NumPy lacks its dtype. */
void ck_npy_describe(struct ck_vfile *file);
