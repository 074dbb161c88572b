/* The history verb, which shows how each tensor changes over the saves of a run. cli/history/ has its parts.
 */
#include <stdio.h>
#include <unistd.h>

#include "analysis/values.h"
#include "cli/history/screen.h"
#include "cli/history/svg.h"
#include "cli/history/svg_file.h"
#include "cli/output/fields.h"
#include "cli/output/messages.h"
#include "cli/output/units.h"
#include "run/order.h"

static void print_count(struct ck_output *out, const char *name, uint64_t count, bool is_known)
{
    if (is_known)
        ck_field_count(out, name, count);
    else
        ck_field_none(out, name);
}

static void print_figures(struct ck_output *out, const struct ck_measure *measure)
{
    ck_field_optional(out, "norm", measure->whole.norm);
    ck_field_optional(out, "max_abs", measure->whole.max_abs);
    print_count(out, "nan_count", measure->whole.nan_count, ck_has_values(measure->tensor));
    print_count(out, "inf_count", measure->whole.inf_count, ck_has_values(measure->tensor));
    ck_field_optional(out, "relative_change", measure->whole.relative_change);
}

static void print_name(const struct ck_study *study, size_t index)
{
    struct ck_output *out = &study->request->out;
    const struct ck_save *save = &study->run->saves.items[index];
    ck_field_string(out, "name", save->name);
    print_count(out, "step", (uint64_t)save->step, save->step != CK_NO_NUMBER);
}

static int print_lines(struct ck_study *study, const struct ck_history_save *save, struct ck_error *err)
{
    struct ck_output *out = &study->request->out;
    for (size_t i = 0; i < save->tensor_count; i++) {
        if (save->measures[i].problem)
            continue;
        ck_record_begin(out);
        print_name(study, save->index);
        ck_field_key(out, save->tensors[i]->key);
        print_figures(out, &save->measures[i]);
        if (ck_record_end(out, err) < 0)
            return -1;
    }
    return 0;
}

static int print_step(struct ck_study *study, const struct ck_history_save *save, struct ck_error *err)
{
    struct ck_output *out = &study->request->out;
    ck_record_begin(out);
    print_name(study, save->index);
    ck_json_begin_object(ck_json_member(&out->json, "tensors"));
    for (size_t i = 0; i < save->tensor_count; i++) {
        if (save->measures[i].problem)
            continue;
        ck_json_new_line(&out->json, 4);
        ck_json_begin_object(ck_json_key_member(&out->json, save->tensors[i]->key));
        print_figures(out, &save->measures[i]);
        ck_json_end_object(&out->json);
    }
    ck_json_end_object(&out->json);
    return ck_record_end(out, err);
}

/* Ends the JSON's own members: the first bad weight, and the saves that were not wholly read. */
static int print_verdict(const struct ck_study *study, struct ck_error *err)
{
    struct ck_output *out = &study->request->out;
    const struct ck_summary *summary = &study->summary;
    if (summary->bad_weight.series) {
        ck_json_begin_object(ck_json_member(&out->json, "first_bad"));
        ck_field_string(out, "name", study->run->saves.items[summary->bad_weight.save].name);
        ck_field_text(out, "key", summary->bad_key);
        ck_json_end_object(&out->json);
    } else {
        ck_field_none(out, "first_bad");
    }
    ck_list_begin(out, "problems", NULL, NULL);
    for (size_t i = 0; i < study->run->saves.count; i++) {
        if (!study->outcomes[i].reason)
            continue;
        ck_record_begin(out);
        print_name(study, i);
        ck_field_string(out, "message", study->outcomes[i].reason);
        if (ck_record_end(out, err) < 0)
            return -1;
    }
    return ck_list_end(out, err);
}

/* Gives a warning on standard error, and in the JSON's list, which has begun. */
static int warn(struct ck_output *out, enum ck_warning_kind kind, const char *message, struct ck_error *err)
{
    ck_warn("%s", message);
    if (out->style != CK_JSON)
        return 0;
    ck_record_begin(out);
    ck_field_string(out, "kind", ck_warning_kind_name(kind));
    ck_field_string(out, "message", message);
    return ck_record_end(out, err);
}

