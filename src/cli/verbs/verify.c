/* The verify verb, which reads a whole checkpoint and reports what is unreadable or fails its checksum. */
#include "analysis/verify.h"
#include "cli/output/bar.h"
#include "cli/output/fields.h"
#include "cli/output/messages.h"
#include "cli/output/units.h"
#include "cli/screens/problems.h"
#include "cli/verb.h"
#include "cli/verbs/beside.h"
#include "cli/verbs/json_files.h"
#include "formats/permission.h"

/* Appends one sentence that sums up the verdict, and says how much of it rests on checksums. */
static void summarise(struct ck_buffer *text, const struct ck_checkpoint *checkpoint,
                      const struct ck_verdict *verdict, uint64_t beside_count)
{
    size_t problems = verdict->findings.problems.count;
    ck_buffer_printf(text, "%s in %s (%s)", problems ? ck_counted(problems, "problem").text : "no problem",
                     ck_counted(checkpoint->tensors.count, "tensor").text,
                     ck_human_bytes(checkpoint->nbytes).text);
    if (beside_count)
        ck_buffer_printf(text, " and %" PRIu64 " %s beside them", beside_count,
                         beside_count == 1 ? "file or folder" : "files or folders");
    ck_buffer_puts(text, "; ");
    if (verdict->checksum_count)
        ck_buffer_printf(text, "%s matched", ck_counted(verdict->checksum_count, "checksum").text);
    else if (problems)
        ck_buffer_puts(text, "no checksum matched");
    else
        ck_buffer_puts(text, "it stores no checksum, so a flipped bit would go unseen");
    if (verdict->unchecked_bytes && (verdict->checksum_count || problems))
        ck_buffer_printf(text, ", and %s of tensor data has no checksum",
                         ck_human_bytes(verdict->unchecked_bytes).text);
}

/* Prints the verdict for a terminal. */
static int draw(struct ck_output *out, const struct ck_checkpoint *checkpoint,
                const struct ck_verdict *verdict, uint64_t beside_count, struct ck_error *err)
{
    size_t count = verdict->findings.problems.count;
    struct ck_buffer summary = {0};
    summarise(&summary, checkpoint, verdict, beside_count);
    int rc = ck_buffer_check(&summary, err);
    if (rc == 0)
        rc = ck_draw_problems(out, NULL, verdict->findings.problems.items, count, err);
    if (count)
        ck_buffer_puts(&out->text, "\n");
    if (rc == 0)
        ck_paragraph(out, count ? CK_TONE_BAD : CK_TONE_GOOD, "%s", ck_text_in(&summary).data);
    ck_buffer_free(&summary);
    return rc;
}

/* Prints the verdict. Returns the exit status, or -1. */
static int report(struct ck_output *out, const struct ck_checkpoint *checkpoint,
                  const struct ck_verdict *verdict, uint64_t beside_count, struct ck_error *err)
{
    const struct ck_findings *findings = &verdict->findings;
    ck_document_begin(out);
    if (out->style == CK_JSON) {
        ck_json_bool(ck_json_member(&out->json, "ok"), findings->problems.count == 0);
        ck_field_count(out, "tensor_count", checkpoint->tensors.count);
        ck_field_count(out, "nbytes", checkpoint->nbytes);
        ck_field_count(out, "checksum_count", verdict->checksum_count);
        ck_field_count(out, "unchecked_bytes", verdict->unchecked_bytes);
        if (beside_count)
            ck_field_count(out, "beside_count", beside_count);
    }
    if (out->style == CK_TERMINAL) {
        if (draw(out, checkpoint, verdict, beside_count, err) < 0)
            return -1;
    } else if (ck_list_problems(out, findings->problems.items, findings->problems.count, err) < 0) {
        return -1;
    } else if (out->style == CK_PLAIN) {
        /* The summary goes to standard error, so that a pipe gets only the problems. */
        summarise(&out->scratch, checkpoint, verdict, beside_count);
        ck_say("%s", ck_text_in(&out->scratch).data);
    }
    return findings->problems.count ? CK_EXIT_FINDING : CK_EXIT_OK;
}

static int run(struct ck_request *request, struct ck_error *err)
{
    struct ck_checkpoint *checkpoint = request->checkpoint[0];
    const struct ck_selection *selection = &request->options[0].selection;
    struct ck_verdict verdict;
    uint64_t beside_count = 0;
    int rc = ck_verify(checkpoint, ck_bar_start("verifying", CK_BAR_DELAY), &verdict, err);
    if (rc == 0)
        rc = ck_verify_beside(checkpoint, selection, &verdict.findings, &beside_count, err);
    if (rc == 0)
        rc = ck_verify_json_files(checkpoint, selection, &verdict.findings, err);
    if (rc == 0 && verdict.findings.problems.count)
        rc = ck_check_permission(checkpoint->files, err);
    if (rc == 0)
        rc = report(&request->out, checkpoint, &verdict, beside_count, err);
    ck_findings_free(&verdict.findings);
    return rc;
}

const struct ck_verb ck_verb_verify = {
    .name = "verify",
    .usage = "SOURCE",
    .summary = "read everything and check its checksums",
    .help =
        "Checks that every shard is there, covers its part, reads, and matches any stored checksum, and says "
        "how much data has none. It checks the weight files beside those shown too. Exits 1 if anything is "
        "damaged or the save is unfinished, and 2 if it could not find out.\n",
    .scopes = CK_FOR_SOURCE | CK_FOR_REPORT,
    .source_count = 1,
    .ignores_saved_index = true,
    .run = run,
};
