/* Loads one GGUF file. header.c shows the format.
 *
 * A block-quantized tensor is shown as its bytes: it is uint8, and its last size counts the bytes of a row.
 */
#include "formats/gguf/file.h"

#include "base/json_writer.h"
#include "base/number.h"
#include "formats/gguf/types.h"

/* An entry of the metadata, which is read when its JSON is wanted. */
struct entry_object {
    struct ck_object object;
    struct ck_source *source;
    uint64_t offset;
    uint32_t type;
};

static int render(struct ck_object *object, struct ck_buffer *out, struct ck_error *err)
{
    const struct entry_object *entry = (struct entry_object *)object;
    return ck_gguf_render(entry->source, entry->type, entry->offset, out, err);
}

int ck_gguf_add_objects(struct ck_loader *loader, const struct ck_weights *weights,
                        const struct ck_gguf *header, struct ck_error *err)
{
    for (size_t i = 0; i < header->entries.count; i++) {
        const struct ck_gguf_entry *entry = &header->entries.items[i];
        struct entry_object *kept = ck_make(loader->arena, struct entry_object, err);
        struct ck_text key;
        if (!kept || ck_prefixed_key(loader, weights->prefix, entry->key, &key, err) < 0)
            return -1;
        *kept = (struct entry_object){.object = {.render = render},
                                      .source = weights->shard->source,
                                      .offset = entry->offset,
                                      .type = entry->type};
        if (ck_builder_add_object(loader->builder, key, &kept->object, err) < 0)
            return -1;
    }
    return 0;
}

/* Returns the number of values in a row. A tensor with no axes is one value. */
static uint64_t row_length(const struct ck_gguf_tensor *stored)
{
    return stored->ndim ? stored->shape[stored->ndim - 1] : 1;
}

static struct ck_shape shown_shape(const struct ck_gguf_tensor *stored, const struct ck_gguf_type *type)
{
    struct ck_shape shape = {.ndim = stored->ndim};
    memcpy(shape.size, stored->shape, (size_t)stored->ndim * sizeof *shape.size);
    if (type->block_values > 1 && shape.ndim)
        shape.size[shape.ndim - 1] = ck_multiply(row_length(stored) / type->block_values, type->block_bytes);
    return shape;
}

static uint64_t bytes_of(const struct ck_gguf_tensor *stored, const struct ck_gguf_type *type)
{
    struct ck_shape shape = shown_shape(stored, type);
    return ck_dtype_bytes(type->dtype, shape.size, shape.ndim);
}

/* Returns the offset in the file at which the last tensor of a known type ends, or 0 if there is none. */
static uint64_t data_end(const struct ck_gguf *header)
{
    uint64_t end = 0;
    for (size_t i = 0; i < header->tensors.count; i++) {
        const struct ck_gguf_tensor *stored = &header->tensors.items[i];
        const struct ck_gguf_type *type = ck_gguf_type_of(stored->type);
        if (type)
            end = ck_max(end, ck_add(ck_add(header->data_offset, stored->offset), bytes_of(stored, type)));
    }
    return end;
}

/* Whether a file has just the size that the default alignment gives it. That cannot be told if the last
 * tensor is of an unknown type. */
static bool has_default_size(const struct ck_gguf *header, uint64_t size)
{
    uint64_t end = data_end(header);
    for (size_t i = 0; i < header->tensors.count; i++) {
        const struct ck_gguf_tensor *stored = &header->tensors.items[i];
        if (!ck_gguf_type_of(stored->type) && ck_add(header->data_offset, stored->offset) >= end)
            return false;
    }
    return size == ck_multiply(ck_divide_up(end, CK_GGUF_ALIGNMENT), CK_GGUF_ALIGNMENT);
}

/* Whether the data of a part that records no alignment may start elsewhere than the default says. A larger
 * alignment leaves bytes over, and a smaller one lacks a few. A part that is cut short may have had either.
 */
static bool may_start_elsewhere(const struct ck_gguf *header, uint64_t size, uint64_t first_alignment)
{
    bool starts_alike = first_alignment && first_alignment % CK_GGUF_ALIGNMENT == 0 &&
                        header->data_offset % first_alignment == 0;
    return !starts_alike && !has_default_size(header, size);
}

int ck_gguf_check_alignment(const struct ck_shard *shard, const struct ck_gguf *header,
                            uint64_t first_alignment, struct ck_error *err)
{
    const struct ck_gguf_entry *index = ck_gguf_find(header, "split.no");
    bool is_later_part = index && index->integer > 0;
    if (!is_later_part || !header->tensors.count || ck_gguf_find(header, "general.alignment") ||
        !may_start_elsewhere(header, shard->source->size, first_alignment))
        return 0;
    return ck_damaged(err,
                      "%s: this part records no alignment, and its size does not confirm the default, so the "
                      "place of its data is not known%s",
                      shard->name, first_alignment ? "" : "; open it in a folder with the first part");
}

/* Marks a tensor as blocks, and describes them for meta/NAME.json. */
static int describe_blocks(struct ck_loader *loader, struct ck_tensor *tensor,
                           const struct ck_gguf_tensor *stored, const struct ck_gguf_type *type,
                           struct ck_error *err)
{
    struct ck_buffer text = {0};
    struct ck_json_writer json = {.out = &text};
    ck_json_string(ck_json_member(&json, "block_type"), type->name);
    ck_json_count(ck_json_member(&json, "block_values"), type->block_values);
    ck_json_count(ck_json_member(&json, "block_bytes"), type->block_bytes);
    ck_json_sizes(ck_json_member(&json, "value_shape"), stored->shape, stored->ndim);
    tensor->block_type = type->name;
    tensor->details = text.failed ? NULL : ck_arena_string(loader->arena, text.data, text.size);
    ck_buffer_free(&text);
    return tensor->details ? 0 : ck_no_memory(err);
}

