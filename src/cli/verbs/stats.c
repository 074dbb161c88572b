/* The stats verb, which prints the statistics of tensors and finds NaNs and infinities. */
#include "cli/screens/stats.h"

#include <math.h>

#include "cli/open.h"
#include "cli/output/bar.h"
#include "cli/output/fields.h"
#include "cli/screens/problems.h"
#include "cli/verb.h"
#include "cli/verbs/slices.h"
#include "cli/verbs/sorting.h"

enum field { KEY, NBYTES, MIN, MAX, MEAN, STD, NORM, ZERO_COUNT, NAN_COUNT, INF_COUNT };

static const char *const fields[] = {
    [KEY] = "key",
    [NBYTES] = "nbytes",
    [MIN] = "min",
    [MAX] = "max",
    [MEAN] = "mean",
    [STD] = "std",
    [NORM] = "norm",
    [ZERO_COUNT] = "zero_count",
    [NAN_COUNT] = "nan_count",
    [INF_COUNT] = "inf_count",
};

/* The titles of the fields that a narrow terminal may have no room for. */
static const char *const titles[CK_COUNT(fields)] = {
    [NBYTES] = "SHAPE", [MEAN] = "MEAN", [NORM] = "NORM", [ZERO_COUNT] = "ZEROS"};

struct printer {
    struct ck_output *out;
    bool is_sorted;
    enum field sort_field;
    CK_ARRAY(struct ck_stats) kept; /* What must wait until all is read, to be sorted or folded. */
    bool has_bad;                   /* A tensor has a NaN or an infinity. */
};

static long double figure_of(const void *record, int field)
{
    const struct ck_stats *stats = record;
    if (field == KEY || field == NBYTES)
        return field == KEY ? 0 : stats->tensor->nbytes;
    bool is_count = field == ZERO_COUNT || field == NAN_COUNT || field == INF_COUNT;
    if (is_count ? !ck_has_values(stats->tensor) : !stats->finite_count)
        return NAN;
    long double figures[] = {[MIN] = stats->min,
                             [MAX] = stats->max,
                             [MEAN] = stats->mean,
                             [STD] = stats->std,
                             [NORM] = stats->norm,
                             [ZERO_COUNT] = stats->zero_count,
                             [NAN_COUNT] = stats->nan_count,
                             [INF_COUNT] = stats->inf_count};
    return figures[field];
}

static void print_figure(struct ck_output *out, const struct ck_stats *stats, enum field field)
{
    long double figure = figure_of(stats, (int)field);
    if (isnan(figure))
        ck_field_none(out, fields[field]);
    else if (field == ZERO_COUNT || field == NAN_COUNT || field == INF_COUNT)
        ck_field_count(out, fields[field], (uint64_t)figure);
    else if ((field == MIN || field == MAX) && ck_is_integer(stats->tensor->dtype))
        ck_field_number(out, fields[field], (struct ck_number){.real = figure}, stats->tensor->dtype);
    else
        ck_field_float(out, fields[field], (double)figure);
}

/* Prints the index of the first NaN or infinity, and the shard that holds it. */
static void print_first_bad(struct ck_output *out, const struct ck_stats *stats)
{
    if (!stats->bad_shard) {
        ck_field_none(out, "first_bad");
        if (out->style == CK_PLAIN)
            ck_field_none(out, "shard");
        return;
    }
    if (out->style == CK_JSON)
        ck_json_begin_object(ck_json_member(&out->json, "first_bad"));
    ck_field_position(out, "index", stats->bad_position, stats->tensor);
    ck_field_string(out, "shard", stats->bad_shard);
    if (out->style == CK_JSON)
        ck_json_end_object(&out->json);
}

/* Prints a record for a pipe or as JSON. */
static int print_stats(const struct printer *printer, const struct ck_stats *stats, struct ck_error *err)
{
    static const enum field columns[] = {MIN, MAX, MEAN, NORM, NAN_COUNT, INF_COUNT};
    struct ck_output *out = printer->out;
    ck_record_begin(out);
    ck_fields_of_slice(out, stats->tensor, stats->slice ? stats->slice->tensor : stats->tensor);
    if (out->style == CK_JSON)
        ck_field_bytes(out, "nbytes", stats->tensor->nbytes);
    for (size_t i = 0; i < CK_COUNT(columns); i++)
        print_figure(out, stats, columns[i]);
    print_first_bad(out, stats);
    if (out->style == CK_JSON || printer->is_sorted) {
        print_figure(out, stats, STD);
        print_figure(out, stats, ZERO_COUNT);
    }
    return ck_record_end(out, err);
}

static int take_stats(void *context, const struct ck_stats *stats, struct ck_error *err)
{
    struct printer *printer = context;
    if (stats->bad_shard)
        printer->has_bad = true;
    if (printer->is_sorted || printer->out->style == CK_TERMINAL)
        return ck_array_add(&printer->kept, *stats, CK_HEAP, err);
    return print_stats(printer, stats, err);
}

