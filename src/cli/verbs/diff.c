/* The diff verb, which prints what differs between two checkpoints. */
#include "cli/screens/diff.h"

#include <math.h>

#include "analysis/objects.h"
#include "base/address.h"
#include "base/json_text.h"
#include "cli/open.h"
#include "cli/output/bar.h"
#include "cli/output/fields.h"
#include "cli/screens/problems.h"
#include "cli/verb.h"
#include "cli/verbs/settings_files.h"
#include "cli/verbs/sorting.h"

enum field { KEY, COUNT, MAX_DIFFERENCE, RELATIVE_CHANGE, COSINE };

static const char *const fields[] = {[KEY] = "key",
                                     [COUNT] = "count",
                                     [MAX_DIFFERENCE] = "max_difference",
                                     [RELATIVE_CHANGE] = "relative_change",
                                     [COSINE] = "cosine"};
/* The titles of the fields that a narrow terminal may have no room for. */
static const char *const titles[CK_COUNT(fields)] = {[COUNT] = "UNEQUAL", [COSINE] = "COSINE"};
static const char *const side_names[] = {"a", "b"};

struct printer {
    struct ck_output *out;
    bool is_sorted;
    enum field sort_field;
    CK_ARRAY(struct ck_difference) kept; /* What must wait until all is read, to be sorted or folded. */
    size_t count;                        /* How many differences there are. */
};

/* Returns a figure to sort by. It is the larger the more the sides differ, so the cosine is negated. */
static long double figure_of(const void *record, int field)
{
    const struct ck_difference *difference = record;
    if (difference->kind != CK_OTHER_VALUES)
        return NAN;
    long double figures[] = {[COUNT] = difference->count,
                             [MAX_DIFFERENCE] = difference->distance,
                             [RELATIVE_CHANGE] = difference->relative_change,
                             [COSINE] = isinf(difference->distance) ? INFINITY : -difference->cosine};
    return figures[field];
}

/* Prints what one side has of the thing that differs: its dtype, its shape or its value. */
static void print_side(struct ck_output *out, const struct ck_difference *difference, int side)
{
    const struct ck_tensor *tensor = difference->side[side];
    if (difference->kind == CK_OTHER_DTYPE)
        ck_field_string(out, side_names[side], ck_type_name(tensor));
    else if (difference->kind == CK_OTHER_SHAPE)
        ck_field_sizes(out, side_names[side], tensor->shape, tensor->ndim);
    else if (difference->kind == CK_OTHER_VALUES)
        ck_field_number(out, side_names[side], difference->values[side], tensor->dtype);
    else
        ck_field_none(out, side_names[side]);
}

/* Prints a record for a pipe or as JSON. */
static int print_difference(const struct printer *printer, const struct ck_difference *difference,
                            struct ck_error *err)
{
    static const char *const kinds[] = {[CK_ONLY_A] = "only_a",
                                        [CK_ONLY_B] = "only_b",
                                        [CK_OTHER_DTYPE] = "dtype",
                                        [CK_OTHER_SHAPE] = "shape",
                                        [CK_OTHER_VALUES] = "values"};
    _Static_assert(CK_COUNT(kinds) == CK_OTHER_VALUES + 1, "every kind of difference needs a name");
    struct ck_output *out = printer->out;
    ck_record_begin(out);
    ck_field_key(out, difference->key);
    ck_field_string(out, "kind", kinds[difference->kind]);
    print_side(out, difference, 0);
    print_side(out, difference, 1);
    if (difference->kind == CK_OTHER_VALUES) {
        ck_field_count(out, "count", difference->count);
        ck_field_float(out, "max_difference", difference->distance);
        ck_field_position(out, "index", difference->position, difference->side[0]);
    } else if (out->style == CK_PLAIN) {
        ck_buffer_puts(&out->text, "\t-\t-\t-");
    }
    if (out->style == CK_JSON ? difference->kind == CK_OTHER_VALUES : printer->is_sorted) {
        ck_field_optional(out, "relative_change", difference->relative_change);
        ck_field_optional(out, "cosine", difference->cosine);
    }
    return ck_record_end(out, err);
}

