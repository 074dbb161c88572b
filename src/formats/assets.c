#include "formats/assets.h"

#include "base/address.h"
#include "base/number.h"
#include "formats/huggingface/weight_name.h"
#include "formats/locate.h"

/* Whether transformers may read a file of this name: a config, a tokenizer's file, or remote code. */
static bool has_asset_name(const char *name)
{
    static const char *const extensions[] = {".json", ".txt",   ".model", ".jinja", ".tiktoken", ".py",
                                             ".spm",  ".codes", ".bpe",   ".vocab", ".tokenizer"};
    /* These have many endings, as in Mistral's tokenizer.model.v3. */
    static const char *const beginnings[] = {"tokenizer.", "vocab.", "merges."};
    for (size_t i = 0; i < CK_COUNT(extensions); i++)
        if (ck_ends_with(name, extensions[i]))
            return true;
    for (size_t i = 0; i < CK_COUNT(beginnings); i++)
        if (ck_after(name, beginnings[i]))
            return true;
    return false;
}

/* Whether a file is an adapter that lies beside the model that is shown. Its config is an asset, so
 * transformers will look for it. */
static bool is_adapter_beside_model(const struct ck_loader *loader, const struct ck_member *member)
{
    bool is_adapter = strcmp(member->name, "adapter_model.safetensors") == 0 ||
                      strcmp(member->name, "adapter_model.bin") == 0;
    /* In the folder of the option `assets`, it is another checkpoint's. */
    return is_adapter && !loader->options->assets && ck_file_named(member->parent, "adapter_config.json");
}

static bool is_asset(const struct ck_loader *loader, const struct ck_member *member)
{
    if (member->is_folder || member->holds_weights || ck_is_clutter(member) || ck_is_index_name(member->name))
        return false;
    return has_asset_name(member->name) || is_adapter_beside_model(loader, member);
}

/* Whether a loader reads a subfolder as it is: further chat templates, a processor's second tokenizer, or a
 * module of sentence-transformers, such as 1_Pooling. */
static bool is_folder_of_assets(const struct ck_member *member)
{
    uint64_t number;
    bool is_module = ck_after(ck_scan_decimal(member->name, &number), "_") &&
                     ck_file_named(member->parent, "modules.json");
    return member->is_folder && (is_module || strcmp(member->name, "additional_chat_templates") == 0 ||
                                 ck_ends_with(member->name, "_tokenizer"));
}

static int add_asset(struct ck_loader *loader, const char *name, const struct ck_member *member,
                     struct ck_error *err)
{
    struct ck_asset asset = {.name = name,
                             .source = ck_member_source(member, err),
                             .names_weights = member == loader->naming_config,
                             .access = member->access,
                             .mtime = member->mtime};
    if (!asset.source) {
        asset.problem_kind = err->kind;
        asset.problem = ck_arena_string(loader->arena, err->text, strlen(err->text));
        if (!asset.problem)
            return ck_no_memory(err);
    }
    return ck_array_add(&loader->checkpoint->assets, asset, loader->arena, err);
}

static int add_subfolder(struct ck_loader *loader, struct ck_member *folder, struct ck_error *err)
{
    if (ck_member_list(folder, err) < 0) {
        if (!ck_error_is_confined(err))
            return -1;
        return ck_builder_warn(loader->builder, CK_OTHER_WARNING, err, "safetensors/ lacks %s: %s",
                               folder->name, err->text);
    }
    for (size_t i = 0; i < folder->children.count; i++) {
        const struct ck_member *file = folder->children.items[i];
        if (file->is_folder || ck_is_clutter(file))
            continue;
        const char *name = ck_arena_printf(loader->arena, "%s/%s", folder->name, file->name);
        if (!name)
            return ck_no_memory(err);
        if (add_asset(loader, name, file, err) < 0)
            return -1;
    }
    return 0;
}

/* Opens the folder that the option `assets` names. */
static struct ck_member *open_given_folder(struct ck_loader *loader, struct ck_error *err)
{
    const char *given = loader->options->assets;
    struct ck_member *folder =
        ck_locate(&loader->checkpoint->io, given, loader->options->mount.allow_other, NULL, err);
    if (!folder)
        ck_error_wrap(err, "assets: %s", ck_shown(given).text);
    if (!folder || folder->is_folder)
        return folder;
    ck_error_set_code(err, ENOTDIR, "assets: %s is not a folder", ck_shown(given).text);
    return NULL;
}

/* Returns the folder with the checkpoint's own assets. Where the weights lie further down, as in the hub
 * cache, their config may be with them. */
static struct ck_member *own_folder(const struct ck_loader *loader)
{
    struct ck_member *files = loader->checkpoint->files;
    bool is_with_weights =
        !ck_member_child(files, "config.json") && ck_member_child(loader->top, "config.json");
    return is_with_weights ? loader->top : files;
}

/* Keeps an error for the tree to report, unless it is transient. Only the tree shows assets, so a folder of
 * them that cannot be opened stops nothing else. */
static int keep_for_tree(struct ck_loader *loader, struct ck_error *err)
{
    if (err->kind == CK_TRANSIENT)
        return -1;
    loader->checkpoint->assets_error = ck_arena_copy(loader->arena, err, sizeof *err);
    return loader->checkpoint->assets_error ? 0 : ck_no_memory(err);
}

int ck_gather_assets(struct ck_loader *loader, struct ck_error *err)
{
    struct ck_member *folder;
    if (loader->options->assets)
        folder = open_given_folder(loader, err);
    else
        folder = own_folder(loader);
    if (!folder || ck_member_list(folder, err) < 0)
        return keep_for_tree(loader, err);
    if (loader->options->assets)
        loader->checkpoint->assets_folder = folder;
    for (size_t i = 0; i < folder->children.count; i++) {
        struct ck_member *member = folder->children.items[i];
        if (is_asset(loader, member) && add_asset(loader, member->name, member, err) < 0)
            return -1;
        if (is_folder_of_assets(member) && add_subfolder(loader, member, err) < 0)
            return -1;
    }
    if (!loader->options->assets || loader->checkpoint->assets.count)
        return 0;
    return ck_builder_warn(
        loader->builder, CK_OTHER_WARNING, err,
        "assets: %s holds no config or tokenizer files; give the folder that has config.json",
        loader->options->assets);
}
