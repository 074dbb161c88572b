/* PyTorch distributed checkpoints (DCP) of torch 1.13 to 2.13, and Megatron Core's torch_dist of 0.6 to 0.19.
 *
 *   .metadata       a pickled Metadata, which is written last
 *   __R.metadata    in its place with use_collectives=False: a Metadata with only rank R's chunks
 *   __R_N.distcp    rank R's chunks and byte entries, end to end; see chunk.c
 *   meta.pt         from Lightning only: a torch.save of the rest of the trainer's state
 *
 * These fields of a Metadata are read:
 *
 *   state_dict_metadata   key -> TensorStorageMetadata(properties, size, chunks), each chunk with its offsets
 *                         and sizes; or BytesStorageMetadata, a "byte entry", for a value that is no tensor
 *   storage_data          MetadataIndex(fqn, offset) -> _StorageInfo(relative_path, offset, length,
 *                         transform_descriptors)
 *   mcore_data            from Megatron only: key -> a dict with the true shape of a flattened tensor
 *
 * Classes and fields are matched by name alone, since modules and fields change between versions.
 * This follows metadata.py and filesystem.py in torch/distributed/checkpoint/, and Megatron-LM's
 * megatron/core/dist_checkpointing/strategies/torch.py. */
#include "formats/dcp/dcp.h"

#include <stdio.h>

#include "base/number.h"
#include "formats/dcp/records.h"
#include "formats/dcp/storage_data.h"
#include "formats/torch/save.h"
#include "saved/elements.h"
#include "saved/unshown.h"

/* Each chunk names its own transform, so a data file has a shard for each. */
struct data_file {
    struct ck_dcp_shard plain;
    struct ck_dcp_shard zstd;
};

struct reader {
    struct ck_loader *loader;
    struct ck_member *folder;
    bool megatron;               /* Megatron wrote the checkpoint. */
    bool per_rank;               /* Each rank wrote its own metadata, so keys and chunks may recur. */
    struct ck_arena arena;       /* It holds the two maps. */
    struct ck_map *files;        /* It maps a relative path to its struct data_file. */
    struct ck_map *byte_entries; /* It has the keys of the byte entries added so far. */
    const char *first_absent;    /* The name of the first data file that is missing, or NULL. */
    size_t absent_count;
    struct ck_unshown unshown; /* The byte entries that hold large tensors. */
    size_t searched_count;     /* How many byte entries were read to find those. */
    struct ck_error *err;

    /* The rest belongs to the metadata file that is being read. */
    const char *name;
    struct ck_arena graph; /* It holds the parsed pickle and its indexes. */
    struct ck_storage_data storage;
    const struct ck_map *mcore_data; /* It maps a key to its dict in mcore_data. */
    /* How many more chunks may be visited. Keys can share one list of chunks, so without this a small pickle
     * could ask for vast work. */
    uint64_t chunks_left;
};

static int fail_malformed(const struct reader *reader, const char *what)
{
    return ck_damaged(reader->err, "%s: malformed %s", reader->name, what);
}

static int refuse_transforms(const char *path, const struct ck_value *descriptors, struct ck_error *err)
{
    struct ck_buffer names = {0};
    if (ck_add_str(&names, descriptors, err) == 0)
        ck_error_set(err, CK_UNSUPPORTED,
                     "%s: the transforms %.200s are not supported; only stream.zstd/1 is", path, names.data);
    ck_buffer_free(&names);
    return -1;
}

/* Returns the data file at a relative path, which is looked up the first time that it is named. */
static struct data_file *data_file_at(struct reader *reader, struct ck_text path)
{
    struct ck_loader *loader = reader->loader;
    struct data_file *file = ck_map_get(reader->files, path);
    if (file)
        return file;
    const struct ck_shard *shard = ck_loader_shard_at(loader, reader->folder, path, reader->err);
    if (!shard)
        return NULL;
    struct ck_member *member = NULL;
    if (shard->problem && ck_member_find(reader->folder, path, &member, reader->err) < 0)
        return NULL;
    if (shard->problem && !member) {
        if (!reader->first_absent)
            reader->first_absent = shard->name;
        reader->absent_count++;
    }
    file = ck_make(loader->arena, struct data_file, reader->err);
    if (!file)
        return NULL;
    ck_dcp_shard_init(&file->plain, shard, &loader->checkpoint->io, false);
    ck_dcp_shard_init(&file->zstd, shard, &loader->checkpoint->io, true);