static int take_difference(void *context, const struct ck_difference *difference, struct ck_error *err)
{
    struct printer *printer = context;
    printer->count++;
    if (printer->is_sorted || printer->out->style == CK_TERMINAL)
        return ck_array_add(&printer->kept, *difference, CK_HEAP, err);
    return print_difference(printer, difference, err);
}

/* Prints a field of JSON from an object. */
static void print_json(struct ck_output *out, const char *name, struct ck_text json)
{
    if (!json.data)
        ck_field_none(out, name);
    else if (out->style == CK_JSON)
        ck_json_add_line(ck_json_raw(ck_json_member(&out->json, name)), json);
    else
        ck_json_add_line(ck_cell(out), json);
}

static int print_object(void *context, const struct ck_object_difference *difference, struct ck_error *err)
{
    struct printer *printer = context;
    struct ck_output *out = printer->out;
    printer->count++;
    if (out->style == CK_TERMINAL)
        return ck_draw_object_difference(out, difference, err);
    const char *kind = "object";
    if (!difference->side[0].data || !difference->side[1].data)
        kind = difference->side[0].data ? "object_only_a" : "object_only_b";
    ck_record_begin(out);
    ck_field_key(out, difference->key);
    ck_field_string(out, "kind", kind);
    print_json(out, "a", difference->side[0]);
    print_json(out, "b", difference->side[1]);
    if (out->style == CK_PLAIN)
        ck_buffer_puts(&out->text, "\t-\t-");
    ck_field_text(out, "path", difference->path);
    if (out->style == CK_PLAIN && printer->is_sorted)
        ck_buffer_puts(&out->text, "\t-\t-");
    return ck_record_end(out, err);
}

static int list_problems(struct ck_output *out, const struct ck_findings *findings, struct ck_error *err)
{
    ck_list_begin(out, "problems", NULL, NULL);
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < findings[side].problems.count; i++) {
            ck_record_begin(out);
            ck_fields_of_problem(out, &findings[side].problems.items[i]);
            ck_field_string(out, "side", side_names[side]);
            if (ck_record_end(out, err) < 0)
                return -1;
        }
    }
    return ck_list_end(out, err);
}

/* Prints the closing line for a terminal. */
static void summarise(struct ck_output *out, size_t tensor_count, const struct ck_objects_run *objects,
                      size_t difference_count, size_t problem_count)
{
    if (difference_count || problem_count)
        ck_buffer_puts(&out->text, "\n");
    enum ck_tone tone = difference_count ? CK_TONE_NORMAL : CK_TONE_GOOD;
    ck_paragraph(out, problem_count ? CK_TONE_BAD : tone, "%s%s%s compared: %s%s%s",
                 ck_counted(tensor_count, "tensor").text, objects ? " and " : "",
                 objects ? ck_counted(objects->compared_count, "object").text : "",
                 difference_count ? ck_counted(difference_count, "difference").text : "no difference",
                 problem_count ? ", but " : "",
                 problem_count ? ck_counted(problem_count, "problem").text : "");
}

/* Compares the objects of both sides, and then their files of settings. */
static int compare_objects(struct ck_objects_run *run, struct ck_checkpoint *const *sides,
                           struct ck_error *err)
{
    struct ck_arena arena = {0};
    ck_object_list objects[2], files[2] = {0};
    int rc = 0;
    for (int side = 0; rc == 0 && side < 2; side++) {
        objects[side] =
            (ck_object_list){.items = sides[side]->objects.items, .count = sides[side]->objects.count};
        rc = ck_list_settings_files(&arena, sides[side], &files[side], err);
    }
    if (rc == 0)
        rc = ck_diff_objects(run, objects, err);
    if (rc == 0)
        rc = ck_diff_objects(run, files, err);
    ck_arena_free(&arena);
    return rc;
}

