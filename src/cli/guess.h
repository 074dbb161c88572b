/* "Did you mean": the candidate that is nearest to a mistyped word. */
#pragma once

#include "base/text.h"

#define CK_MAX_GUESS 256

struct ck_guess {
    struct ck_text word;
    size_t limit;            /* a candidate must be nearer than this */
    char best[CK_MAX_GUESS]; /* empty while none is near */
};

struct ck_guess ck_guess_for(struct ck_text word);
void ck_guess_offer(struct ck_guess *guess, struct ck_text candidate);

/* Adds the suggestion, `prefix` and then `best`, to an error, unless `best` is empty. Returns -1. */
int ck_suggest(struct ck_error *err, const char *prefix, const char *best);
