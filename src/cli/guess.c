#include "cli/guess.h"

#include <stdio.h>

#include "base/number.h"

#define MOST_EDITS 6

struct ck_guess ck_guess_for(struct ck_text word)
{
    return (struct ck_guess){.word = word, .limit = ck_min(1 + word.size / 5, MOST_EDITS) + 1};
}

/* Insertions, deletions, changes and swaps; any number from `limit` up once it is clear that it takes so
 * many. Only cells near the diagonal can be below the limit, which keeps a million candidates quick. */
static size_t edit_distance(struct ck_text a, struct ck_text b, size_t limit)
{
    while (a.size && b.size && *a.data == *b.data)
        a.data++, b.data++, a.size--, b.size--;
    if (ck_max(a.size, b.size) - ck_min(a.size, b.size) >= limit)
        return limit;
    uint16_t rows[3][CK_MAX_GUESS];
    for (size_t i = 0; i <= a.size; i++) {
        uint16_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        size_t nearest = limit;
        for (size_t j = i - ck_min(i, limit); j <= ck_min(i + limit, b.size); j++) {
            size_t edits = ck_max(i, j) - ck_min(i, j);
            if (i && j && edits < limit) {
                edits = ck_min(ck_min(above[j], row[j - 1]) + 1,
                               above[j - 1] + (size_t)(a.data[i - 1] != b.data[j - 1]));
                if (i > 1 && j > 1 && a.data[i - 1] == b.data[j - 2] && a.data[i - 2] == b.data[j - 1])
                    edits = ck_min(edits, two_above[j - 2] + 1U);
            }
            row[j] = (uint16_t)edits;
            nearest = ck_min(nearest, edits);
        }
        if (nearest >= limit)
            return limit;
    }
    return rows[a.size % 3][b.size];
}

/* Whether `whole` is `part` after a prefix, such as "state_dict.", or before an ending, such as ".npy". */
static bool extends(struct ck_text whole, struct ck_text part)
{
    if (whole.size <= part.size)
        return false;
    const char *end = whole.data + whole.size - part.size;
    return (end[-1] == '.' && memcmp(end, part.data, part.size) == 0) ||
           (whole.data[part.size] == '.' && memcmp(whole.data, part.data, part.size) == 0);
}

void ck_guess_offer(struct ck_guess *guess, struct ck_text candidate)
{
    if (candidate.size >= CK_MAX_GUESS)
        return;
    size_t distance =
        extends(candidate, guess->word) ? 1 : edit_distance(guess->word, candidate, guess->limit);
    if (distance < guess->limit) {
        guess->limit = distance;
        memcpy(guess->best, candidate.data, candidate.size);
        guess->best[candidate.size] = '\0';
    }
}

int ck_suggest(struct ck_error *err, const char *prefix, const char *best)
{
    size_t used = strlen(err->text);
    if (*best)
        snprintf(err->text + used, sizeof err->text - used, "; did you mean \"%s%s\"?", prefix, best);
    return -1;
}
