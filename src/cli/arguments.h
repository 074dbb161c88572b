/* From the words after a verb to a request. */
#pragma once

#include "cli/verb.h"

/* The request's options must be initialised. It reorders `argv` and points into it. Misuse is EINVAL. */
int ck_parse_arguments(const struct ck_verb *verb, int argc, char **argv, struct ck_request *request,
                       struct ck_error *err);
