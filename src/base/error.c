#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void set_with_cause(struct ck_error *err, const char *cause, const char *format, va_list args)
{
    /* The context gets half the room at most, so that a long name cannot crowd out the cause. */
    char text[sizeof err->text];
    vsnprintf(text, sizeof text / 2, format, args);
    size_t used = strlen(text);
    snprintf(text + used, sizeof text - used, ": %s", cause);
    memcpy(err->text, text, sizeof text);
}

void ck_error_set(struct ck_error *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err->code = code;
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
}

void ck_error_set_errno(struct ck_error *err, const char *format, ...)
{
    char room[128];
    va_list args;
    va_start(args, format);
    err->code = errno;
    set_with_cause(err, strerror_r(err->code, room, sizeof room), format, args);
    va_end(args);
}

void ck_error_wrap(struct ck_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    set_with_cause(err, err->text, format, args);
    va_end(args);
}

bool ck_error_is_lasting(const struct ck_error *err)
{
    return err->code == CK_DAMAGED || err->code == CK_UNSUPPORTED || err->code == ENOENT ||
           err->code == EACCES;
}
