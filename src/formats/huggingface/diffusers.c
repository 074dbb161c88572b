/* A diffusers pipeline, as diffusers saves it up to 0.35 (save_pretrained in
 * src/diffusers/pipelines/pipeline_utils.py).
 *
 *   model_index.json    {COMPONENT: [LIBRARY, CLASS], …} and settings; [null, null] is one that is left out
 *   COMPONENT/          a model folder such as unet/ or vae/ (see model.c), or a folder without weights
 *
 * Each key gets its component's name as a prefix, as in unet.conv_in.weight. */
#include "formats/huggingface/model.h"

/* Returns 1 if the folder's model was loaded, 0 if it has none, or -1. Safetensors files among which no model
 * can be chosen are an error. */
static int load_model(struct ck_loader *loader, struct ck_member *folder, const char *prefix,
                      struct ck_error *err)
{
    if (ck_member_list(folder, err) < 0)
        return -1;
    int rc = ck_load_hf_model(loader, folder, prefix, err);
    if (rc != 0)
        return rc;
    for (size_t i = 0; i < folder->children.count; i++) {
        const struct ck_member *child = folder->children.items[i];
        if (ck_ends_with(child->name, ".safetensors") && !ck_is_clutter(child))
            return ck_damaged(err, "%s: it has several variants or unknown names, and no plain model",
                              folder->path);
    }
    return 0;
}

/* Returns 1 if a component was loaded or recorded as lost, 0 if it has no weights, or -1. */
static int load_component(struct ck_loader *loader, struct ck_member *folder, struct ck_error *err)
{
    const char *prefix = ck_arena_printf(&loader->builder->scratch, "%s.", folder->name);
    if (!prefix)
        return ck_no_memory(err);
    int rc = load_model(loader, folder, prefix, err);
    if (rc >= 0 || !ck_error_is_confined(err))
        return rc;
    return ck_loaded(ck_builder_add_lost_file(loader->builder, prefix, err->text, err));
}

static bool is_more_than_config(const struct ck_member *member)
{
    return !ck_is_clutter(member) && !ck_matches_any(member->name, "config.json generation_config.json");
}

/* Warns of each component that has a model's config and nothing else, as after an interrupted download. */
static int warn_of_lost_models(struct ck_loader *loader, const struct ck_member *folder, struct ck_error *err)
{
    for (size_t i = 0; i < folder->children.count; i++) {
        const struct ck_member *child = folder->children.items[i];
        if (ck_is_clutter(child) || !ck_file_named(child, "config.json") ||
            ck_has_child(child, is_more_than_config))
            continue;
        if (ck_builder_warn(loader->builder, CK_INCOMPLETE, err, "%s has a model's config, but no weights",
                            child->path) < 0)
            return -1;
    }
    return 0;
}

static bool is_visible(const struct ck_member *member)
{
    return !ck_is_clutter(member);
}

static bool names_component(const cJSON *entry)
{
    return entry->string && entry->string[0] != '_' && cJSON_IsArray(entry) &&
           cJSON_GetArraySize(entry) == 2 && cJSON_IsString(entry->child) &&
           cJSON_IsString(entry->child->next);
}

/* A folder that cannot be listed has been recorded as lost already. */
static bool is_absent_or_empty(struct ck_member *component)
{
    struct ck_error ignored;
    return !component || (ck_member_list(component, &ignored) == 0 && !ck_has_child(component, is_visible));
}

/* Warns of each component that model_index.json names, and of which no file is there. */
static int warn_of_lost_folders(struct ck_loader *loader, const struct ck_member *folder,
                                struct ck_error *err)
{
    struct ck_builder *builder = loader->builder;
    const cJSON *index = ck_member_json(&builder->scratch, ck_file_named(folder, "model_index.json"), err);
    if (!index && !ck_error_is_confined(err))
        return -1;
    if (!index)
        return ck_builder_warn(builder, err->kind == CK_DENIED ? CK_OTHER_WARNING : CK_INCOMPLETE, err,
                               "the pipeline's components are not known: %s", err->text);
    for (const cJSON *entry = index->child; entry; entry = entry->next)
        if (names_component(entry) && is_absent_or_empty(ck_folder_named(folder, entry->string)) &&
            ck_builder_warn(builder, CK_INCOMPLETE, err,
                            "model_index.json names the component %.200s, but its folder is missing or empty",
                            entry->string) < 0)
            return -1;
    return 0;
}

static enum ck_bid probe_folder(const struct ck_member *folder)
{
    return ck_file_named(folder, "model_index.json") ? CK_BID_SIGNATURE : CK_NO_BID;
}

static int load_folder(struct ck_loader *loader, struct ck_member *folder, struct ck_error *err)
{
    bool has_model = false;

    for (size_t i = 0; i < folder->children.count; i++) {
        struct ck_member *child = folder->children.items[i];
        if (!child->is_folder || ck_is_clutter(child))
            continue;
        int rc = load_component(loader, child, err);
        if (rc < 0)
            return -1;
        if (rc > 0)
            has_model = true;
    }
    if (!has_model)
        return 0;
    if (warn_of_lost_models(loader, folder, err) < 0)
        return -1;
    return ck_loaded(warn_of_lost_folders(loader, folder, err));
}

const struct ck_format ck_format_diffusers = {
    .probe_folder = probe_folder,
    .load_folder = load_folder,
};
