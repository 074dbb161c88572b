/* Megatron-Core as a framework of to=hf. The settings give most of the spec, and the stored embedding gives
 * the vocabulary. */
#include "base/number.h"
#include "derive/copies.h"
#include "derive/frameworks/megatron.h"
#include "derive/frameworks/prefixed.h"
#include "derive/hf/framework.h"

/* The greatest tensor parallel size that a source without settings is taken to have been padded for. */
#define MOST_TENSOR_RANKS 64

/* An export to transformers' layout may keep the settings of the run that it came from. */
static bool is_exported(const struct ck_checkpoint *input)
{
    if (!ck_is_transformers_folder(input) && !ck_tensor_ending_in(input, "self_attn.o_proj.weight"))
        return false;
    /* These are in the keys of Megatron-Core, and of the models before it. */
    for (size_t i = 0; i < input->tensors.count; i++) {
        const char *key = input->tensors.items[i]->key.data;
        if (strstr(key, ".self_attention.linear_") || strstr(key, "language_model.embedding."))
            return false;
    }
    return true;
}

static int probe(struct ck_conversion *conversion, struct ck_error *err)
{
    if (is_exported(conversion->input))
        return 0;
    enum ck_megatron_writer *writer = ck_make(conversion->arena, enum ck_megatron_writer, err);
    int found =
        writer ? ck_megatron_settings(&conversion->settings, conversion->input, conversion->arena, err) : -1;
    if (found < 0)
        return -1;
    *writer = (enum ck_megatron_writer)found;
    conversion->state = writer;
    return found != CK_NO_MEGATRON_SETTINGS ||
           ck_tensor_ending_in(conversion->input, "self_attention.linear_qkv.weight");
}

/* Megatron pads the vocabulary to a multiple of a setting times the tensor parallel size. */
static void read_vocabulary(struct ck_conversion *conversion, uint64_t rows)
{
    struct ck_settings *settings = &conversion->settings;
    uint64_t unit = ck_setting_count(settings, "make_vocab_size_divisible_by", 128) *
                    ck_setting_count(settings, "tensor_model_parallel_size", 1);
    uint64_t size = ck_setting_count(settings, "vocab_size", rows);
    bool pads_to_rows = size == rows || ck_divide_up(size, unit) * unit == rows;
    /* Up to 0.17, the NullTokenizer has one token more than vocab_size says. */
    bool is_one_short = strcmp(ck_setting_word(settings, "tokenizer_type", ""), "NullTokenizer") == 0;
    if (ck_setting_is_stated(settings, "vocab_size") && !pads_to_rows)
        ck_setting_refuse(settings, "vocab_size",
                          "the embedding has %" PRIu64
                          " rows, and that does not pad to them in multiples of %" PRIu64
                          " (make_vocab_size_divisible_by times tensor_model_parallel_size)",
                          rows, unit);
    else if (size > rows)
        ck_setting_refuse(settings, "vocab_size", "the embedding has only %" PRIu64 " rows", rows);
    bool is_true = pads_to_rows && (!is_one_short || ck_setting_is_stated(settings, "vocab_size"));
    conversion->spec.vocabulary = is_true ? size : rows;
    conversion->padding_unit = unit;
}

/* Describes a model whose settings were not saved, as verl and NeMo 2's weights/ folder leave it. */
static int describe_by_given_config(struct ck_conversion *conversion, uint64_t rows, struct ck_error *err)
{
    struct ck_settings *settings = &conversion->settings;
    const struct ck_checkpoint *input = conversion->input;
    for (size_t i = 0; i < input->warnings.count; i++)
        if (input->warnings.items[i].kind == CK_INCOMPLETE)
            return ck_damaged(err, "the model's settings may be among what is lost: %s",
                              input->warnings.items[i].message);
    if (!conversion->given_config)
        return ck_fail(
            err, CK_USAGE,
            "the source does not record the model's settings; open the folder above it if that has "
            "context/ or model_config.yaml, or give the folder that has the model's config.json with "
            "the option assets=DIR");
    if (ck_conversion_use_given_config(conversion, err) < 0)
        return -1;
    conversion->spec.is_rotary_interleaved = ck_setting_flag(settings, "rotary_interleaved", false);
    uint64_t size = conversion->spec.vocabulary;
    uint64_t unit = ck_setting_count(settings, "make_vocab_size_divisible_by", 128);
    if (rows && rows != size && (rows < size || rows % unit || rows - size >= unit * MOST_TENSOR_RANKS))
        return ck_fail(err, CK_USAGE,
                       "config.json is another model's: its vocab_size is %" PRIu64
                       ", and the embedding has %" PRIu64 " rows",
                       size, rows);
    return 0;
}

static void describe_by_settings(struct ck_conversion *conversion, enum ck_megatron_writer writer,
                                 uint64_t rows)
{
    struct ck_settings *settings = &conversion->settings;
    ck_megatron_refuse_other_code(settings, writer);
    ck_megatron_refuse_unusual(settings, writer);
    ck_megatron_read_spec(settings, writer, &conversion->spec);
    if (rows)
        read_vocabulary(conversion, rows);
    else if (ck_setting(settings, "vocab_size"))
        conversion->spec.vocabulary = ck_setting_count(settings, "vocab_size", CK_REQUIRED);
    else
        conversion->spec.vocabulary = ck_setting_count(settings, "padded_vocab_size", 1);
}

/* The rules leave out the head of a tied model, so a head that is stored must be the embedding's copy. */
static int check_tied_head(struct ck_conversion *conversion, const struct ck_tensor *embedding,
                           const char *setting, struct ck_error *err)
{
    const struct ck_tensor *head = ck_tensor_ending_in(conversion->input, "output_layer.weight");
    if (!conversion->spec.is_tied || !embedding || !head)
        return 0;
    int rc = ck_tensors_differ(conversion->input, embedding, head, err);
    if (rc <= 0)
        return rc;
    return ck_fail(err, CK_UNSUPPORTED,
                   "%s ties the head to the embedding, but \"%.200s\" is no copy of that", setting,
                   head->key.data);
}

static int describe(struct ck_conversion *conversion, struct ck_error *err)
{
    const enum ck_megatron_writer *writer = conversion->state;
    const struct ck_tensor *embedding = ck_tensor_ending_in(conversion->input, "word_embeddings.weight");
    /* A fork may have another name for the embedding, and must then have the right vocab_size. */
    uint64_t rows = embedding && embedding->ndim ? embedding->shape[0] : 0;
    if (*writer != CK_NO_MEGATRON_SETTINGS) {
        describe_by_settings(conversion, *writer, rows);
        return check_tied_head(conversion, embedding, ck_megatron_tied_setting(*writer), err);
    }
    if (describe_by_given_config(conversion, rows, err) < 0)
        return -1;
    return check_tied_head(conversion, embedding, "tie_word_embeddings in config.json", err);
}

const struct ck_framework ck_framework_megatron = {
    .name = "Megatron",
    .rules = "megatron.rules",
    .probe = probe,
    .describe = describe,
    .add_tokenizer = ck_megatron_add_tokenizer,
};
