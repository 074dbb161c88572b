#include "derive/hf/assets.h"

#include "derive/beside.h"

#define TEMPLATES "additional_chat_templates"

/* The files that hold a tokenizer's tokens, and the others that belong with them. */
static const char vocabularies[] =
    "tokenizer.json tokenizer.model vocab.json vocab.txt tekken.json spiece.model "
    "sentencepiece*.model spm.model tiktoken.model *.tiktoken *.spm";
static const char tokenizer_files[] = "tokenizer_config.json special_tokens_map.json added_tokens.json "
                                      "merges.txt bpe.codes normalizer.json tokenization_*.py";
static const char model_files[] = "config.json generation_config.json *processor_config.json chat_template.* "
                                  "configuration_*.py modeling_*.py *processing_*.py";
/* What other programs keep beside a model. An adapter's config would send transformers looking for one. */
static const char foreign_files[] = "params.json metadata.json latest_*.txt adapter_config.json";

static bool has_asset_matching(const struct ck_checkpoint *checkpoint, const char *globs)
{
    for (size_t i = 0; i < checkpoint->assets.count; i++)
        if (ck_matches_any(checkpoint->assets.items[i].name, globs))
            return true;
    return false;
}

bool ck_has_tokenizer(const struct ck_checkpoint *checkpoint)
{
    return has_asset_matching(checkpoint, vocabularies);
}

int ck_take_file(struct ck_conversion *conversion, const char *name, const struct ck_member *file,
                 struct ck_error *err)
{
    struct ck_checkpoint *output = conversion->derivation.output;
    if (file->is_folder || ck_asset_named(output, name))
        return 0;
    struct ck_asset asset = {
        .name = name, .source = ck_member_source(file, err), .access = file->access, .mtime = file->mtime};
    if (!asset.source) {
        asset.problem_kind = err->kind;
        asset.problem = ck_arena_string(&output->arena, err->text, strlen(err->text));
        if (!asset.problem)
            return ck_no_memory(err);
    }
    return ck_derivation_set_asset(&conversion->derivation, asset, err);
}

/* Returns 1 once a folder is listed; 0 if it is none, or has been warned of as unreadable; or -1. */
static int list(struct ck_conversion *conversion, struct ck_member *folder, struct ck_error *err)
{
    if (!folder || !folder->is_folder)
        return 0;
    if (ck_member_list(folder, err) == 0)
        return 1;
    if (!ck_error_is_confined(err))
        return -1;
    return ck_builder_warn(&conversion->derivation.builder, CK_OTHER_WARNING, err,
                           "safetensors/ lacks %s: %s", folder->name, err->text);
}

static int take_templates(struct ck_conversion *conversion, struct ck_member *folder, struct ck_error *err)
{
    struct ck_checkpoint *output = conversion->derivation.output;
    int rc = has_asset_matching(output, TEMPLATES "/*") ? 0 : list(conversion, folder, err);
    for (size_t i = 0; rc > 0 && i < folder->children.count; i++) {
        const struct ck_member *file = folder->children.items[i];
        const char *name = ck_allocated(ck_arena_printf(&output->arena, TEMPLATES "/%s", file->name), err);
        if (!name || ck_take_file(conversion, name, file, err) < 0)
            return -1;
    }
    return rc < 0 ? -1 : 0;
}

/* Mistral numbers its SentencePiece models, as in tokenizer.model.v3. */
static bool is_numbered_model(const char *name)
{
    return ck_matches_any(name, "tokenizer.model.v[0-9]*");
}

static bool holds_vocabulary(const struct ck_member *folder)
{
    for (size_t i = 0; i < folder->children.count; i++) {
        const char *name = folder->children.items[i]->name;
        if (name[0] != '.' && (ck_matches_any(name, vocabularies) || is_numbered_model(name)))
            return true;
    }
    return false;
}

