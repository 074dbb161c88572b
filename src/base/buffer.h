/* Growing bytes. A failure to grow sticks, so a writer checks once, at its end. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Zero-initialise one. Once anything is written, a NUL follows `data`. */
struct ck_buffer {
    char *data;
    size_t size, capacity;
    bool failed;
};

/* Adds `size` bytes for the caller to fill; NULL on failure. */
char *ck_buffer_extend(struct ck_buffer *buffer, size_t size);
void ck_buffer_add(struct ck_buffer *buffer, const void *data, size_t size);
void ck_buffer_puts(struct ck_buffer *buffer, const char *string);
void ck_buffer_decimal(struct ck_buffer *buffer, uint64_t number);
void ck_buffer_printf(struct ck_buffer *buffer, const char *format, ...) CK_PRINTF(2);
void ck_buffer_truncate(struct ck_buffer *buffer, size_t size);

/* Fails if any write did. */
int ck_buffer_check(const struct ck_buffer *buffer, struct ck_error *err);
void ck_buffer_free(struct ck_buffer *buffer);
