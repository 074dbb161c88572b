#include "cli/history/study.h"

#include "analysis/values.h"
#include "base/number.h"
#include "cli/history/unshown.h"
#include "cli/output/bar.h"
#include "cli/output/units.h"
#include "cli/verbs/globs.h"
#include "model/training_state.h"

/* If GLOBs choose no more series than this, each has a row of its own. */
#define MOST_ROWS_BY_TENSOR 32

/* What has become of a GLOB so far. */
struct glob {
    bool has_matched;      /* It matches a key of some save. */
    const char *complaint; /* What was said of it in the first save in which it did not, or NULL. */
};

struct pass {
    struct ck_study *study;
    ck_save_printer *print;
    struct glob *globs;
    struct ck_map *warned; /* Its keys are the warnings that have been kept. */
    const struct ck_save *last_read;
    bool is_mixed; /* Two saves of one step have been found to differ. */
};

/* Records that a part of a save cannot be examined, unless that is known already. `key` may be NULL. */
static int note_gap(struct ck_study *study, size_t index, enum ck_warning_kind kind, const char *key,
                    const char *reason, struct ck_error *err)
{
    struct ck_outcome *outcome = &study->outcomes[index];
    if (outcome->reason)
        return 0;
    study->gap_count++;
    outcome->kind = kind;
    outcome->reason = key ? ck_arena_printf(&study->arena, "%.200s: %s", key, reason)
                          : ck_arena_printf(&study->arena, "%s", reason);
    return outcome->reason ? 0 : ck_no_memory(err);
}

/* `message` lives in the study's arena, and is NULL if there was no memory for it. */
static int add_warning(struct ck_study *study, enum ck_warning_kind kind, const char *message,
                       struct ck_error *err)
{
    struct ck_warning warning = {.kind = kind, .message = message};
    return message ? ck_array_add(&study->warnings, warning, &study->arena, err) : ck_no_memory(err);
}

static int keep_warnings(struct pass *pass, const struct ck_history_save *save, struct ck_error *err)
{
    struct ck_study *study = pass->study;
    for (size_t i = 0; i < save->checkpoint->warnings.count; i++) {
        struct ck_warning warning = save->checkpoint->warnings.items[i];
        if (warning.kind == CK_INCOMPLETE) {
            if (note_gap(study, save->index, warning.kind, NULL, warning.message, err) < 0)
                return -1;
            continue;
        }
        if (ck_map_get(pass->warned, ck_text_of(warning.message)))
            continue;
        const char *name = study->run->saves.items[save->index].name;
        const char *message = ck_arena_printf(&study->arena, "%s: %s", name, warning.message);
        if (add_warning(study, warning.kind, message, err) < 0 ||
            ck_map_put(pass->warned, ck_text_of(message + strlen(name) + strlen(": ")), study, err) < 0)
            return -1;
    }
    return 0;
}

/* Returns 1 if a GLOB matches a key of the checkpoint, 0 if it does not, or -1. */
static int try_glob(struct pass *pass, const struct ck_checkpoint *checkpoint, size_t index,
                    struct ck_error *err)
{
    struct glob *glob = &pass->globs[index];
    struct ck_arena scratch = {0};
    struct ck_chosen chosen;
    int rc = ck_choose(&scratch, checkpoint, &pass->study->request->words[index], 1, &chosen, err);
    ck_arena_free(&scratch);
    if (rc == 0) {
        glob->has_matched = true;
        return 1;
    }
    if (err->kind != CK_ABSENT)
        return -1;
    if (!glob->complaint)
        glob->complaint = ck_arena_printf(&pass->study->arena, "%s", err->text);
    return glob->complaint ? 0 : ck_no_memory(err);
}

