#include "cli/verbs/beside.h"

#include "analysis/verify.h"
#include "cli/output/bar.h"
#include "cli/tour.h"

struct tally {
    struct ck_findings *findings;
    uint64_t verified_count; /* The files and folders that held anything to verify. */
};

/* Adds a finding about a member. The path is copied, since the member may be in an archive that is soon
 * closed. */
static int add_finding(struct tally *tally, const struct ck_member *member, const char *message,
                       struct ck_error *err)
{
    const char *path = ck_arena_string(&tally->findings->arena, member->path, strlen(member->path));
    return path ? ck_findings_add(tally->findings, ck_text_of(path), message, err) : ck_no_memory(err);
}

static int verify_member(void *context, const struct ck_member *member, struct ck_checkpoint *opened,
                         struct ck_error *err)
{
    struct tally *tally = context;
    if (!opened) {
        tally->verified_count++;
        return ck_is_finding(err) ? add_finding(tally, member, err->text, err) : -1;
    }
    struct ck_verdict verdict;
    int rc = ck_verify(opened, ck_bar_start("verifying", CK_BAR_DELAY), &verdict, err);
    for (size_t i = 0; rc == 0 && i < verdict.findings.problems.count; i++) {
        const struct ck_problem *problem = &verdict.findings.problems.items[i];
        const char *message =
            ck_arena_printf(&verdict.findings.arena, "%.500s: %s", problem->key.data, problem->message);
        rc = message ? add_finding(tally, member, message, err) : ck_no_memory(err);
    }
    if (opened->format || verdict.findings.problems.count)
        tally->verified_count++;
    ck_findings_free(&verdict.findings);
    return rc;
}

int ck_verify_beside(const struct ck_checkpoint *checkpoint, const struct ck_selection *selection,
                     struct ck_findings *findings, uint64_t *count, struct ck_error *err)
{
    struct tally tally = {.findings = findings};
    struct ck_tour tour = {.selection = selection, .visit = verify_member, .context = &tally};
    int rc = ck_tour_beside(&tour, checkpoint, err);
    ck_findings_sort(findings);
    *count = tally.verified_count;
    return rc;
}
