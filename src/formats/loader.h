/* What the format readers share. */
#pragma once

#include <cJSON.h>

#include "formats/options.h"
#include "model/builder.h"

struct ck_loader {
    struct ck_builder *builder;
    struct ck_checkpoint *checkpoint;
    struct ck_arena *arena; /* the checkpoint's */
    const struct ck_options *options;
};

/* Looks at a listed folder. Returns 1 after loading it, 0 if it is not of this layout, or -1.
 * formats/layouts.c has the order in which they are tried. */
typedef int ck_layout_reader(struct ck_loader *loader, struct ck_member *folder, struct ck_error *err);

ck_layout_reader ck_read_tracker, ck_read_megatron, ck_read_unfinished_zarr, ck_read_nemo,
    ck_read_rank_folders, ck_read_dcp, ck_read_paddle, ck_read_model, ck_read_dcp_safetensors,
    ck_read_named_set, ck_read_diffusers, ck_read_hub_cache, ck_read_dtensor_ranks, ck_read_loose_files;

/* Tries them all. */
int ck_read_any(struct ck_loader *loader, struct ck_member *folder, struct ck_error *err);
/* Lists a child and applies a reader to it. Returns 0 if there is no such folder. */
int ck_read_subfolder(struct ck_loader *loader, struct ck_member *folder, const char *name,
                      ck_layout_reader *read, struct ck_error *err);

/* Turns a result of 0 or -1 into a layout reader's. */
static inline int ck_loaded(int rc)
{
    return rc < 0 ? -1 : 1;
}

/* Names how the weights are stored. If parts differ, the format is "mixed". */
void ck_loader_set_format(struct ck_loader *loader, const char *format);

/* A child that is not a folder, or NULL. */
struct ck_member *ck_file_named(const struct ck_member *folder, const char *name);
/* Whether a member is hidden, or is what macOS adds to an archive. */
bool ck_is_clutter(const struct ck_member *member);

/* A member's bytes. The mount then shows the checkpoint only to those who may read that member. */
struct ck_source *ck_loader_use(struct ck_loader *loader, const struct ck_member *member,
                                struct ck_error *err);
const cJSON *ck_loader_json(struct ck_loader *loader, struct ck_arena *scratch,
                            const struct ck_member *member, struct ck_error *err);
/* A short text file, without the white space around it. */
const char *ck_loader_line(struct ck_loader *loader, const struct ck_member *member, struct ck_error *err);

/* A shard for a member. One that cannot be read gives a shard with a `problem`. */
struct ck_shard *ck_loader_shard(struct ck_loader *loader, struct ck_member *member, struct ck_error *err);
/* The same for a path that the checkpoint names, where nothing may be. */
struct ck_shard *ck_loader_shard_at(struct ck_loader *loader, struct ck_member *folder, struct ck_text path,
                                    struct ck_error *err);
/* Gives a shard the error in hand as its problem, if that is a lasting one; any other stands, and this fails.
 */
int ck_loader_blame(struct ck_loader *loader, struct ck_shard *shard, struct ck_error *err);
