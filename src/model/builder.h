/* The builder is how a format fills in a checkpoint. The format says where bytes lie, and the builder checks
 * what it is told. Damage to one tensor is recorded on that tensor, and is no failure. Whatever is passed in
 * is copied, except shards, sources, checksums and objects, which must live in the checkpoint's arena. One
 * thread uses a builder at a time. */
#pragma once

#include "base/keys.h"
#include "model/checkpoint.h"
#include "model/selection.h"

/* A checkpoint that is being filled in. To start one, set `checkpoint` and zero the rest. */
struct ck_builder {
    struct ck_checkpoint *checkpoint;
    /* It holds what is needed only until ck_builder_free. */
    struct ck_arena scratch;
    struct ck_keys tensor_keys, object_keys;
    /* Every tensor that was added, until ck_builder_finish drops those that are not selected. */
    CK_ARRAY(struct ck_tensor *) tensors;
    CK_ARRAY(struct ck_problem) lost_files;
    /* The pieces of all tensors, which CK_MAX_PIECES limits. */
    uint64_t piece_count;
    /* The room that is left for deferred pieces. It lies outside the arena, whose huge pages would make it
     * resident before it is touched. */
    char *room;
    size_t room_size;
};

/* A format's description of one stored array, from which the builder makes a chunk. */
struct ck_stored {
    struct ck_shard *shard;
    /* The range of the shard that the array needs, where that is known. */
    uint64_t offset, length;
    /* Where its elements lie, or NULL to have the shard locate them on first use. */
    const struct ck_layout *layout;
    /* Its shape, or NULL if that is the shape of its box. */
    const struct ck_shape *shape;
};

/* Adds a tensor with no pieces yet, and returns it, or NULL on failure. It lives as long as the checkpoint. A
 * key that is taken gains the first free one of "~2", "~3" and so on. */
struct ck_tensor *ck_builder_add_tensor(struct ck_builder *builder, struct ck_text key, enum ck_dtype dtype,
                                        const struct ck_shape *shape, struct ck_error *err);
/* Returns the tensor with this stored key, or NULL. */
struct ck_tensor *ck_builder_find(const struct ck_builder *builder, struct ck_text key);

/* Records that a stored array holds a box of the tensor, or the whole tensor if `box` is NULL. An empty box
 * is ignored. */
int ck_builder_place(struct ck_builder *builder, struct ck_tensor *tensor, const struct ck_box *box,
                     struct ck_stored stored, struct ck_error *err);
/* Records that a flat stored array holds the elements of a box in C order, from position `first` on. A NULL
 * `box` is the whole tensor, and `stored.shape` is required. An array that is not flat, or does not fit in
 * the box, makes the tensor unreadable. */
int ck_builder_place_run(struct ck_builder *builder, struct ck_tensor *tensor, const struct ck_box *box,
                         uint64_t first, struct ck_stored stored, struct ck_error *err);
/* Adds a tensor that has all of another's pieces, or its problem, under a second key. */
int ck_builder_add_alias(struct ck_builder *builder, struct ck_text key, const struct ck_tensor *target,
                         struct ck_error *err);
/* Grows a tensor's shape to reach the end of a box. It is for formats that do not store the whole shape. */
void ck_tensor_extend(struct ck_tensor *tensor, const struct ck_box *box);

/* Makes all of a tensor unreadable, for the formatted reason, unless it already is. Returns 0 so that loading
 * goes on, or -1 if memory runs out. */
int ck_builder_mark_unreadable(struct ck_builder *builder, struct ck_tensor *tensor, struct ck_error *err,
                               const char *format, ...) CK_PRINTF(4);
/* If the error in `err` is confined, makes it this tensor's problem and returns 0 so that loading goes on.
 * Any other error, such as a transient one, gains the tensor's key, and the result is -1. */
int ck_builder_record_error(struct ck_builder *builder, struct ck_tensor *tensor, struct ck_error *err);
/* Adds an unreadable tensor whose dtype or shape is not known, so that its key is reported as a problem but
 * is not listed. Returns it, or NULL on failure. */
struct ck_tensor *ck_builder_add_unknown(struct ck_builder *builder, struct ck_text key, const char *reason,
                                         struct ck_error *err);
/* Records a problem with a file whose keys cannot be known. `label` is the prefix that they would have had,
 * or else the file's name. */
int ck_builder_add_lost_file(struct ck_builder *builder, const char *label, const char *reason,
                             struct ck_error *err);

/* Adds an object to the checkpoint, and sets its key. */
int ck_builder_add_object(struct ck_builder *builder, struct ck_text key, struct ck_object *object,
                          struct ck_error *err);
/* Adds a checksum to those that verifying the checkpoint will check. */
int ck_builder_add_checksum(struct ck_builder *builder, const struct ck_checksum *checksum,
                            struct ck_error *err);
/* Adds a formatted warning to the checkpoint. */
int ck_builder_warn(struct ck_builder *builder, enum ck_warning_kind kind, struct ck_error *err,
                    const char *format, ...) CK_PRINTF(4);

/* Applies the selection, sorts the keys, checks each selected tensor's pieces, and fills in the checkpoint's
 * tensors, totals and problems. Call it once, when everything has been added. */
int ck_builder_finish(struct ck_builder *builder, const struct ck_selection *selection, struct ck_error *err);
/* Frees the builder's own memory, whether or not it finished. The checkpoint stays. */
void ck_builder_free(struct ck_builder *builder);

/* Returns a copy in `arena` of a layout and its `ndim` strides, or NULL if memory runs out. */
struct ck_layout *ck_layout_copy(struct ck_arena *arena, const struct ck_layout *layout, int ndim);
