#include "cli/history/unshown.h"

#include "analysis/stats.h"
#include "analysis/values.h"
#include "cli/tour.h"
#include "model/training_state.h"

struct search {
    const struct ck_selection *selection;
    struct ck_arena *arena;
    struct ck_unshown_verdict *verdict;
    const char *path; /* It is that of the file or folder at hand. */
};

/* Sets one of the verdict's sentences, unless it is set already. `key` may be NULL. */
static int note(const struct search *search, const char **sentence, const char *key, const char *what,
                struct ck_error *err)
{
    if (*sentence)
        return 0;
    *sentence = key ? ck_arena_printf(search->arena, "%.300s: %.200s: %s", search->path, key, what)
                    : ck_arena_printf(search->arena, "%.300s: %s", search->path, what);
    return *sentence ? 0 : ck_no_memory(err);
}

static int judge_weight(void *context, const struct ck_stats *stats, struct ck_error *err)
{
    const struct search *search = context;
    const char *key = stats->tensor->key.data;
    if (!ck_has_values(stats->tensor))
        return note(search, &search->verdict->unexamined, key, "it is packed or block-quantized", err);
    if (stats->nan_count || stats->inf_count)
        return note(search, &search->verdict->bad, key,
                    stats->nan_count ? "it has a NaN" : "it has an infinity", err);
    return 0;
}

/* Returns 1 if a key is that of a weight that the options do not exclude, 0 if it is not, or -1. */
static int is_chosen(const struct search *search, struct ck_text key, struct ck_error *err)
{
    if (ck_is_training_state(key.data))
        return 0;
    int excluded = ck_selection_excludes(search->selection, key, err);
    return excluded < 0 ? -1 : !excluded;
}

static int note_problems(const struct search *search, const struct ck_problem *problems, size_t count,
                         struct ck_error *err)
{
    for (size_t i = 0; i < count; i++) {
        int chosen = is_chosen(search, problems[i].key, err);
        if (chosen < 0)
            return -1;
        if (chosen)
            return note(search, &search->verdict->unexamined, problems[i].key.data, problems[i].message, err);
    }
    return 0;
}

/* Notes what the indexes show to be lost. */
static int note_losses(const struct search *search, const struct ck_checkpoint *opened, struct ck_error *err)
{
    for (size_t i = 0; i < opened->warnings.count; i++)
        if (opened->warnings.items[i].kind == CK_INCOMPLETE)
            return note(search, &search->verdict->unexamined, NULL, opened->warnings.items[i].message, err);
    return note_problems(search, opened->problems.items, opened->problems.count, err);
}

static int read_weights(struct search *search, struct ck_checkpoint *opened, struct ck_error *err)
{
    struct ck_stats_run run = {.checkpoint = opened, .visit = judge_weight, .context = search};
    CK_ARRAY(struct ck_tensor *) weights = {0};
    for (size_t i = 0; i < opened->tensors.count; i++) {
        struct ck_tensor *tensor = opened->tensors.items[i];
        int chosen = is_chosen(search, tensor->key, err);
        if (chosen < 0 || (chosen && ck_array_add(&weights, tensor, &opened->arena, err) < 0))
            return -1;
    }
    int rc = ck_stats(&run, weights.items, weights.count, err);
    if (rc == 0)
        rc = note_problems(search, run.findings.problems.items, run.findings.problems.count, err);
    ck_findings_free(&run.findings);
    return rc;
}

/* Records the error in `err` and returns 0, unless it is transient. */
static int note_failure(const struct search *search, struct ck_error *err)
{
    return err->kind == CK_TRANSIENT ? -1 : note(search, &search->verdict->unexamined, NULL, err->text, err);
}

static int examine(void *context, const struct ck_member *member, struct ck_checkpoint *opened,
                   struct ck_error *err)
{
    struct search *search = context;
    search->path = member->path;
    /* Weights for an inference engine are a converted copy, and no part of what was trained. */
    if (opened && opened->has_engine_layout)
        return 0;
    if (!opened || note_losses(search, opened, err) < 0 || read_weights(search, opened, err) < 0)
        return note_failure(search, err);
    return 0;
}

int ck_examine_unshown(const struct ck_checkpoint *save, const struct ck_selection *selection,
                       struct ck_arena *arena, struct ck_unshown_verdict *verdict, struct ck_error *err)
{
    struct search search = {.selection = selection, .arena = arena, .verdict = verdict};
    struct ck_tour tour = {
        .selection = selection, .skips_training_state = true, .visit = examine, .context = &search};
    *verdict = (struct ck_unshown_verdict){0};
    if (ck_tour_beside(&tour, save, err) == 0)
        return 0;
    search.path = "the files that are not shown";
    return note_failure(&search, err);
}
