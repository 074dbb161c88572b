/* Errors that say where. The caller owns the error, so threads share nothing. */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>

#define CK_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define CK_COUNT(array) (sizeof(array) / sizeof(array)[0])

/* What is wrong with a checkpoint. Any other code is the errno of a failed call. */
enum {
    CK_DAMAGED = EBADMSG,
    CK_UNSUPPORTED = ENOTSUP,
    CK_OVER_LIMIT = EFBIG,
    CK_ESCAPES = EXDEV, /* a path that leaves the checkpoint */
    CK_CHANGED = ESTALE,
};

struct ck_error {
    int code;
    char text[1024]; /* may quote a checkpoint: pass it through ck_escape before showing it */
};

void ck_error_set(struct ck_error *err, int code, const char *format, ...) CK_PRINTF(3);
/* Sets "CONTEXT: strerror(errno)". */
void ck_error_set_errno(struct ck_error *err, const char *format, ...) CK_PRINTF(2);
/* Puts "CONTEXT: " before the text. */
void ck_error_wrap(struct ck_error *err, const char *format, ...) CK_PRINTF(2);

/* Whether the error is a fact about one file, which may be recorded while the rest is served.
 * A passing error, such as EMFILE or ENOMEM, must never be. */
bool ck_error_is_lasting(const struct ck_error *err);

/* The same, as expressions worth -1. */
#define ck_fail(err, ...) (ck_error_set(err, __VA_ARGS__), -1)
#define ck_fail_errno(err, ...) (ck_error_set_errno(err, __VA_ARGS__), -1)
#define ck_wrap(err, ...) (ck_error_wrap(err, __VA_ARGS__), -1)
#define ck_damaged(err, ...) ck_fail(err, CK_DAMAGED, __VA_ARGS__)
#define ck_no_memory(err) ck_fail(err, ENOMEM, "out of memory")
#define ck_over_limit(err, what, limit)                                                                      \
    ck_fail(err, CK_OVER_LIMIT, "over the limit of %" PRIu64 " %s", (uint64_t)(limit), what)
