/* Models that have transformers' own keys already, of any class, as a training script saves them:
 *
 *   state_dict.model.model.layers.0._checkpoint_wrapped_module.mlp.up_proj.weight
 *   `----prefix-----'               `--------wrapper----------'
 *
 * The prefix, the wrappers and the training state go, and config.json stays as it is given. What remains is
 * held to the base model among the assets, and to the inventory of a class that ckptfs knows. */
#pragma once

#include "derive/hf/framework.h"
#include "model/training_state.h"

/* Does all of a conversion whose source no framework has recognised. Returns 0 or -1; or 1 if the input is
 * the result already, as a folder that transformers wrote is. Such a folder never gets a `model_class`. */
int ck_convert_prefixed(struct ck_conversion *conversion, struct ck_error *err);
/* Whether the weights were loaded from files that transformers would load, beside their config.json. */
bool ck_is_transformers_folder(const struct ck_checkpoint *input);

/* The rest is shared by the files derive/frameworks/prefixed*.c. */

#define CK_HEAD "lm_head.weight"

/* A tensor of the source that is no training state. */
struct ck_weight {
    const struct ck_tensor *tensor;
    struct ck_text path; /* It is the key without wrappers, and ends in a NUL. */
    const char *key;     /* It is the path after the prefix, or NULL if the path does not start with that. */
};

/* The state of one such conversion. All of it lives in the conversion's arena. */
struct ck_prefixed {
    struct ck_conversion *conversion;
    const cJSON *config;
    const char *model_type, *class; /* `class` is the config's first architecture, or "". */
    bool is_known_class;            /* The conversion's spec describes the model. */
    bool is_folder;                 /* The weights lie in files that transformers would load. */
    CK_ARRAY(struct ck_weight) weights;
    bool has_fused_experts; /* One tensor holds all experts of a layer, as in transformers 5. */
    struct ck_text prefix;

    /* The base model's weights in their order, and by key. There are none if the assets have no weights. */
    CK_ARRAY(struct ck_base_weight *) base_weights;
    struct ck_map *base;
};

struct ck_base_weight {
    const char *key;
    const struct ck_tensor *tensor; /* It is NULL if its shape is not known, as from an index. */
    bool is_matched;
};

/* prefixed_keys.c tells what a key is. */

/* Whether a key is of a buffer that transformers once saved, and now computes. `tensor` may be NULL. */
bool ck_is_computed_buffer(const char *key, const struct ck_tensor *tensor);
/* Whether a key is one that transformers may tie to another. */
bool ck_may_be_tied(const char *key);
/* Whether a tensor is a counter, a single number or the like, rather than a layer's weight. */
bool ck_is_incidental(const struct ck_tensor *tensor);
/* Returns a key without its wrappers, in the arena. Its `data` is NULL if memory runs out. */
struct ck_text ck_unwrap_key(struct ck_arena *arena, struct ck_text key);

/* prefixed_prefix.c finds the prefix. */

/* Sets the prefix and each weight's `key`: by the base model, or else by the keys in `landmarks`, which ends
 * in NULL, or else by what the paths have in common. */
int ck_find_prefix(struct ck_prefixed *model, const char *const *landmarks, struct ck_error *err);
/* Returns the first weight whose `key` matches one of some globs, which have spaces between them; or NULL. */
const struct ck_weight *ck_find_weight(const struct ck_prefixed *model, const char *globs);
/* Returns a weight that lies beside a whole model that is still under a prefix, or NULL. It is for a prefix
 * that neither a base model nor landmarks gave. */
const struct ck_weight *ck_find_bystander(const struct ck_prefixed *model);

/* prefixed_config.c holds the result to config.json. */

/* Fails, naming a weight that has no place in the model. */
int ck_refuse_stray(const struct ck_weight *weight, struct ck_error *err);
/* Fails if the config is quantized and the weights are not, since transformers would take them for packed. */
int ck_check_quantization(const struct ck_prefixed *model, struct ck_error *err);
/* Checks what can be told of any class, and warns that this is not much. */
int ck_check_by_config(const struct ck_prefixed *model, struct ck_error *err);

/* prefixed_base.c holds the result to the base model. */

/* Whether a file has a name under which transformers looks for weights. */
bool ck_is_transformers_weights(const struct ck_member *file);
/* Fills in the base model, if the folder of the option `assets` has weights or their index. */
int ck_read_base(struct ck_prefixed *model, struct ck_error *err);
/* Returns the base model's weight with this key, or NULL. */
struct ck_base_weight *ck_base_weight_named(const struct ck_prefixed *model, const char *key);
/* Fails unless the result has the base model's keys and shapes, but for tied weights and computed buffers. */
int ck_check_against_base(struct ck_prefixed *model, struct ck_error *err);
