#include "model/builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"

static struct ck_arena *checkpoint_arena(struct ck_builder *builder)
{
    return &builder->checkpoint->arena;
}

struct ck_tensor *ck_builder_add_tensor(struct ck_builder *builder, struct ck_text key, enum ck_dtype dtype,
                                        const struct ck_shape *shape, struct ck_error *err)
{
    size_t shape_size = (size_t)shape->ndim * sizeof(uint64_t);
    struct ck_tensor *tensor = ck_arena_alloc(checkpoint_arena(builder), sizeof *tensor + shape_size);
    if (!ck_allocated(tensor, err))
        return NULL;
    *tensor =
        (struct ck_tensor){.dtype = dtype, .ndim = (uint8_t)shape->ndim, .shape = (uint64_t *)(tensor + 1)};
    memcpy(tensor->shape, shape->size, shape_size);
    if (ck_keys_claim(&builder->tensor_keys, checkpoint_arena(builder), key, tensor, &tensor->stored_key,
                      err) < 0)
        return NULL;
    tensor->key = tensor->stored_key;
    if (ck_array_add(&builder->tensors, tensor, &builder->scratch, err) < 0)
        return NULL;
    return tensor;
}

struct ck_tensor *ck_builder_find(const struct ck_builder *builder, struct ck_text key)
{
    return ck_map_get(&builder->tensor_keys.owners, key);
}

struct ck_layout *ck_layout_copy(struct ck_arena *arena, const struct ck_layout *layout, int ndim)
{
    size_t strides_size = layout->strides ? (size_t)ndim * sizeof(uint64_t) : 0;
    struct ck_layout *copy = ck_arena_alloc(arena, sizeof *copy + strides_size);
    if (!copy)
        return NULL;
    *copy = *layout;
    copy->strides = NULL;
    if (strides_size)
        copy->strides = memcpy(copy + 1, layout->strides, strides_size);
    return copy;
}

/* Returns the chunk for a stored array, or NULL if memory runs out. Unless the array has a shape of its own,
 * the chunk keeps `box_size`, which must live as long as the checkpoint. */
static struct ck_chunk *new_chunk(struct ck_builder *builder, const struct ck_tensor *tensor,
                                  struct ck_stored stored, const uint64_t *box_size)
{
    struct ck_arena *arena = checkpoint_arena(builder);
    int ndim = stored.shape ? stored.shape->ndim : tensor->ndim;
    struct ck_chunk *chunk = ck_arena_alloc(arena, sizeof *chunk);
    const struct ck_layout *layout = NULL;
    if (stored.layout)
        layout = ck_layout_copy(arena, stored.layout, ndim);
    const uint64_t *shape = box_size;
    if (stored.shape)
        shape = ck_arena_copy(arena, stored.shape->size, (size_t)ndim * sizeof *shape);
    if (!chunk || !shape || (stored.layout && !layout))
        return NULL;
    *chunk = (struct ck_chunk){.tensor = tensor,
                               .shard = stored.shard,
                               .offset = stored.offset,
                               .length = stored.length,
                               .shape = shape,
                               .layout = layout,
                               .ndim = (uint8_t)ndim};
    return chunk;
}

/* Adds a piece with this box, and returns it so that the caller can set its chunk; or NULL on failure. */
static struct ck_piece *add_piece(struct ck_builder *builder, struct ck_tensor *tensor,
                                  const uint64_t *offset, const uint64_t *size, struct ck_error *err)
{
    if (++builder->piece_count > CK_MAX_PIECES) {
        (void)ck_over_limit(err, "pieces", CK_MAX_PIECES);
        return NULL;
    }
    size_t half = tensor->ndim * sizeof(uint64_t);
    uint64_t *box = ck_arena_alloc(checkpoint_arena(builder), 2 * half);
    if (!ck_allocated(box, err))
        return NULL;
    memcpy(box, offset, half);
    memcpy(box + tensor->ndim, size, half);
    struct ck_pieces *pieces = ck_pieces_of(tensor);
    if (ck_array_add(pieces, (struct ck_piece){.box = box}, checkpoint_arena(builder), err) < 0)
        return NULL;
    return &pieces->items[pieces->count - 1];
}

/* Whether a source and an offset say all there is to say of an array. */
static bool is_plain(struct ck_stored stored)
{
    const struct ck_layout *layout = stored.layout;
    return !stored.shape && !stored.offset && !stored.length && layout && !layout->strides &&
           !layout->checksum && !layout->flags;
}