    /* The map outlives the pickle that holds the path. */
    path.data = ck_allocated(ck_arena_string(&reader->arena, path.data, path.size), reader->err);
    if (!path.data || ck_map_put(reader->files, path, file, reader->err) < 0)
        return NULL;
    return file;
}

/* Sets the shard, offset and length of `stored` to those of the chunk of `key` at `ndim` offsets. For a byte
 * entry, `ndim` is -1. */
static int find_stored(struct reader *reader, struct ck_text key, const uint64_t *offsets, int ndim,
                       struct ck_stored *stored)
{
    const struct ck_value *info = ck_storage_data_find(&reader->storage, key, offsets, ndim);
    if (!info)
        return ck_damaged(reader->err, "%s does not say where a chunk is stored", reader->name);
    struct ck_dcp_place place;
    if (!ck_dcp_read_place(info, &place))
        return fail_malformed(reader, "storage entry");
    stored->offset = place.offset;
    stored->length = place.length;
    struct ck_text path = ck_text_value(place.path);
    struct data_file *file = data_file_at(reader, path);
    if (!file)
        return -1;
    if (place.transform == CK_DCP_UNKNOWN_TRANSFORM)
        return refuse_transforms(path.data, ck_attribute(info, "transform_descriptors"), reader->err);
    stored->shard = place.transform == CK_DCP_ZSTD ? &file->zstd.shard : &file->plain.shard;
    return 0;
}

/* Sets the size of `block` for a flattened tensor, or returns false if the two shapes do not fit together.
 *
 * Megatron Core 0.8 to 0.15 flattens the state of its distributed optimizer. It cuts a tensor of n axes into
 * a grid of equal blocks, and stores n + 1 axes: those of the grid, then one along a block's elements in C
 * order. So the shape (2, 5, 6), in blocks of (1, 5, 3), is stored as (2, 1, 2, 15). */
static bool find_block_size(const struct ck_tensor *tensor, const struct ck_shape *stored,
                            struct ck_box *block)
{
    if (stored->ndim != tensor->ndim + 1)
        return false;
    for (int i = 0; i < tensor->ndim; i++) {
        if (stored->size[i] == 0 || tensor->shape[i] % stored->size[i] != 0)
            return false;
        block->size[i] = tensor->shape[i] / stored->size[i];
    }
    return ck_volume(block->size, tensor->ndim) == stored->size[tensor->ndim];
}

/* Places one ChunkStorageMetadata, of `ndim` axes, in its tensor. `block` is NULL unless the tensor is
 * flattened. Then it has the size of a block, and the chunk is a run of one block's elements. */
static int add_chunk(struct reader *reader, struct ck_tensor *tensor, const struct ck_value *chunk, int ndim,
                     struct ck_box *block)
{
    struct ck_builder *builder = reader->loader->builder;
    struct ck_box box;
    struct ck_stored stored = {0};
    if (ck_dcp_read_box(chunk, &box) != ndim)
        return fail_malformed(reader, "chunk");
    if (!ck_volume(box.size, ndim))
        return 0; /* An uneven split leaves empty chunks. */
    if (find_stored(reader, tensor->stored_key, box.offset, ndim, &stored) < 0)
        return -1;
    if (!block)
        return ck_builder_place(builder, tensor, &box, stored, reader->err);
    for (int i = 0; i < tensor->ndim; i++)
        block->offset[i] = ck_multiply(box.offset[i], block->size[i]);
    struct ck_shape sizes = {.ndim = ndim};
    memcpy(sizes.size, box.size, (size_t)ndim * sizeof *box.size);
    stored.shape = &sizes;
    return ck_builder_place_run(builder, tensor, block, box.offset[tensor->ndim], stored, reader->err);
}

/* What the metadata says of a tensor as a whole. */
struct tensor_type {
    enum ck_dtype dtype;
    struct ck_shape shape;
    struct ck_shape stored_shape; /* The chunks tile this, which is `shape` unless the tensor is flattened. */
    bool flattened;
};

/* Parses the TensorStorageMetadata of a key. A failure leaves the dtype as CK_DTYPE_NONE. */
static int parse_type(struct reader *reader, struct ck_text key, const struct ck_value *entry,
                      struct tensor_type *type)
{
    const struct ck_value *size = ck_attribute(entry, "size");
    const struct ck_value *true_shape =
        ck_lookup_field(ck_map_get(reader->mcore_data, key), "nd_reformulated_orig_global_shape");
    type->dtype = CK_DTYPE_NONE;
    type->flattened = true_shape != NULL;
    if (ck_shape_parse(size, &type->stored_shape, reader->err) < 0 ||
        ck_shape_parse(true_shape ? true_shape : size, &type->shape, reader->err) < 0)
        return -1;

