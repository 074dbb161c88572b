/* What HuggingFaceStorageWriter(save_distributed=True) leaves: safetensors files of pieces, with no index. */
#include "formats/loader.h"
#include "formats/safetensors.h"

static int add_piece(struct ck_loader *loader, struct ck_shard *shard,
                     const struct ck_safetensors_entry *entry, struct ck_error *err)
{
    struct ck_builder *builder = loader->builder;
    struct ck_tensor *tensor = ck_builder_find(builder, entry->key);
    struct ck_shape shape = ck_safetensors_shape(entry);
    if (!tensor && !(tensor = ck_builder_add_tensor(builder, entry->key, entry->dtype, &shape, err)))
        return -1;
    tensor->replicas = true;
    if (entry->dtype != tensor->dtype || entry->ndim != tensor->ndim)
        return ck_builder_break(builder, tensor, err,
                                "%s disagrees with another shard about its dtype or shape", shard->name);
    if (!entry->saved_offsets)
        return ck_builder_break(builder, tensor, err, "%s: DCP_SHARDING_INFO does not place its piece",
                                shard->name);
    struct ck_box box;
    memcpy(box.offset, entry->saved_offsets, tensor->ndim * sizeof(uint64_t));
    memcpy(box.size, entry->shape, tensor->ndim * sizeof(uint64_t));
    ck_tensor_extend(tensor, &box);
    return ck_safetensors_place(builder, tensor, &box, shard, entry, err);
}

/* The pieces alone give the shapes, so a damaged file would shrink tensors: it fails the whole. */
static int add_file(struct ck_loader *loader, struct ck_member *member, struct ck_error *err)
{
    struct ck_shard *shard = ck_loader_shard(loader, member, err);
    if (!shard || !shard->source)
        return shard ? ck_damaged(err, "%s", shard->problem) : -1;
    struct ck_arena scratch = {0};
    const struct ck_safetensors *header = ck_safetensors_parse(&scratch, shard->source, 0, err);
    int rc = header ? 0 : -1;
    for (size_t i = 0; rc == 0 && i < header->count; i++)
        rc = add_piece(loader, shard, &header->entries[i], err);
    ck_arena_free(&scratch);
    return rc;
}

int ck_read_dcp_safetensors(struct ck_loader *loader, struct ck_member *folder, struct ck_error *err)
{
    int found = 0;
    for (size_t i = 0; i < folder->child_count; i++) {
        if (!ck_match_numbered(folder->children[i]->name, "shard-#-model-#-of-#.safetensors", NULL))
            continue;
        if (add_file(loader, folder->children[i], err) < 0)
            return -1;
        found = 1;
    }
    if (found)
        ck_loader_set_format(loader, "dcp-safetensors");
    return found;
}