static int defer_piece(struct ck_builder *builder, struct ck_tensor *tensor, struct ck_stored stored,
                       struct ck_error *err)
{
    if (++builder->piece_count > CK_MAX_PIECES)
        return ck_over_limit(err, "pieces", CK_MAX_PIECES);
    size_t size = ck_deferred_size(tensor->ndim);
    if (builder->room_size < size) {
        size_t grown = size * (builder->tensors.count + 1);
        char *room = ck_allocated(malloc(grown), err);
        if (!room || ck_arena_defer(checkpoint_arena(builder), free, room, err) < 0)
            return -1;
        builder->room = room;
        builder->room_size = grown;
    }
    tensor->pieces.deferred = (struct ck_deferred_piece){.shard = stored.shard,
                                                         .source = stored.layout->source,
                                                         .offset = stored.layout->offset,
                                                         .room = builder->room};
    tensor->pieces_state = CK_PIECES_DEFERRED;
    builder->room += size;
    builder->room_size -= size;
    return 0;
}

static const uint64_t origin[CK_MAX_DIMS];

int ck_builder_place(struct ck_builder *builder, struct ck_tensor *tensor, const struct ck_box *box,
                     struct ck_stored stored, struct ck_error *err)
{
    const uint64_t *size = box ? box->size : tensor->shape;
    if (!ck_volume(size, tensor->ndim))
        return 0;
    if (!box && !ck_pieces_of(tensor)->count && is_plain(stored))
        return defer_piece(builder, tensor, stored, err);
    struct ck_piece *piece = add_piece(builder, tensor, box ? box->offset : origin, size, err);
    if (!piece)
        return -1;
    piece->chunk = new_chunk(builder, tensor, stored, piece->box + tensor->ndim);
    return piece->chunk ? 0 : ck_no_memory(err);
}

/* Returns the placement of a part of a block that starts at position `first` of a chunk, which is a flat run
 * of the block along its own last axis. */
static const struct ck_placement *place_in_run(struct ck_builder *builder, const struct ck_chunk *chunk,
                                               uint64_t first, const uint64_t *block_size)
{
    int ndim = chunk->tensor->ndim;
    uint8_t last_axis = chunk->ndim ? (uint8_t)(chunk->ndim - 1) : 0;
    uint64_t start[CK_MAX_DIMS] = {0}, strides[CK_MAX_DIMS];
    struct ck_step steps[CK_MAX_DIMS];
    start[last_axis] = first;
    ck_c_strides(strides, block_size, ndim, 1);
    for (int i = 0; i < ndim; i++)
        steps[i] = (struct ck_step){.size = strides[i], .chunk_axis = last_axis};
    return ck_placement_new(checkpoint_arena(builder), start, chunk->ndim, steps, ndim);
}

int ck_builder_place_run(struct ck_builder *builder, struct ck_tensor *tensor, const struct ck_box *box,
                         uint64_t first, struct ck_stored stored, struct ck_error *err)
{
    const uint64_t *corner = box ? box->offset : origin;
    const uint64_t *size = box ? box->size : tensor->shape;
    uint64_t length = ck_volume(stored.shape->size, stored.shape->ndim);
    uint64_t volume = ck_volume(size, tensor->ndim);
    bool is_flat = !stored.shape->ndim || stored.shape->size[stored.shape->ndim - 1] == length;
    if (!length)
        return 0;
    if (!is_flat || volume == UINT64_MAX || !ck_range_fits(first, length, volume))
        return ck_builder_mark_unreadable(builder, tensor, err,
                                          "%s: a flattened range lies outside its block", stored.shard->name);
    struct ck_chunk *chunk = new_chunk(builder, tensor, stored, NULL);
    if (!chunk)
        return ck_no_memory(err);

    /* A run is not a box, so it becomes several pieces that share the chunk. */
    for (uint64_t done = 0, part_volume; done < length; done += part_volume) {
        struct ck_box part;
        part_volume = ck_next_box(&part, first + done, first + length, size, tensor->ndim);
        for (int i = 0; i < tensor->ndim; i++)
            part.offset[i] = ck_add(part.offset[i], corner[i]);
        const struct ck_placement *placement = place_in_run(builder, chunk, done, size);
        if (!placement)
            return ck_no_memory(err);
        struct ck_piece *piece = add_piece(builder, tensor, part.offset, part.size, err);
        if (!piece)
            return -1;
        piece->chunk = chunk;
        piece->placement = placement;
    }
    return 0;
}