/* Compares the tensors and, unless `objects` is NULL, the objects, and prints each difference. */
static int list_differences(struct printer *printer, struct ck_diff_run *diff, struct ck_objects_run *objects,
                            struct ck_error *err)
{
    struct ck_output *out = printer->out;
    ck_list_begin(out, "differences", NULL, NULL);
    if (ck_diff(diff, err) < 0)
        return -1;
    struct ck_difference *kept = printer->kept.items;
    if (printer->sort_field != KEY && ck_sort_records(kept, printer->kept.count, sizeof *kept, figure_of,
                                                      (int)printer->sort_field, err) < 0)
        return -1;
    if (out->style == CK_TERMINAL) {
        if (ck_draw_differences(out, kept, printer->kept.count,
                                printer->is_sorted ? CK_FOLD_NEVER : CK_FOLD_LONG, err) < 0)
            return -1;
        ck_begin_object_differences(out, printer->count > 0);
    }
    for (size_t i = 0; out->style != CK_TERMINAL && i < printer->kept.count; i++)
        if (print_difference(printer, &kept[i], err) < 0)
            return -1;
    if (objects && compare_objects(objects, diff->side, err) < 0)
        return -1;
    return ck_list_end(out, err);
}

/* Runs the comparison and prints it. Returns the exit status, or -1. */
static int report(struct ck_request *request, struct ck_diff_run *diff, struct printer *printer,
                  struct ck_error *err)
{
    struct ck_output *out = printer->out;
    struct ck_objects_run objects_run = {
        .findings = {&diff->findings[0], &diff->findings[1]}, .visit = print_object, .context = printer};
    struct ck_objects_run *objects = request->options[0].command.objects ? &objects_run : NULL;
    ck_document_begin(out);
    if (list_differences(printer, diff, objects, err) < 0)
        return -1;
    size_t problem_count = diff->findings[0].problems.count + diff->findings[1].problems.count;
    bool equal = !printer->count && !problem_count;
    if (out->style == CK_JSON) {
        if (list_problems(out, diff->findings, err) < 0)
            return -1;
        ck_field_count(out, "compared_count", diff->compared_count);
        if (objects)
            ck_field_count(out, "compared_object_count", objects->compared_count);
        ck_json_bool(ck_json_member(&out->json, "equal"), equal);
    } else {
        for (int side = 0; side < 2; side++)
            if (ck_tell_problems(out, ck_shown(request->source[side]).text,
                                 diff->findings[side].problems.items, diff->findings[side].problems.count,
                                 err) < 0)
                return -1;
    }
    if (out->style == CK_TERMINAL)
        summarise(out, diff->compared_count, objects, printer->count, problem_count);
    return equal ? CK_EXIT_OK : CK_EXIT_FINDING;
}

static int run(struct ck_request *request, struct ck_error *err)
{
    const struct ck_command_options *asked = &request->options[0].command;
    int field = asked->sort ? ck_find_sort_field(asked->sort, fields, CK_COUNT(fields), err) : KEY;
    if (field < 0)
        return -1;
    request->out.sorted_by = titles[field];
    struct printer printer = {
        .out = &request->out, .is_sorted = asked->sort != NULL, .sort_field = (enum field)field};
    struct ck_diff_run diff = {.side = {request->checkpoint[0], request->checkpoint[1]},
                               .how = {.atol = asked->atol,
                                       .rtol = asked->rtol,
                                       .ignores_dtype = asked->ignore_dtype,
                                       .wants_sums = request->out.style != CK_PLAIN || printer.is_sorted},
                               .progress = ck_bar_start("comparing", CK_BAR_DELAY),
                               .visit = take_difference,
                               .context = &printer};
    int rc = report(request, &diff, &printer, err);
    free(printer.kept.items);
    ck_findings_free(&diff.findings[0]);
    ck_findings_free(&diff.findings[1]);
    return rc;
}

const struct ck_verb ck_verb_diff = {
    .name = "diff",
    .usage = "A B",
    .summary = "what differs, where and how far",
    .help = "Compares keys, dtypes, shapes and values, across formats and shardings. Values are equal if "
            "|a - b| <= atol + rtol * |b|; NaNs in the same place are equal. A tensor's relative change "
            "is the norm of B - A over that of A. Exits 1 if there is a difference or an unreadable "
            "tensor.\n\n"
            "--sort takes key, count, max_difference, relative_change or cosine, and puts what differs "
            "most first. --a-NAME and --b-NAME set an option for one side, as in --a-prefix state_dict.\n",
    .scopes = CK_FOR_SOURCE | CK_FOR_REPORT | CK_FOR_DIFF | CK_FOR_FIGURES,
    .source_count = 2,
    .sort_fields = fields,
    .sort_field_count = CK_COUNT(fields),
    .run = run,
};
