/* The buffer and the pipe that each serving thread keeps until it ends. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* At most `max_pipes` threads will have a pipe. */
int ck_workspace_start(unsigned max_pipes, struct ck_error *err);
/* Call it once those threads have ended. */
void ck_workspace_stop(void);

/* Valid until this thread's next call. */
char *ck_workspace_buffer(size_t size, struct ck_error *err);

/* Splices all of a file's range into this thread's pipe, and returns the end to read; or -1 if that cannot be
 * done, for whatever reason. */
int ck_workspace_splice(int fd, size_t length, uint64_t offset);
/* Discards what was not read from the pipe. */
void ck_workspace_drain(void);
