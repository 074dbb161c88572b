#include "derive/frameworks/prefixed.h"

#include "base/number.h"
#include "derive/beside.h"
#include "derive/copies.h"
#include "derive/hf/assets.h"
#include "derive/hf/config.h"
#include "derive/hf/inventory.h"
#include "derive/hf/tokenizer.h"

/* One conversion, with what only this file needs. */
struct stripping {
    struct ck_prefixed model;
    struct ck_derivation *derivation;
    bool has_inventory; /* The class is known, and the keys are those that the inventory can judge. */
    bool is_unchanged;  /* It is a folder that transformers wrote, with nothing to take off or leave out. */
    CK_ARRAY(const struct ck_weight *) spares; /* Tied copies and computed buffers, which no check expects. */
};

static int read_config(struct ck_prefixed *model, struct ck_error *err)
{
    struct ck_conversion *conversion = model->conversion;
    if (ck_choose_assets(conversion, NULL, err) < 0 ||
        ck_read_asset(conversion->derivation.output, conversion->arena, "config.json", &model->config, err) <
            0)
        return -1;
    model->model_type = cJSON_GetStringValue(ck_json_get(model->config, "model_type"));
    if (!model->model_type)
        return ck_fail(
            err, CK_UNSUPPORTED,
            "it is no language model of a framework that ckptfs knows, and has no config.json with a "
            "model_type; if its keys are transformers' own, give the folder that has its config.json "
            "with the option assets=DIR");
    if (ck_after(conversion->input->format, "paddle"))
        return ck_fail(err, CK_UNSUPPORTED,
                       "Paddle stores its linear weights transposed, and this %.100s is no model whose "
                       "layout ckptfs knows",
                       model->model_type);
    const char *class =
        cJSON_GetStringValue(cJSON_GetArrayItem(ck_json_get(model->config, "architectures"), 0));
    model->class = class ? class : "";
    conversion->keeps_given_config = true;
    return 0;
}

/* Whether the config is of a class whose weights the spec predicts. If so, the spec is filled in. */
static bool read_spec(struct ck_prefixed *model)
{
    const cJSON *config = model->config, *sparse_step = ck_json_get(config, "decoder_sparse_step");
    if (ck_json_get(config, "auto_map") || cJSON_IsTrue(ck_json_get(config, "add_cross_attention")) ||
        cJSON_GetArraySize(ck_json_get(config, "mlp_only_layers")) ||
        (sparse_step && cJSON_GetNumberValue(sparse_step) != 1))
        return false;
    struct ck_spec spec;
    struct ck_error ignored;
    if (ck_spec_from_config(&spec, config, &ignored) < 0 ||
        (*model->class && strcmp(model->class, ck_classes[spec.class].name) != 0))
        return false;
    model->conversion->spec = spec;
    return true;
}

bool ck_is_transformers_folder(const struct ck_checkpoint *input)
{
    const struct ck_asset *config = ck_asset_named(input, "config.json");
    if (config && config->names_weights)
        return true;
    const struct ck_member *folder = input->folder;
    for (size_t i = 0; folder && ck_member_child(folder, "config.json") && i < folder->children.count; i++)
        if (folder->children.items[i]->holds_weights && ck_is_transformers_weights(folder->children.items[i]))
            return true;
    return false;
}

static int gather_weights(struct stripping *stripping, struct ck_error *err)
{
    struct ck_prefixed *model = &stripping->model;
    const struct ck_checkpoint *input = model->conversion->input;
    struct ck_arena *arena = model->conversion->arena;
    const char *average = NULL;
    bool has_layers = model->is_folder;
    for (size_t i = 0; i < input->tensors.count; i++) {
        const struct ck_tensor *tensor = input->tensors.items[i];
        if (ck_is_training_state(tensor->key.data)) {
            if (!average && ck_is_average(tensor->key.data))
                average = tensor->key.data;
            continue;
        }
        struct ck_weight weight = {.tensor = tensor, .path = ck_unwrap_key(arena, tensor->key)};
        if (!weight.path.data)
            return ck_no_memory(err);
        has_layers |= !ck_is_incidental(tensor);
        model->has_fused_experts |= ck_ends_with(weight.path.data, ".mlp.experts.gate_up_proj");
        if (ck_array_add(&model->weights, weight, arena, err) < 0)
            return -1;
    }
    if (!model->weights.count || !has_layers)
        return ck_fail(err, CK_UNSUPPORTED, "it holds no weights of a model");
    if (!average)
        return 0;
    return ck_builder_warn(&stripping->derivation->builder, CK_LEFT_OUT, err,
                           "the training state, which is left out, holds an average of the weights, such as "
                           "\"%.200s\"",
                           average);
}

