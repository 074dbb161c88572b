#include "cli/history/remarks.h"

#include "base/number.h"
#include "cli/history/map.h"

/* A list of names or of saves is cut after this many lines. */
#define MOST_LINES 6

/* The remark that is being written. */
struct writer {
    const struct ck_study *study;
    const struct ck_summary *summary;
    struct ck_arena *arena;
    struct ck_remark remark;
    struct ck_buffer text;
};

/* Writes one remark, or leaves the text empty if there is nothing to say. Returns 0 or -1. */
typedef int remarker(struct writer *writer, struct ck_error *err);

static void begin(struct writer *writer, const char *topic, enum ck_tone tone)
{
    writer->remark = (struct ck_remark){.topic = topic, .tone = tone};
}

static void add_name(struct writer *writer, struct ck_text name, const char *after)
{
    ck_escape(&writer->text, name, CK_ESCAPE_TERMINAL);
    ck_buffer_puts(&writer->text, after);
}

static void add_save(struct writer *writer, size_t index, const char *after)
{
    add_name(writer, ck_text_of(writer->study->run->saves.items[index].name), after);
}

/* Writes "KEY", or "KEY and 3 other tensors". */
static void add_subjects(struct writer *writer, const struct ck_event *event)
{
    add_name(writer, event->series->name, "");
    if (event->count > 1)
        ck_buffer_printf(&writer->text, " and %s", ck_counted(event->count - 1, "other tensor").text);
}

static void add_bad(struct writer *writer, const struct ck_event *event)
{
    const struct ck_figures *figures = &event->figures;
    add_save(writer, event->save, ": ");
    add_name(writer, event->series->name, " has ");
    if (figures->nan_count)
        ck_buffer_printf(&writer->text, "%s%s", ck_counted(figures->nan_count, "NaN").text,
                         figures->inf_count ? " and " : "");
    if (figures->inf_count)
        ck_buffer_puts(&writer->text, ck_counted(figures->inf_count, "infinite value").text);
    ck_buffer_puts(&writer->text, ".");
    if (event->count > 1)
        ck_buffer_printf(&writer->text, "\n%s went bad in the same save.",
                         ck_counted(event->count - 1, "other tensor").text);
}

static int remark_on_weights(struct writer *writer, struct ck_error *err)
{
    const struct ck_event *bad = &writer->summary->bad_weight;
    const struct ck_study *study = writer->study;
    (void)err;
    if (bad->series) {
        begin(writer, bad->figures.nan_count ? "First NaN" : "First Inf", CK_TONE_BAD);
        add_bad(writer, bad);
    } else if (study->bad_unshown) {
        return 0; /* The next remark has the verdict. */
    } else if (study->gap_count || study->opaque_count) {
        begin(writer, "No NaN seen", CK_TONE_SUSPECT);
        ck_buffer_puts(&writer->text, "The weights that were examined are finite, but not all were.");
    } else if (!writer->summary->bad_state.series) {
        begin(writer, "No NaN", CK_TONE_GOOD);
        ck_buffer_printf(&writer->text, "The %s in the map are finite in every save.",
                         study->request->word_count ? "tensors" : "weights");
    }
    return 0;
}

static int remark_on_unshown(struct writer *writer, struct ck_error *err)
{
    (void)err;
    begin(writer, "Off the map", CK_TONE_BAD);
    if (writer->study->bad_unshown)
        add_name(writer, ck_text_of(writer->study->bad_unshown), ".");
    return 0;
}

static int remark_on_state(struct writer *writer, struct ck_error *err)
{
    (void)err;
    begin(writer, "Bad state", CK_TONE_BAD);
    if (writer->summary->bad_state.series)
        add_bad(writer, &writer->summary->bad_state);
    return 0;
}

static int remark_on_jump(struct writer *writer, struct ck_error *err)
{
    const struct ck_summary *summary = writer->summary;
    const struct ck_event *jump = &summary->jump;
    (void)err;
    if (!jump->series)
        return 0;
    double change = jump->figures.relative_change;
    begin(writer, "Largest jump", change >= 1 ? CK_TONE_SUSPECT : CK_TONE_STRONG);
    add_save(writer, jump->save, ": ");
    add_name(writer, jump->series->name, "\n");
    struct ck_phrase amount = ck_human_change(change);
    ck_buffer_printf(&writer->text, "moved by %s%s its norm since ", amount.text,
                     ck_ends_with(amount.text, "×") ? "" : " of");
    add_save(writer, summary->jump_from, "");
    ck_buffer_printf(&writer->text, " (norm %s to %s).", ck_human_figure(summary->norm_before_jump).text,
                     ck_human_figure(jump->figures.norm).text);
    return 0;
}

static int compare_names(const void *left, const void *right)
{
    return ck_natural_compare(*(const struct ck_text *)left, *(const struct ck_text *)right);
}

/* Writes a line for each group of names, each after `lead`. It changes `names`. */
static int add_folded(struct writer *writer, const char *lead, struct ck_text *names, size_t count,
                      struct ck_error *err)
{
    qsort(names, count, sizeof *names, compare_names);
    if (count && ck_fold_names(writer->arena, names, &count, err) < 0)
        return -1;
    for (size_t i = 0; i < ck_min(count, MOST_LINES); i++) {
        ck_buffer_printf(&writer->text, "\n%s", lead);
        add_name(writer, names[i], "");
    }
    if (count > MOST_LINES)
        ck_buffer_printf(&writer->text, "\nand %zu more such lines", count - MOST_LINES);
    return 0;
}

static bool is_frozen(const struct ck_layer *layer)
{
    return layer->series_count > 1 && layer->still_count == layer->series_count;
}