/* Reads the tensors, and sorts the statistics that were kept. */
static int gather(struct printer *printer, struct ck_stats_run *run, const struct ck_sliced *chosen,
                  struct ck_error *err)
{
    run->slices = chosen->slices.items;
    if (ck_findings_add_unlisted(&run->findings, run->checkpoint, chosen->problems.items,
                                 chosen->problems.count, err) < 0 ||
        ck_stats(run, chosen->tensors.items, chosen->tensors.count, err) < 0)
        return -1;
    if (printer->sort_field == KEY)
        return 0;
    return ck_sort_records(printer->kept.items, printer->kept.count, sizeof *printer->kept.items, figure_of,
                           (int)printer->sort_field, err);
}

static int list(struct printer *printer, struct ck_stats_run *run, const struct ck_sliced *chosen,
                struct ck_error *err)
{
    ck_document_begin(printer->out);
    ck_list_begin(printer->out, "tensors", NULL, NULL);
    if (gather(printer, run, chosen, err) < 0)
        return -1;
    for (size_t i = 0; i < printer->kept.count; i++)
        if (print_stats(printer, &printer->kept.items[i], err) < 0)
            return -1;
    return ck_list_end(printer->out, err);
}

static int draw(struct printer *printer, struct ck_stats_run *run, const struct ck_sliced *chosen,
                enum ck_folding folding, struct ck_error *err)
{
    if (gather(printer, run, chosen, err) < 0)
        return -1;
    const struct ck_stats *stats = printer->kept.items;
    size_t unread_count = run->findings.problems.count;
    if (ck_draw_stats(printer->out, stats, printer->kept.count, unread_count, folding, err) < 0 ||
        ck_output_flush(printer->out, err) < 0)
        return -1;
    if (chosen->tensors.count != 1 || printer->kept.count != 1 || !stats->finite_count)
        return 0;
    struct ck_histogram histogram;
    run->progress = ck_bar_start("histogram", CK_BAR_DELAY);
    if (ck_histogram(run, stats, &histogram, err) < 0)
        return -1;
    return ck_draw_histogram(printer->out, &histogram, stats->tensor->dtype, err);
}

/* Reads the chosen tensors and prints their statistics. Returns the exit status, or -1. */
static int report(const struct ck_request *request, struct printer *printer, struct ck_stats_run *run,
                  const struct ck_sliced *chosen, struct ck_error *err)
{
    struct ck_output *out = printer->out;
    struct ck_findings *findings = &run->findings;
    enum ck_folding folding = request->word_count ? CK_FOLD_VERY_LONG : CK_FOLD_LONG;
    if (printer->is_sorted)
        folding = CK_FOLD_NEVER;
    int rc = out->style == CK_TERMINAL ? draw(printer, run, chosen, folding, err)
                                       : list(printer, run, chosen, err);
    if (rc < 0)
        return -1;
    ck_findings_sort(findings);
    if (out->style == CK_JSON)
        rc = ck_list_problems(out, findings->problems.items, findings->problems.count, err);
    else
        rc = ck_tell_problems(out, NULL, findings->problems.items, findings->problems.count, err);
    if (rc < 0)
        return -1;
    return printer->has_bad || findings->problems.count ? CK_EXIT_FINDING : CK_EXIT_OK;
}

static int run(struct ck_request *request, struct ck_error *err)
{
    const char *sort = request->options[0].command.sort;
    int field = sort ? ck_find_sort_field(sort, fields, CK_COUNT(fields), err) : KEY;
    if (field < 0)
        return -1;
    request->out.sorted_by = titles[field];
    struct printer printer = {
        .out = &request->out, .is_sorted = sort != NULL, .sort_field = (enum field)field};
    struct ck_stats_run stats = {.checkpoint = request->checkpoint[0],
                                 .progress = ck_bar_start("reading", CK_BAR_DELAY),
                                 .visit = take_stats,
                                 .context = &printer};
    struct ck_arena arena = {0};
    struct ck_sliced chosen;
    int rc = ck_choose_sliced(&arena, stats.checkpoint, request->words, request->word_count, &chosen, err);
    if (rc == 0)
        rc = report(request, &printer, &stats, &chosen, err);
    free(printer.kept.items);
    ck_findings_free(&stats.findings);
    ck_arena_free(&arena);
    return rc;
}

const struct ck_verb ck_verb_stats = {
    .name = "stats",
    .usage = "SOURCE [GLOB[@INDEX]...]",
    .summary = "min, max, mean, std, NaN and Inf",
    .help = "Gives the min, max, mean, std and norm of each tensor's finite values, counts zeros, NaNs and "
            "infinities, and names the first bad value with its shard. An INDEX, as in KEY@3 or KEY@:,0:8, "
            "takes a slice. On a terminal, a layer that is unlike the others is marked, and a single "
            "tensor also gets a histogram. Exits 1 if there is a NaN, an infinity or an unreadable "
            "tensor.\n\n"
            "--sort takes key, nbytes, min, max, mean, std, norm, zero_count, nan_count or inf_count.\n",
    .most_words = SIZE_MAX,
    .scopes = CK_FOR_SOURCE | CK_FOR_REPORT | CK_FOR_FIGURES,
    .source_count = 1,
    .sort_fields = fields,
    .sort_field_count = CK_COUNT(fields),
    .run = run,
};