static bool has_changes(const struct ck_prefixed *model)
{
    for (size_t i = 0; i < model->weights.count; i++)
        if (model->weights.items[i].path.size != model->weights.items[i].tensor->key.size)
            return true;
    return model->prefix.size || model->weights.count != model->conversion->input->tensors.count;
}

static int find_prefix(struct stripping *stripping, struct ck_error *err)
{
    static const char *const landmarks[] = {"model.embed_tokens.weight", "model.norm.weight",
                                            "transformer.wte.weight", "transformer.wpe.weight", NULL};
    static const char *const none[] = {NULL};
    struct ck_prefixed *model = &stripping->model;
    if (ck_find_prefix(model, model->is_known_class ? landmarks : none, err) < 0)
        return -1;
    /* transformers also loads a model's body alone, whose keys lack their first part. */
    stripping->has_inventory = model->is_known_class && !model->has_fused_experts &&
                               !ck_find_weight(model, "embed_tokens.weight wte.weight");
    stripping->is_unchanged = model->is_folder && !has_changes(model);
    return 0;
}

/* Refuses tensors that stand for a weight and are not that weight. */
static int check_whole(const struct stripping *stripping, const struct ck_weight *weight,
                       struct ck_error *err)
{
    const struct ck_tensor *tensor = weight->tensor;
    if (stripping->is_unchanged || (weight->key && ck_base_weight_named(&stripping->model, weight->key)))
        return 0;
    if (strstr(weight->path.data, ".lora_") || strstr(weight->path.data, ".modules_to_save."))
        return ck_fail(
            err, CK_UNSUPPORTED,
            "the weight \"%.200s\" is a LoRA adapter's, which transformers would pass over; merge it first",
            tensor->key.data);
    if (strstr(weight->path.data, "_flat_param") ||
        (!tensor->nbytes && ck_ends_with(weight->path.data, "weight")))
        return ck_fail(err, CK_UNSUPPORTED,
                       "the weight \"%.200s\" is flattened or empty, as one rank holds it", tensor->key.data);
    return 0;
}

/* Whether the checks expect no weight of this key, although a state dict has one where it is tied. */
static bool is_expected_to_be_tied(const struct stripping *stripping, const struct ck_weight *weight)
{
    const struct ck_prefixed *model = &stripping->model;
    const char *key = weight->key ? weight->key : weight->path.data;
    bool is_head = ck_ends_with(key, CK_HEAD);
    if (stripping->has_inventory)
        return weight->key && strcmp(key, CK_HEAD) == 0 && model->conversion->spec.is_tied;
    if (is_head && cJSON_IsFalse(ck_json_get(model->config, "tie_word_embeddings")))
        return false;
    return model->base_weights.count && ck_may_be_tied(key) &&
           !(weight->key && ck_base_weight_named(model, key));
}

/* Returns 1 if the model has another weight with the same values, 0 if it has not, or -1. */
static int has_twin(const struct stripping *stripping, const struct ck_weight *weight, struct ck_error *err)
{
    const struct ck_prefixed *model = &stripping->model;
    for (size_t i = 0; i < model->weights.count; i++) {
        const struct ck_weight *other = &model->weights.items[i];
        if (!other->key || (!stripping->has_inventory && !ck_base_weight_named(model, other->key)))
            continue;
        int rc = ck_is_copy_of(model->conversion->input, weight->tensor, other->tensor, err);
        if (rc != 0)
            return rc;
    }
    return 0;
}

/* Returns 1 if transformers makes this weight by itself, 0 if it does not, or -1. */
static int is_spare(const struct stripping *stripping, const struct ck_weight *weight, struct ck_error *err)
{
    const struct ck_prefixed *model = &stripping->model;
    if (weight->key && ck_is_computed_buffer(weight->key, weight->tensor))
        return stripping->has_inventory ||
               (model->base_weights.count && !ck_base_weight_named(model, weight->key));
    if (!is_expected_to_be_tied(stripping, weight))
        return 0;
    int rc = stripping->is_unchanged ? 1 : has_twin(stripping, weight, err);
    if (rc == 0 && weight->key && strcmp(weight->key, CK_HEAD) == 0)
        return ck_fail(
            err, CK_USAGE,
            "the weight \"%.200s\" is not the embedding, but the model of config.json ties the two; "
            "give one whose tie_word_embeddings is false",
            weight->tensor->key.data);
    return rc;
}