/* Chooses by the GLOBs that match in this save. The others may match in another. */
static int choose_by_globs(struct pass *pass, const struct ck_checkpoint *checkpoint, struct ck_arena *arena,
                           struct ck_chosen *chosen, struct ck_error *err)
{
    const struct ck_request *request = pass->study->request;
    if (ck_choose(arena, checkpoint, request->words, request->word_count, chosen, err) == 0) {
        for (size_t i = 0; i < request->word_count; i++)
            pass->globs[i].has_matched = true;
        return 0;
    }
    CK_ARRAY(char *) matching = {0};
    for (size_t i = 0; i < request->word_count; i++) {
        int rc = try_glob(pass, checkpoint, i, err);
        if (rc < 0 || (rc > 0 && ck_array_add(&matching, request->words[i], arena, err) < 0))
            return -1;
    }
    *chosen = (struct ck_chosen){0};
    return matching.count ? ck_choose(arena, checkpoint, matching.items, matching.count, chosen, err) : 0;
}

static int choose_weights(struct ck_study *study, const struct ck_checkpoint *checkpoint,
                          struct ck_arena *arena, struct ck_chosen *chosen, struct ck_error *err)
{
    *chosen = (struct ck_chosen){
        .tensors = ck_arena_zeroed(arena, checkpoint->tensors.count, sizeof(struct ck_tensor *)),
        .problems = ck_arena_zeroed(arena, checkpoint->problems.count, sizeof *chosen->problems)};
    if (!chosen->tensors || !chosen->problems)
        return ck_no_memory(err);
    for (size_t i = 0; i < checkpoint->tensors.count; i++)
        if (!ck_is_training_state(checkpoint->tensors.items[i]->key.data))
            chosen->tensors[chosen->tensor_count++] = checkpoint->tensors.items[i];
    for (size_t i = 0; i < checkpoint->problems.count; i++)
        if (!ck_is_training_state(checkpoint->problems.items[i].key.data))
            chosen->problems[chosen->problem_count++] = checkpoint->problems.items[i];
    study->state_count = ck_max(study->state_count, checkpoint->tensors.count - chosen->tensor_count);
    return 0;
}

/* Returns the first problem that concerns the chosen keys, or NULL. A lost file may have held any key. */
static const struct ck_problem *first_problem(const struct ck_checkpoint *checkpoint,
                                              const struct ck_chosen *chosen)
{
    if (chosen->problem_count)
        return chosen->problems;
    for (size_t i = 0; i < checkpoint->lost_file_count; i++)
        if (!ck_is_training_state(checkpoint->problems.items[i].key.data))
            return &checkpoint->problems.items[i];
    return NULL;
}

static bool is_not_joined(const struct ck_checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->warnings.count; i++)
        if (checkpoint->warnings.items[i].kind == CK_NOT_JOINED)
            return true;
    return false;
}

/* ZeRO stage 3 keeps the parameters among the optimizer's state, and leaves tensors of shape [0] in their
 * places. A whole model may have a few such tensors of its own. Returns what to say of them, or NULL. */
static const char *why_hollow(const struct ck_checkpoint *checkpoint, const struct ck_chosen *chosen)
{
    size_t weight_count = 0, empty_count = 0;
    for (size_t i = 0; i < chosen->tensor_count; i++) {
        const struct ck_tensor *tensor = chosen->tensors[i];
        if (ck_is_training_state(tensor->key.data))
            continue;
        weight_count++;
        empty_count += tensor->ndim == 1 && tensor->shape[0] == 0;
    }
    if (empty_count && is_not_joined(checkpoint))
        return "it has empty tensors in the place of weights, unless its ranks are joined with --join";
    return empty_count > weight_count / 2 ? "it has empty tensors in the place of most weights" : NULL;
}

