#include "cli/tour.h"

#include "base/limits.h"
#include "formats/open.h"
#include "formats/table.h"
#include "model/training_state.h"

/* A name such as model_optim_rng.pt promises weights too. */
static bool is_only_training_state(const struct ck_member *member)
{
    if (ck_roles_of(member) & CK_ROLE_BOOKKEEPING)
        return true;
    return ck_is_training_state(member->name) && !strstr(member->name, "model");
}

static int visit_member(struct ck_tour *tour, const struct ck_checkpoint *owner, struct ck_member *member,
                        struct ck_error *err)
{
    if (++tour->opened_count > CK_MAX_VERIFIED_BESIDE)
        return ck_over_limit(err, "files and folders beside the checkpoint", CK_MAX_VERIFIED_BESIDE);
    struct ck_checkpoint *opened = ck_checkpoint_open_beside(owner, member, err);
    int rc = tour->visit(tour->context, member, opened, err);
    if (rc == 0 && opened)
        rc = ck_tour_beside(tour, opened, err);
    ck_checkpoint_unref(opened);
    return rc;
}

int ck_tour_beside(struct ck_tour *tour, const struct ck_checkpoint *owner, struct ck_error *err)
{
    if (tour->selection->includes || tour->selection->prefix)
        return 0;
    for (size_t i = 0; i < owner->beside.count; i++) {
        struct ck_member *member = owner->beside.items[i];
        if (tour->skips_training_state && is_only_training_state(member))
            continue;
        int excluded = ck_selection_excludes(tour->selection, ck_text_of(member->path), err);
        if (excluded < 0 || (!excluded && visit_member(tour, owner, member, err) < 0))
            return -1;
    }
    return 0;
}