/* Warns of what a terminal is told among the findings. */
static int warn_of_gaps(const struct ck_study *study, struct ck_error *err)
{
    struct ck_output *out = &study->request->out;
    char message[2048];
    for (size_t i = 0; i < study->run->saves.count; i++) {
        const struct ck_outcome *outcome = &study->outcomes[i];
        if (!outcome->reason)
            continue;
        snprintf(message, sizeof message, "%s: %s", study->run->saves.items[i].name, outcome->reason);
        if (warn(out, outcome->kind, message, err) < 0)
            return -1;
    }
    if (study->bad_unshown && warn(out, CK_OTHER_WARNING, study->bad_unshown, err) < 0)
        return -1;
    const struct ck_event *vanished = &study->summary.vanished;
    if (vanished->series) {
        snprintf(message, sizeof message, "%s vanished, such as %.200s after %s",
                 ck_counted(vanished->count, "tensor").text, vanished->series->name.data,
                 study->run->saves.items[vanished->save].name);
        if (warn(out, CK_OTHER_WARNING, message, err) < 0)
            return -1;
    }
    if (!study->opaque_count)
        return 0;
    snprintf(message, sizeof message, "%s cannot be examined for NaNs",
             ck_counted(study->opaque_count, "packed or block-quantized tensor").text);
    return warn(out, CK_OTHER_WARNING, message, err);
}

static int print_warnings(const struct ck_study *study, struct ck_error *err)
{
    struct ck_output *out = &study->request->out;
    ck_list_begin(out, "warnings", NULL, NULL);
    for (size_t i = 0; i < study->warnings.count; i++) {
        struct ck_warning warning = study->warnings.items[i];
        bool is_among_findings = out->style == CK_TERMINAL && warning.kind == CK_LEFT_OUT;
        if (!is_among_findings && warn(out, warning.kind, warning.message, err) < 0)
            return -1;
    }
    if (out->style != CK_TERMINAL && warn_of_gaps(study, err) < 0)
        return -1;
    return ck_list_end(out, err);
}

static int report(struct ck_study *study, struct ck_error *err)
{
    static ck_save_printer *const printers[] = {
        [CK_PLAIN] = print_lines, [CK_TERMINAL] = NULL, [CK_JSON] = print_step};
    struct ck_output *out = &study->request->out;
    ck_document_begin(out);
    ck_list_begin(out, "steps", NULL, NULL);
    if (ck_study_run(study, printers[out->style], err) < 0) {
        /* One may say why a GLOB matches nothing, as when the optimizer has a file of its own. */
        for (size_t i = 0; i < study->warnings.count; i++)
            ck_warn("%s", study->warnings.items[i].message);
        return -1;
    }
    if (ck_list_end(out, err) < 0)
        return -1;
    if ((out->style == CK_JSON && print_verdict(study, err) < 0) || print_warnings(study, err) < 0)
        return -1;
    if (out->style == CK_TERMINAL &&
        ck_draw_screen(&out->text, study, ck_terminal_columns(STDOUT_FILENO), err) < 0)
        return -1;
    return ck_output_flush(out, err);
}

static int write_svg(const struct ck_study *study, const struct ck_svg_file *file, struct ck_error *err)
{
    struct ck_buffer image = {0};
    int rc = ck_draw_svg(&image, study, err) < 0 ? -1 : ck_svg_file_write(file, ck_text_in(&image), err);
    ck_buffer_free(&image);
    return rc;
}

static int run(struct ck_request *request, struct ck_error *err)
{
    const char *svg = request->options[0].command.svg;
    struct ck_svg_file file;
    if (svg && ck_svg_file_check(&file, svg, request->run, err) < 0)
        return -1;
    size_t average_count = ck_run_drop_averages(request->run);
    if (ck_run_place_all(request->runtime, request->run, &request->options[0], err) < 0)
        return -1;
    struct ck_study study = {.request = request, .run = request->run, .average_count = average_count};
    int rc = report(&study, err);
    if (rc == 0 && svg)
        rc = write_svg(&study, &file, err);
    bool is_clear =
        !study.summary.bad_weight.series && !study.bad_unshown && !study.gap_count && !study.opaque_count;
    ck_study_free(&study);
    if (rc < 0)
        return -1;
    return is_clear ? CK_EXIT_OK : CK_EXIT_FINDING;
}

const struct ck_verb ck_verb_history = {
    .name = "history",
    .usage = "RUN [GLOB...]",
    .summary = "how each tensor changes over a run's saves",
    .help =
        "Compares each save in the folder RUN with the one before. On a terminal it draws layers against "
        "steps, and names the first NaN, the largest jump and the tensors that never moved. Training state "
        "is left out unless a GLOB matches it.\n"
        "Exits 1 if a weight has a NaN or an infinity, or if a save or a tensor could not be examined.\n",
    .most_words = SIZE_MAX,
    .scopes = CK_FOR_SOURCE | CK_FOR_REPORT | CK_FOR_HISTORY,
    .source_count = 1,
    .takes_run = true,
    .run = run,
};