static int choose(struct pass *pass, struct ck_history_save *save, struct ck_arena *arena,
                  struct ck_error *err)
{
    struct ck_study *study = pass->study;
    bool has_globs = study->request->word_count > 0;
    struct ck_chosen chosen;
    int rc = has_globs ? choose_by_globs(pass, save->checkpoint, arena, &chosen, err)
                       : choose_weights(study, save->checkpoint, arena, &chosen, err);
    if (rc < 0)
        return -1;
    save->tensors = chosen.tensors;
    save->tensor_count = chosen.tensor_count;
    const struct ck_problem *problem = first_problem(save->checkpoint, &chosen);
    if (problem)
        return note_gap(study, save->index, CK_OTHER_WARNING, problem->key.data, problem->message, err);
    if (!has_globs && !chosen.tensor_count)
        return note_gap(study, save->index, CK_OTHER_WARNING, NULL, "it has no weights of a model", err);
    const char *hollow = why_hollow(save->checkpoint, &chosen);
    return hollow ? note_gap(study, save->index, CK_OTHER_WARNING, NULL, hollow, err) : 0;
}

static int open_save(void *context, struct ck_history_save *save, struct ck_arena *arena,
                     struct ck_error *err)
{
    struct pass *pass = context;
    struct ck_study *study = pass->study;
    const struct ck_save *found = &study->run->saves.items[save->index];
    struct ck_outcome *outcome = &study->outcomes[save->index];
    if (found->unfinished)
        return note_gap(study, save->index, CK_INCOMPLETE, "unfinished", found->unfinished, err);
    save->checkpoint = ck_save_open(study->request->runtime, found, &study->request->options[0], err);
    if (!save->checkpoint && err->kind == CK_TRANSIENT)
        return -1;
    if (!save->checkpoint)
        return note_gap(study, save->index, CK_OTHER_WARNING, NULL, ck_save_failure(found, err), err);
    if (keep_warnings(pass, save, err) < 0 || choose(pass, save, arena, err) < 0)
        return -1;
    save->is_whole = !outcome->reason;
    return 0;
}

static bool is_same_step(const struct ck_save *a, const struct ck_save *b)
{
    bool epochs_differ = a->epoch != b->epoch && a->epoch != CK_NO_NUMBER && b->epoch != CK_NO_NUMBER;
    return a->step != CK_NO_NUMBER && a->step == b->step && !epochs_differ;
}

static bool has_moved(const struct ck_history_save *save)
{
    for (size_t i = 0; i < save->tensor_count; i++)
        if (!save->measures[i].problem && save->measures[i].whole.relative_change > 0)
            return true;
    return false;
}

/* Warns, once, of a folder that holds two models or two runs, whose differences would pass for training. */
static int check_for_mixture(struct pass *pass, const struct ck_history_save *save, struct ck_error *err)
{
    struct ck_study *study = pass->study;
    const struct ck_save *before = pass->last_read, *now = &study->run->saves.items[save->index];
    pass->last_read = now;
    if (pass->is_mixed || !before || !is_same_step(before, now) || !has_moved(save))
        return 0;
    pass->is_mixed = true;
    const char *message = ck_arena_printf(
        &study->arena, "%s and %s differ at the same step, so the changes may be between two models or runs",
        before->name, now->name);
    return add_warning(study, CK_OTHER_WARNING, message, err);
}

/* GLOBs ask only about the keys that they match, and only the first bad weight is reported. */
static int examine_unshown(struct ck_study *study, const struct ck_history_save *save, struct ck_error *err)
{
    struct ck_unshown_verdict verdict;
    if (study->request->word_count || study->bad_unshown)
        return 0;
    if (ck_examine_unshown(save->checkpoint, &study->request->options[0].selection, &study->arena, &verdict,
                           err) < 0)
        return -1;
    if (verdict.bad) {
        study->bad_unshown =
            ck_arena_printf(&study->arena, "%s: %s", study->run->saves.items[save->index].name, verdict.bad);
        if (!study->bad_unshown)
            return ck_no_memory(err);
    }
    return verdict.unexamined ? note_gap(study, save->index, CK_OTHER_WARNING, NULL, verdict.unexamined, err)
                              : 0;
}