    /* The state of a TensorProperties is either a tuple that starts with the dtype, or a dict. */
    const struct ck_value *properties = ck_attribute(entry, "properties");
    const struct ck_value *dtype = ck_item(ck_state(properties), 0);
    if (!dtype)
        dtype = ck_attribute(properties, "dtype");
    return ck_torch_dtype(dtype, &type->dtype, reader->err);
}

/* Places a list of chunks in a tensor, which another rank's metadata may have added first. */
static int add_chunks(struct reader *reader, struct ck_tensor *tensor, const struct tensor_type *type,
                      const struct ck_value *chunks)
{
    struct ck_error *err = reader->err;
    if (type->dtype != tensor->dtype ||
        !ck_shape_equal(type->shape.size, type->shape.ndim, tensor->shape, tensor->ndim))
        return ck_damaged(err, "%s disagrees with another rank about its dtype or shape", reader->name);
    struct ck_box block = {0};
    if (type->flattened && !find_block_size(tensor, &type->stored_shape, &block))
        return ck_damaged(err, "its flattened size does not match the shape in mcore_data");
    struct ck_pieces *pieces = ck_pieces_of(tensor);
    if (ck_spend_steps(&reader->chunks_left, ck_length(chunks), err) < 0 ||
        ck_array_reserve(pieces, pieces->count + ck_length(chunks), reader->loader->arena, err) < 0)
        return -1;
    for (size_t i = 0; i < ck_length(chunks); i++) {
        if (i % CK_STORAGE_BATCH == 0)
            ck_storage_data_prefetch(&reader->storage, tensor->stored_key, chunks->items + i,
                                     ck_min(CK_STORAGE_BATCH, chunks->count - i));
        if (add_chunk(reader, tensor, chunks->items[i], type->stored_shape.ndim,
                      type->flattened ? &block : NULL) < 0)
            return -1;
    }
    return 0;
}

/* Adds a TensorStorageMetadata. A confined error is recorded on the tensor, and is no failure. */
static int add_tensor(struct reader *reader, struct ck_text key, const struct ck_value *entry)
{
    struct ck_builder *builder = reader->loader->builder;
    struct tensor_type type;
    bool parsed = parse_type(reader, key, entry, &type) == 0;
    if (!parsed)
        type.shape.ndim = 0;

    struct ck_tensor *tensor = ck_builder_find(builder, key);
    if (!tensor)
        tensor = ck_builder_add_tensor(builder, key, type.dtype, &type.shape, reader->err);
    if (!tensor)
        return -1;
    tensor->replicas = reader->per_rank;
    if (!parsed || add_chunks(reader, tensor, &type, ck_attribute(entry, "chunks")) < 0)
        return ck_builder_record_error(builder, tensor, reader->err);
    return 0;
}

/* Adds a byte entry as an object. If its bytes cannot be found, it gets a shard whose problem says why. */
static int add_byte_entry(struct reader *reader, struct ck_text key)
{
    struct ck_loader *loader = reader->loader;
    struct ck_error *err = reader->err;
    if (ck_map_get(reader->byte_entries, key))
        return 0; /* With per-rank metadata, several ranks may have stored it. */
    struct ck_dcp_blob *entry = ck_make(loader->arena, struct ck_dcp_blob, err);
    struct ck_stored stored = {0};
    if (!entry)
        return -1;
    if (find_stored(reader, key, NULL, -1, &stored) < 0) {
        stored.shard = ck_new(loader->arena, struct ck_shard);
        if (!ck_allocated(stored.shard, err) || ck_loader_record_error(loader, stored.shard, err) < 0)
            return -1;
    }
    entry->range = (struct ck_chunk){.shard = stored.shard, .offset = stored.offset, .length = stored.length};
    entry->blob.open = ck_dcp_open_blob;
    /* Megatron's sharded objects have a slash in their key, and each is saved as a list of one value. */
    entry->blob.in_list = reader->megatron && memchr(key.data, '/', key.size);
    if (ck_add_blob_object(loader->builder, key, &entry->blob, stored.length, err) < 0)
        return -1;
    /* A small entry has no room for a tensor that its JSON would not show. */
    if (stored.length > CK_FEW_ELEMENTS && reader->searched_count++ < CK_MAX_SURVEYED_FILES &&
        ck_unshown_add_blob(&reader->unshown, &entry->blob, err) < 0)
        return -1;
    /* `key` dies with the pickle, so the map borrows the start of the object's key, which is the same text.
     */
    return ck_map_put(reader->byte_entries, (struct ck_text){entry->blob.object.key.data, key.size}, entry,
                      err);
}