static int add_weight(struct stripping *stripping, const struct ck_weight *weight, struct ck_error *err)
{
    struct ck_text key = {weight->key, weight->path.size - stripping->model.prefix.size};
    return ck_derivation_add(stripping->derivation, key, weight->tensor, err);
}

static int add_weights(struct stripping *stripping, struct ck_error *err)
{
    struct ck_prefixed *model = &stripping->model;
    const struct ck_weight *incidental = NULL;
    for (size_t i = 0; i < model->weights.count; i++)
        if (check_whole(stripping, &model->weights.items[i], err) < 0)
            return -1;
    for (size_t i = 0; i < model->weights.count; i++) {
        const struct ck_weight *weight = &model->weights.items[i];
        int rc = is_spare(stripping, weight, err);
        if (rc > 0)
            rc = ck_array_add(&stripping->spares, weight, model->conversion->arena, err);
        else if (rc == 0 && weight->key)
            rc = add_weight(stripping, weight, err);
        else if (rc == 0 && !ck_is_incidental(weight->tensor))
            rc = ck_refuse_stray(weight, err);
        else if (rc == 0 && !incidental && ck_dtypes[weight->tensor->dtype].kind == CK_KIND_FLOAT)
            incidental = weight;
        if (rc < 0)
            return -1;
    }
    if (!incidental)
        return 0;
    return ck_builder_warn(&stripping->derivation->builder, CK_LEFT_OUT, err,
                           "single numbers outside the model are left out, such as \"%.200s\"",
                           incidental->tensor->key.data);
}

/* A tensor that is not listed, or a file whose keys are lost, may be any weight. */
static int refuse_lost(const struct ck_checkpoint *input, struct ck_error *err)
{
    for (size_t i = 0; i < input->problems.count; i++) {
        const struct ck_problem *problem = &input->problems.items[i];
        if (ck_is_unlisted_problem(input, problem) && !ck_is_training_state(problem->key.data))
            return ck_damaged(err, "\"%.200s\" cannot be read: %s", problem->key.data, problem->message);
    }
    return 0;
}

static int check(struct stripping *stripping, struct ck_error *err)
{
    struct ck_prefixed *model = &stripping->model;
    if (model->base_weights.count && ck_check_against_base(model, err) < 0)
        return -1;
    if (stripping->has_inventory)
        return ck_check_inventory(&stripping->derivation->builder, &model->conversion->spec, err);
    if (stripping->is_unchanged)
        return 0;
    if (ck_check_quantization(model, err) < 0)
        return -1;
    return model->base_weights.count ? 0 : ck_check_by_config(model, err);
}

/* Returns as ck_convert_prefixed does. With the option `assets`, the input lacks the folder's own files. */
static int keep_folder(struct stripping *stripping, struct ck_error *err)
{
    if (!stripping->derivation->input->assets_folder)
        return 1;
    for (size_t i = 0; i < stripping->spares.count; i++)
        if (add_weight(stripping, stripping->spares.items[i], err) < 0)
            return -1;
    return 0;
}

static int finish_model(struct ck_prefixed *model, struct ck_error *err)
{
    struct ck_conversion *conversion = model->conversion;
    struct ck_checkpoint *output = conversion->derivation.output;
    const char *name = *model->class ? model->class : model->model_type;
    output->model_class = ck_arena_string(&output->arena, name, strlen(name));
    if (!output->model_class)
        return ck_no_memory(err);
    /* A model of images or sound may have no tokenizer. */
    if (!ck_json_read_size(ck_json_get(model->config, "vocab_size"), &conversion->spec.vocabulary))
        return 0;
    return ck_complete_tokenizer(conversion, err);
}

int ck_convert_prefixed(struct ck_conversion *conversion, struct ck_error *err)
{
    struct stripping stripping = {
        .model = {.conversion = conversion, .is_folder = ck_is_transformers_folder(conversion->input)},
        .derivation = &conversion->derivation};
    struct ck_prefixed *model = &stripping.model;
    if (read_config(model, err) < 0 || refuse_lost(conversion->input, err) < 0)
        return -1;
    model->is_known_class = read_spec(model);
    if (gather_weights(&stripping, err) < 0 || ck_read_base(model, err) < 0 ||
        find_prefix(&stripping, err) < 0)
        return -1;
    /* There is nothing to hold such a folder to, and it may have very many keys to copy. */
    if (stripping.is_unchanged && !stripping.has_inventory && !conversion->input->assets_folder)
        return 1;
    if (add_weights(&stripping, err) < 0 || check(&stripping, err) < 0)
        return -1;
    return stripping.is_unchanged ? keep_folder(&stripping, err) : finish_model(model, err);
}
