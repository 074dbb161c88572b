#include "cli/verbs/json_files.h"

#include "derive/derivation.h"
#include "derive/hf/vocabulary.h"
#include "formats/loader.h"

/* transformers or diffusers parses each of these. Other files may hold anything. */
static const char json_names[] =
    "config.json generation_config.json preprocessor_config.json "
    "scheduler_config.json model_index.json tokenizer.json tokenizer_config.json "
    "special_tokens_map.json added_tokens.json vocab.json";

struct checker {
    const struct ck_checkpoint *checkpoint;
    const struct ck_selection *selection;
    struct ck_findings *findings;
};

/* Checks a file if its name is among `json_names`. If `source` is NULL, `err` says why there is none. */
static int check_file(const struct checker *checker, const char *path, struct ck_source *source,
                      struct ck_error *err)
{
    const char *slash = strrchr(path, '/');
    if (!ck_matches_any(slash ? slash + 1 : path, json_names))
        return 0;
    int excluded = ck_selection_excludes(checker->selection, ck_text_of(path), err);
    if (excluded)
        return excluded < 0 ? -1 : 0;
    if (source && ck_check_json_is_whole(source, err) == 0)
        return 0;
    return ck_is_finding(err) ? ck_findings_add(checker->findings, ck_text_of(path), err->text, err) : -1;
}

static int check_asset(const struct checker *checker, const struct ck_asset *asset, struct ck_error *err)
{
    if (!asset->source)
        ck_error_set(err, asset->problem_kind, "%s", asset->problem);
    return check_file(checker, asset->name, asset->source, err);
}

static int check_component(const struct checker *checker, struct ck_member *folder, struct ck_error *err)
{
    int excluded = ck_selection_excludes(checker->selection, ck_text_of(folder->path), err);
    if (excluded)
        return excluded < 0 ? -1 : 0;
    /* A folder that cannot be listed is among the checkpoint's problems already. */
    if (ck_member_list(folder, err) < 0)
        return ck_error_is_confined(err) ? 0 : -1;
    for (size_t i = 0; i < folder->children.count; i++) {
        const struct ck_member *file = folder->children.items[i];
        if (file->is_folder || ck_asset_named(checker->checkpoint, file->path))
            continue;
        if (check_file(checker, file->path, ck_member_source(file, err), err) < 0)
            return -1;
    }
    return 0;
}

static int check_pipeline(const struct checker *checker, const struct ck_member *folder, struct ck_error *err)
{
    for (size_t i = 0; i < folder->children.count; i++) {
        struct ck_member *child = folder->children.items[i];
        if (child->is_folder && !ck_is_clutter(child) && check_component(checker, child, err) < 0)
            return -1;
    }
    return 0;
}

int ck_verify_json_files(const struct ck_checkpoint *checkpoint, const struct ck_selection *selection,
                         struct ck_findings *findings, struct ck_error *err)
{
    struct checker checker = {.checkpoint = checkpoint, .selection = selection, .findings = findings};
    if (selection->includes || selection->prefix)
        return 0;
    for (size_t i = 0; i < checkpoint->assets.count; i++)
        if (check_asset(&checker, &checkpoint->assets.items[i], err) < 0)
            return -1;
    bool is_pipeline = checkpoint->folder && ck_file_named(checkpoint->folder, "model_index.json");
    if (is_pipeline && check_pipeline(&checker, checkpoint->folder, err) < 0)
        return -1;
    ck_findings_sort(findings);
    return 0;
}