/* Adds one item of state_dict_metadata. */
static int add_entry(struct reader *reader, const struct ck_value *name, const struct ck_value *entry)
{
    struct ck_text key = ck_text_value(name);
    if (!key.data && ck_is(name, CK_STRING))
        return ck_over_limit(reader->err, "bytes in a key", CK_MAX_KEY_BYTES);
    if (!key.data)
        return fail_malformed(reader, "key");
    if (ck_is_call(entry, NULL, "BytesStorageMetadata"))
        return add_byte_entry(reader, key);
    return add_tensor(reader, key, entry);
}

/* Adds everything that a parsed Metadata lists. */
static int add_entries(struct reader *reader, const struct ck_value *root)
{
    const struct ck_value *entries = ck_attribute(root, "state_dict_metadata");
    const struct ck_value *storage = ck_attribute(root, "storage_data");
    const struct ck_value *mcore_data = ck_attribute(root, "mcore_data");
    if (!ck_is(entries, CK_DICT) || !ck_is(storage, CK_DICT))
        return ck_damaged(reader->err, "%s: not the metadata of a distributed checkpoint", reader->name);
    /* Megatron Core adds mcore_data from 0.8 to 0.15, and all_local_plans from 0.11. */
    if (mcore_data || ck_attribute(root, "all_local_plans"))
        reader->megatron = true;
    if (ck_storage_data_index(&reader->storage, &reader->graph, storage, reader->err) < 0)
        return -1;
    reader->mcore_data = ck_dict_index(&reader->graph, mcore_data, reader->err);
    if (!reader->mcore_data)
        return -1;
    for (size_t i = 0; i < entries->count; i += 2)
        if (add_entry(reader, entries->items[i], entries->items[i + 1]) < 0)
            return -1;
    return 0;
}

static int read_metadata(struct reader *reader, const struct ck_member *member)
{
    struct ck_source *source = ck_loader_use(reader->loader, member, reader->err);
    if (!source)
        return -1;
    reader->name = member->path;
    ck_source_will_need(source, 0, source->size);
    struct ck_pickle pickle;
    int rc = ck_pickle_parse_recorded(&reader->graph, source, &ck_dcp_recorder, &pickle, reader->err);
    if (rc == 0) {
        reader->chunks_left = CK_EXPANSION_FLOOR + pickle.opcodes;
        rc = add_entries(reader, pickle.root);
    }
    ck_arena_free(&reader->graph);
    return rc;
}

static bool is_rank_metadata(const struct ck_member *member)
{
    return ck_match_numbered(member->name, "__#.metadata", NULL);
}

/* Records each rank whose metadata is missing as a lost file. The number of ranks is stored nowhere, and keys
 * that only a lost rank had leave no gap. But its data file, or any file of a later rank, shows that it
 * existed. */
static int note_lost_ranks(struct reader *reader)
{
    const struct ck_member *folder = reader->folder;
    struct ck_builder *builder = reader->loader->builder;
    uint64_t last = 0;
    for (size_t i = 0; i < folder->children.count; i++) {
        const char *name = folder->children.items[i]->name;
        uint64_t numbers[2];
        if (ck_match_numbered(name, "__#.metadata", numbers) ||
            ck_match_numbered(name, "__#_#.distcp", numbers))
            last = ck_max(last, numbers[0]);
    }
    /* A name can hold any number, so the count of files bounds the loop. */
    for (uint64_t rank = 0; rank <= ck_min(last, folder->children.count); rank++) {
        char name[40];
        snprintf(name, sizeof name, "__%" PRIu64 ".metadata", rank);
        if (ck_file_named(folder, name))
            continue;
        if (ck_builder_add_lost_file(builder, name, "the file is missing, and with it that rank's keys",
                                     reader->err) < 0 ||
            ck_builder_warn(builder, CK_INCOMPLETE, reader->err,
                            "the save lacks rank %" PRIu64 ": there is no %s", rank, name) < 0)
            return -1;
    }
    return 0;
}