int ck_builder_add_alias(struct ck_builder *builder, struct ck_text key, const struct ck_tensor *target,
                         struct ck_error *err)
{
    const struct ck_pieces *pieces = ck_pieces_of(target);
    builder->piece_count += pieces->count;
    if (builder->piece_count > CK_MAX_PIECES)
        return ck_over_limit(err, "pieces", CK_MAX_PIECES);
    struct ck_shape shape = {.ndim = target->ndim};
    memcpy(shape.size, target->shape, target->ndim * sizeof *shape.size);
    struct ck_tensor *alias = ck_builder_add_tensor(builder, key, target->dtype, &shape, err);
    if (!alias)
        return -1;
    alias->broken = target->broken;
    alias->problem = target->problem;
    alias->replicas = target->replicas;
    return ck_array_extend(ck_pieces_of(alias), pieces, checkpoint_arena(builder), err);
}

void ck_tensor_extend(struct ck_tensor *tensor, const struct ck_box *box)
{
    /* An empty box may start past the end, so only its other axes count. */
    for (int i = 0; i < tensor->ndim; i++)
        if (box->size[i])
            tensor->shape[i] = ck_max(tensor->shape[i], ck_add(box->offset[i], box->size[i]));
}

/* Formats a message into the checkpoint's arena, cut to the length of an error's text. */
static const char *keep_message(struct ck_builder *builder, const char *format, va_list args)
{
    char text[sizeof((struct ck_error *)NULL)->text];
    vsnprintf(text, sizeof text, format, args);
    return ck_arena_string(checkpoint_arena(builder), text, strlen(text));
}

int ck_builder_mark_unreadable(struct ck_builder *builder, struct ck_tensor *tensor, struct ck_error *err,
                               const char *format, ...)
{
    if (tensor->broken)
        return 0;
    va_list args;
    va_start(args, format);
    tensor->problem = keep_message(builder, format, args);
    va_end(args);
    tensor->broken = true;
    return tensor->problem ? 0 : ck_no_memory(err);
}

int ck_builder_record_error(struct ck_builder *builder, struct ck_tensor *tensor, struct ck_error *err)
{
    if (!ck_error_is_confined(err))
        return ck_wrap(err, "tensor \"%.200s\"", tensor->key.data);
    return ck_builder_mark_unreadable(builder, tensor, err, "%s", err->text);
}

struct ck_tensor *ck_builder_add_unknown(struct ck_builder *builder, struct ck_text key, const char *reason,
                                         struct ck_error *err)
{
    struct ck_tensor *tensor = ck_builder_add_tensor(builder, key, CK_DTYPE_NONE, &(struct ck_shape){0}, err);
    if (!tensor || ck_builder_mark_unreadable(builder, tensor, err, "%s", reason) < 0)
        return NULL;
    return tensor;
}

int ck_builder_add_lost_file(struct ck_builder *builder, const char *label, const char *reason,
                             struct ck_error *err)
{
    label = ck_arena_string(checkpoint_arena(builder), label, strlen(label));
    reason = ck_arena_string(checkpoint_arena(builder), reason, strlen(reason));
    if (!label || !reason)
        return ck_no_memory(err);
    struct ck_problem lost = {.key = ck_text_of(label), .message = reason};
    return ck_array_add(&builder->lost_files, lost, &builder->scratch, err);
}

int ck_builder_add_object(struct ck_builder *builder, struct ck_text key, struct ck_object *object,
                          struct ck_error *err)
{
    if (ck_array_add(&builder->checkpoint->objects, object, checkpoint_arena(builder), err) < 0)
        return -1;
    return ck_keys_claim(&builder->object_keys, checkpoint_arena(builder), key, object, &object->key, err);
}

int ck_builder_add_checksum(struct ck_builder *builder, const struct ck_checksum *checksum,
                            struct ck_error *err)
{
    return ck_array_add(&builder->checkpoint->checksums, checksum, checkpoint_arena(builder), err);
}

int ck_builder_warn(struct ck_builder *builder, enum ck_warning_kind kind, struct ck_error *err,
                    const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct ck_warning warning = {.kind = kind, .message = keep_message(builder, format, args)};
    va_end(args);
    if (!warning.message)
        return ck_no_memory(err);
    return ck_array_add(&builder->checkpoint->warnings, warning, checkpoint_arena(builder), err);
}

void ck_builder_free(struct ck_builder *builder)
{
    ck_keys_free(&builder->tensor_keys);
    ck_keys_free(&builder->object_keys);
    ck_arena_free(&builder->scratch);
}