int ck_take_folder(struct ck_conversion *conversion, struct ck_member *folder, struct ck_error *err)
{
    int rc = list(conversion, folder, err);
    if (rc <= 0)
        return rc;
    /* The files of two tokenizers must not be mixed. */
    bool takes_tokenizer = !ck_has_tokenizer(conversion->derivation.output) && holds_vocabulary(folder);
    const struct ck_member *numbered = NULL;
    for (size_t i = 0; i < folder->children.count; i++) {
        const struct ck_member *file = folder->children.items[i];
        bool is_tokenizers =
            ck_matches_any(file->name, vocabularies) || ck_matches_any(file->name, tokenizer_files);
        bool is_wanted = is_tokenizers ? takes_tokenizer : ck_matches_any(file->name, model_files);
        if (is_wanted && file->name[0] != '.' && ck_take_file(conversion, file->name, file, err) < 0)
            return -1;
        if (is_numbered_model(file->name))
            numbered = file;
    }
    if (!takes_tokenizer)
        return 0;
    if (numbered && ck_take_file(conversion, "tokenizer.model", numbered, err) < 0)
        return -1;
    return take_templates(conversion, ck_member_child(folder, TEMPLATES), err);
}

/* Keeps of the input's assets its config and those that the user gave, unless they are another program's. */
static int keep_given(struct ck_conversion *conversion, struct ck_error *err)
{
    const struct ck_checkpoint *input = conversion->input;
    struct ck_checkpoint *output = conversion->derivation.output;
    struct ck_asset numbered = {0};
    output->assets.count = 0;
    for (size_t i = 0; i < input->assets.count; i++) {
        struct ck_asset asset = input->assets.items[i];
        if (!conversion->options->assets && strcmp(asset.name, "config.json") != 0)
            continue;
        if (!ck_matches_any(asset.name, foreign_files) &&
            ck_array_add(&output->assets, asset, &output->arena, err) < 0)
            return -1;
        if (is_numbered_model(asset.name))
            numbered = asset;
    }
    if (!numbered.name || ck_has_tokenizer(output))
        return 0;
    numbered.name = "tokenizer.model";
    return ck_derivation_set_asset(&conversion->derivation, numbered, err);
}

/* Looks in the folder of the weights and in each above it. Megatron-Bridge and verl use the subfolders. */
static int take_from_source(struct ck_conversion *conversion, struct ck_error *err)
{
    for (struct ck_member *folder = conversion->input->folder; folder; folder = folder->parent) {
        if (ck_take_folder(conversion, folder, err) < 0 ||
            ck_take_folder(conversion, ck_member_child(folder, "tokenizer"), err) < 0 ||
            ck_take_folder(conversion, ck_member_child(folder, "huggingface"), err) < 0)
            return -1;
        if (folder == conversion->input->files)
            break;
    }
    return 0;
}

/* A lone file may lie in any folder, which may be large. So that is listed only if it looks like a model's: a
 * framework has recognised the file, or there is a config.json. */
static int take_from_beside_lone_file(struct ck_conversion *conversion, bool is_recognised,
                                      struct ck_error *err)
{
    struct ck_member *config = NULL, *folder = NULL;
    int rc = is_recognised ? 0 : ck_find_by_lone_file(conversion->input, "config.json", &config, err);
    if (rc == 0 && (is_recognised || config))
        rc = ck_find_by_lone_file(conversion->input, "", &folder, err);
    if (rc < 0)
        return ck_error_is_confined(err) ? 0 : -1;
    return ck_take_folder(conversion, folder, err);
}

int ck_choose_assets(struct ck_conversion *conversion, const struct ck_framework *framework,
                     struct ck_error *err)
{
    if (keep_given(conversion, err) < 0)
        return -1;
    if (framework && framework->add_tokenizer && !ck_has_tokenizer(conversion->derivation.output) &&
        framework->add_tokenizer(conversion, err) < 0)
        return -1;
    if (take_from_source(conversion, err) < 0)
        return -1;
    return take_from_beside_lone_file(conversion, framework != NULL, err);
}