/* Reads .metadata, which torch prefers, or else every rank's own metadata. */
static int read_all_metadata(struct reader *reader)
{
    const struct ck_member *folder = reader->folder;
    const struct ck_member *whole = ck_file_named(folder, ".metadata");
    if (whole)
        return read_metadata(reader, whole);
    for (size_t i = 0; i < folder->children.count; i++) {
        if (!is_rank_metadata(folder->children.items[i]))
            continue;
        reader->per_rank = true;
        if (read_metadata(reader, folder->children.items[i]) < 0)
            return -1;
    }
    if (reader->per_rank)
        return note_lost_ranks(reader);
    return ck_damaged(
        reader->err,
        "%s%s.metadata is missing, so the chunks have no names: the save did not finish, or a copy "
        "left that hidden file out",
        folder->path, *folder->path ? "/" : "");
}

/* Warns if data files are missing, or if a later save into the folder did not replace .metadata. */
static int warn_if_incomplete(const struct reader *reader)
{
    struct ck_builder *builder = reader->loader->builder;
    if (reader->absent_count) {
        if (ck_builder_warn(builder, CK_INCOMPLETE, reader->err,
                            "the save lacks %zu of its %zu data files, such as %s", reader->absent_count,
                            reader->files->count, reader->first_absent) < 0)
            return -1;
        struct ck_checkpoint *checkpoint = builder->checkpoint;
        checkpoint->warnings.items[checkpoint->warnings.count - 1].is_confined = true;
    }
    const struct ck_member *unfinished = ck_file_named(reader->folder, ".metadata.tmp");
    if (!unfinished)
        return 0;
    return ck_builder_warn(
        builder, CK_INCOMPLETE, reader->err,
        "%s is left from a save that did not finish, so the data files may be newer than the metadata",
        unfinished->path);
}

int ck_dcp_load(struct ck_loader *loader, struct ck_member *folder, bool megatron, struct ck_error *err)
{
    struct reader reader = {.loader = loader, .folder = folder, .megatron = megatron, .err = err};
    reader.files = ck_map_new(&reader.arena, err);
    reader.byte_entries = ck_map_new(&reader.arena, err);
    int rc = -1;
    if (reader.files && reader.byte_entries)
        rc = read_all_metadata(&reader);
    if (rc == 0)
        rc = warn_if_incomplete(&reader);
    if (rc == 0)
        rc = ck_unshown_warn(&reader.unshown, loader->builder, "the DCP", err);
    ck_buffer_free(&reader.unshown.names);
    ck_loader_set_format(loader, reader.megatron ? "megatron-torch-dist" : "dcp");
    ck_arena_free(&reader.arena);
    return rc;
}

/* Whether a member is a rank's metadata or a data file. Megatron may put a prefix before a data file's name,
 * as in optimizer__0_0.distcp. */
static bool is_dcp_file(const struct ck_member *member)
{
    const char *rank = strstr(member->name, "__");
    return is_rank_metadata(member) ||
           (rank && member->name[0] != '.' && ck_match_numbered(rank, "__#_#.distcp", NULL));
}

static enum ck_bid probe_folder(const struct ck_member *folder)
{
    bool is_dcp = ck_file_named(folder, ".metadata") || ck_has_child(folder, is_dcp_file);
    return is_dcp ? CK_BID_SIGNATURE : CK_NO_BID;
}

static int load_folder(struct ck_loader *loader, struct ck_member *folder, struct ck_error *err)
{
    /* Lightning's meta.pt goes first, because its entries win over the DCP's. A Megatron save, with its
     * common.pt, comes to this format if it has lost its metadata.json. */
    static const char *const side_files[] = {"meta.pt", "common.pt"};
    for (size_t i = 0; i < CK_COUNT(side_files); i++) {
        struct ck_member *member = ck_file_named(folder, side_files[i]);
        if (member && ck_load_side_state(loader, ck_loader_shard(loader, member, err), false, err) < 0)
            return -1;
    }
    bool megatron = ck_file_named(folder, "common.pt") != NULL;
    if (ck_dcp_load(loader, folder, megatron, err) < 0)
        return -1;
    /* From Megatron Core 0.19, an object takes the place of common.pt. */
    if (!megatron && !ck_map_get(&loader->builder->object_keys.owners, ck_text_of("common_state/shard_0_1")))
        return 1;
    return ck_loaded(ck_builder_warn(
        loader->builder, CK_INCOMPLETE, err,
        "metadata.json is missing or damaged: Megatron writes it last, so the save may not have finished"));
}

static unsigned roles_of(const struct ck_member *member)
{
    bool is_part = ck_ends_with(member->name, ".distcp") || strcmp(member->name, ".metadata") == 0 ||
                   is_rank_metadata(member);
    return is_part ? CK_ROLE_PART : 0;
}

const struct ck_format ck_format_dcp = {
    .probe_folder = probe_folder,
    .load_folder = load_folder,
    .roles_of = roles_of,
};