static int visit_save(void *context, const struct ck_history_save *save, struct ck_error *err)
{
    struct pass *pass = context;
    struct ck_study *study = pass->study;
    if (!save->checkpoint)
        return 0;
    size_t series_count = 0, opaque_count = 0;
    for (size_t i = 0; i < save->tensor_count; i++) {
        const struct ck_measure *measure = &save->measures[i];
        const struct ck_tensor *tensor = measure->tensor;
        series_count += measure->layers ? tensor->shape[0] : 1;
        if (!measure->problem && !ck_has_values(tensor))
            opaque_count++;
        const char *problem = measure->problem;
        /* Unless an earlier gap explains it, the save before has gone since it was measured. */
        if (!problem && measure->whole.motion == CK_UNCOMPARED && !study->gap_count)
            problem = "it cannot be compared, since the save before can no longer be read";
        if (problem && note_gap(study, save->index, CK_OTHER_WARNING, tensor->key.data, problem, err) < 0)
            return -1;
    }
    if (examine_unshown(study, save, err) < 0)
        return -1;
    struct ck_outcome *outcome = &study->outcomes[save->index];
    outcome->coverage = outcome->reason ? CK_PARTLY_READ : CK_WHOLLY_READ;
    study->read_count++;
    study->opaque_count = ck_max(study->opaque_count, opaque_count);
    if (!study->summary.series.count)
        study->summary.is_by_tensor = study->request->word_count && series_count <= MOST_ROWS_BY_TENSOR;
    if (check_for_mixture(pass, save, err) < 0 || ck_summary_add(&study->summary, save, err) < 0)
        return -1;
    return pass->print ? pass->print(study, save, err) : 0;
}

static int check_found(const struct pass *pass, struct ck_error *err)
{
    const struct ck_study *study = pass->study;
    if (!study->read_count) {
        ck_error_set(err, CK_DAMAGED, "no save can be read; %.200s: %s", study->run->saves.items[0].name,
                     study->outcomes[0].reason);
        ck_error_wrap_path(err, study->request->source[0]);
        return -1;
    }
    for (size_t i = 0; i < study->request->word_count; i++)
        if (!pass->globs[i].has_matched)
            return ck_fail(err, CK_ABSENT, "%s", pass->globs[i].complaint);
    return 0;
}

static int warn_of_averages(struct ck_study *study, struct ck_error *err)
{
    if (!study->average_count)
        return 0;
    const char *message =
        ck_arena_printf(&study->arena, "no tensor is read from %s of a moving average, named *-EMA",
                        ck_counted(study->average_count, "save").text);
    return add_warning(study, CK_LEFT_OUT, message, err);
}

int ck_study_run(struct ck_study *study, ck_save_printer *print, struct ck_error *err)
{
    size_t save_count = study->run->saves.count;
    study->summary.save_count = save_count;
    study->outcomes = ck_arena_zeroed(&study->arena, save_count, sizeof *study->outcomes);
    struct pass pass = {.study = study,
                        .print = print,
                        .globs =
                            ck_arena_zeroed(&study->arena, study->request->word_count, sizeof *pass.globs),
                        .warned = ck_map_new(&study->arena, err)};
    if (!study->outcomes || !pass.globs || !pass.warned)
        return ck_no_memory(err);
    if (warn_of_averages(study, err) < 0)
        return -1;
    struct ck_history_run history = {.runtime = study->request->runtime,
                                     .save_count = save_count,
                                     .progress = ck_bar_start("reading", CK_BAR_DELAY),
                                     .context = &pass,
                                     .open = open_save,
                                     .visit = visit_save};
    if (ck_history(&history, err) < 0)
        return -1;
    ck_summary_finish(&study->summary);
    return check_found(&pass, err);
}

void ck_study_free(struct ck_study *study)
{
    ck_arena_free(&study->summary.arena);
    ck_arena_free(&study->arena);
}