/* Fails unless a tensor's type is known and fits its shape, and its size is possible. */
static int check_type(const struct ck_gguf_tensor *stored, const struct ck_gguf_type *type, const char *file,
                      struct ck_error *err)
{
    if (!type)
        return ck_fail(err, CK_UNSUPPORTED, "%s: the GGUF type %" PRIu32 " is not supported", file,
                       stored->type);
    if (row_length(stored) % type->block_values)
        return ck_damaged(err, "%s: a row of %" PRIu64 " values is not whole blocks of %s", file,
                          row_length(stored), type->name);
    if (bytes_of(stored, type) > CK_MAX_TENSOR_BYTES)
        return ck_damaged(err, "%s: its shape is larger than any file", file);
    return 0;
}

static int add_tensor(struct ck_loader *loader, const struct ck_weights *weights,
                      const struct ck_gguf *header, const struct ck_gguf_tensor *stored, struct ck_error *err)
{
    struct ck_builder *builder = loader->builder;
    struct ck_shard *shard = weights->shard;
    const struct ck_gguf_type *type = ck_gguf_type_of(stored->type);
    struct ck_text key;
    struct ck_error problem;
    if (ck_prefixed_key(loader, weights->prefix, stored->name, &key, err) < 0)
        return -1;
    if (check_type(stored, type, shard->name, &problem) < 0)
        return ck_builder_add_unknown(builder, key, problem.text, err) ? 0 : -1;
    struct ck_shape shape = shown_shape(stored, type);
    struct ck_tensor *tensor = ck_builder_add_tensor(builder, key, type->dtype, &shape, err);
    if (!tensor || (type->block_values > 1 && describe_blocks(loader, tensor, stored, type, err) < 0))
        return -1;
    if (stored->offset % header->alignment)
        return ck_builder_mark_unreadable(builder, tensor, err,
                                          "%s: its offset is no multiple of the alignment, %" PRIu64,
                                          shard->name, header->alignment);
    struct ck_layout layout = {.source = shard->source,
                               .offset = ck_add(header->data_offset, stored->offset)};
    struct ck_stored place = {
        .shard = shard, .offset = layout.offset, .length = bytes_of(stored, type), .layout = &layout};
    return ck_builder_place(builder, tensor, NULL, place, err);
}

int ck_gguf_add_tensors(struct ck_loader *loader, const struct ck_weights *weights,
                        const struct ck_gguf *header, struct ck_error *err)
{
    ck_loader_set_format(loader, "gguf");
    loader->checkpoint->has_engine_layout = true;
    for (size_t i = 0; i < header->tensors.count; i++) {
        const struct ck_gguf_tensor *stored = &header->tensors.items[i];
        bool is_wanted = !weights->accept || weights->accept(weights->context, stored->name);
        if (is_wanted && add_tensor(loader, weights, header, stored, err) < 0)
            return -1;
    }
    return 0;
}

/* A name such as NAME.gguf.part1of2 says that the rest of the bytes are in other files. */
static int check_not_first_bytes(const struct ck_shard *shard, const struct ck_gguf *header,
                                 struct ck_error *err)
{
    bool has_suffix = strstr(shard->name, ".gguf") && !ck_ends_with(shard->name, ".gguf");
    if (has_suffix && data_end(header) > shard->source->size)
        return ck_damaged(err, "%s: only the start of a GGUF file", shard->name);
    return 0;
}

/* Warns of a part that is loaded without the others, unless its name already brings a warning. */
static int warn_if_part(struct ck_loader *loader, const struct ck_weights *weights,
                        const struct ck_gguf *header, struct ck_error *err)
{
    const struct ck_shard *shard = weights->shard;
    const struct ck_gguf_entry *count = ck_gguf_find(header, "split.count");
    bool is_lone_and_named = !loader->roots.count && strstr(shard->name, "-of-");
    if (!count || count->integer <= 1 || is_lone_and_named)
        return 0;
    bool is_all_of_folder = loader->roots.count && !*weights->prefix;
    return ck_builder_warn(loader->builder, is_all_of_folder ? CK_INCOMPLETE : CK_LEFT_OUT, err,
                           "%s is one of %" PRIu64 " parts of a model; they are joined in a folder, under "
                           "names of the form NAME-00001-of-%05" PRIu64 ".gguf",
                           shard->name, count->integer, count->integer);
}

int ck_gguf_load_file(struct ck_loader *loader, const struct ck_weights *weights, struct ck_error *err)
{
    struct ck_gguf header;
    if (ck_gguf_parse(&weights->file->arena, weights->shard->source, &header, err) < 0 ||
        check_not_first_bytes(weights->shard, &header, err) < 0 ||
        ck_gguf_check_alignment(weights->shard, &header, 0, err) < 0 ||
        ck_gguf_add_tensors(loader, weights, &header, err) < 0 ||
        ck_gguf_add_objects(loader, weights, &header, err) < 0)
        return -1;
    return ck_loaded(warn_if_part(loader, weights, &header, err));
}