static int remark_on_stillness(struct writer *writer, struct ck_error *err)
{
    const struct ck_summary *summary = writer->summary;
    struct ck_text *layers = ck_arena_zeroed(writer->arena, summary->layers.count, sizeof *layers);
    struct ck_text *others = ck_arena_zeroed(writer->arena, summary->series.count, sizeof *others);
    if (!layers || !others)
        return ck_no_memory(err);
    size_t layer_count = 0, other_count = 0, still_count = 0;
    for (size_t i = 0; i < summary->layers.count; i++) {
        still_count += summary->layers.items[i]->still_count;
        if (is_frozen(summary->layers.items[i]))
            layers[layer_count++] = summary->layers.items[i]->name;
    }
    for (size_t i = 0; i < summary->series.count; i++)
        if (ck_never_moved(summary->series.items[i]) && !is_frozen(summary->series.items[i]->layer))
            others[other_count++] = summary->series.items[i]->name;

    begin(writer, "Never moved", still_count ? CK_TONE_SUSPECT : CK_TONE_STRONG);
    if (writer->study->read_count < 2)
        ck_buffer_puts(&writer->text, "It takes two saves to tell.");
    else
        ck_buffer_printf(
            &writer->text, "%zu of %s%s%s", still_count, ck_counted(summary->series.count, "tensor").text,
            writer->study->gap_count ? ", as far as they could be read" : "", still_count ? ":" : ".");
    if (add_folded(writer, "all of ", layers, layer_count, err) < 0)
        return -1;
    return add_folded(writer, "", others, other_count, err);
}

static void add_turnover(struct writer *writer, const struct ck_event *event, const char *what)
{
    if (!event->series)
        return;
    if (writer->text.size)
        ck_buffer_puts(&writer->text, "\n");
    add_subjects(writer, event);
    ck_buffer_printf(&writer->text, " %s", what);
    add_save(writer, event->save, event->count > 1 ? ", or in other saves." : ".");
}

static int remark_on_turnover(struct writer *writer, struct ck_error *err)
{
    (void)err;
    begin(writer, "Changed keys", CK_TONE_SUSPECT);
    add_turnover(writer, &writer->summary->appeared, "appeared in ");
    add_turnover(writer, &writer->summary->reshaped, "got another shape or type in ");
    add_turnover(writer, &writer->summary->vanished, "vanished after ");
    return 0;
}

static int remark_on_gaps(struct writer *writer, struct ck_error *err)
{
    const struct ck_study *study = writer->study;
    (void)err;
    begin(writer, "Not read", CK_TONE_BAD);
    for (size_t i = 0, shown = 0; i < study->run->saves.count && shown < MOST_LINES; i++) {
        const struct ck_outcome *outcome = &study->outcomes[i];
        if (!outcome->reason)
            continue;
        ck_buffer_puts(&writer->text, shown++ ? "\n" : "");
        add_save(writer, i, outcome->coverage == CK_SKIPPED ? ": " : ", in part: ");
        add_name(writer, ck_text_of(outcome->reason), "");
    }
    if (study->gap_count > MOST_LINES)
        ck_buffer_printf(&writer->text, "\nand %s",
                         ck_counted(study->gap_count - MOST_LINES, "more save").text);
    return 0;
}

static int remark_on_opaque(struct writer *writer, struct ck_error *err)
{
    (void)err;
    begin(writer, "Not examined", CK_TONE_SUSPECT);
    if (writer->study->opaque_count)
        ck_buffer_printf(&writer->text, "%s, whose bytes were only compared.",
                         ck_counted(writer->study->opaque_count, "packed or block-quantized tensor").text);
    return 0;
}

static int remark_on_left_out(struct writer *writer, struct ck_error *err)
{
    const struct ck_study *study = writer->study;
    (void)err;
    begin(writer, "Left out", CK_TONE_FAINT);
    if (study->state_count)
        ck_buffer_printf(&writer->text, "%s of training state, which a GLOB can ask for.",
                         ck_counted(study->state_count, "tensor").text);
    size_t count = 0;
    for (size_t i = 0; i < study->warnings.count; i++) {
        if (study->warnings.items[i].kind != CK_LEFT_OUT || ++count > MOST_LINES)
            continue;
        ck_buffer_puts(&writer->text, writer->text.size ? "\n" : "");
        add_name(writer, ck_text_of(study->warnings.items[i].message), "");
    }
    if (count > MOST_LINES)
        ck_buffer_printf(&writer->text, "\nand %zu more such lines", count - MOST_LINES);
    return 0;
}

static int keep_remark(struct writer *writer, ck_remarks *remarks, struct ck_error *err)
{
    if (ck_buffer_check(&writer->text, err) < 0)
        return -1;
    if (!writer->text.size)
        return 0;
    writer->remark.text = ck_arena_string(writer->arena, writer->text.data, writer->text.size);
    ck_buffer_truncate(&writer->text, 0);
    return writer->remark.text ? ck_array_add(remarks, writer->remark, writer->arena, err)
                               : ck_no_memory(err);
}

int ck_make_remarks(ck_remarks *remarks, struct ck_arena *arena, const struct ck_study *study,
                    struct ck_error *err)
{
    static remarker *const remarkers[] = {remark_on_left_out, remark_on_opaque,  remark_on_gaps,
                                          remark_on_turnover, remark_on_weights, remark_on_unshown,
                                          remark_on_state,    remark_on_jump,    remark_on_stillness};
    struct writer writer = {.study = study, .summary = &study->summary, .arena = arena};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < CK_COUNT(remarkers); i++)
        rc = remarkers[i](&writer, err) < 0 ? -1 : keep_remark(&writer, remarks, err);
    ck_buffer_free(&writer.text);
    return rc;
}
