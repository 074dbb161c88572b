/* An open checkpoint. Nothing in it changes after opening, except what is found on first use, so any number
 * of threads may share it. */
#pragma once

#include "model/tensor.h"
#include "store/store.h"

/* A stored value that is not a tensor, such as a step count. A format embeds this in a larger struct. */
struct ck_object {
    struct ck_text key;
    /* Appends the object's JSON to `out`. This pointer is NULL if the object is too large to decode. */
    int (*render)(struct ck_object *object, struct ck_buffer *out, struct ck_error *err);
    /* Returns the object's stored bytes. This pointer is NULL unless it is stored as a blob of its own. */
    struct ck_source *(*blob)(struct ck_object *object, struct ck_error *err);
};

/* Something that cannot be read, and why. */
struct ck_problem {
    /* The key of a tensor, listed or not; or the prefix or name of a file whose keys are lost. */
    struct ck_text key;
    const char *message;
};

/* A file that a model needs beside its weights, such as its config or its tokenizer. */
struct ck_asset {
    const char *name;
    struct ck_source *source; /* NULL if it has a `problem`. */
    const char *problem;
    enum ck_error_kind problem_kind;
    bool names_weights; /* It is a config that names the stored weight file. */
    struct ck_access access;
    struct timespec mtime;
};

enum ck_warning_kind {
    CK_INCOMPLETE, /* The save is unfinished, or lacks a rank. */
    CK_LEFT_OUT,   /* There are weights that no key shows. */
    CK_NOT_JOINED, /* Rank files are shown side by side, so each tensor is one rank's piece. */
    CK_OTHER_WARNING,
};

/* Something that a user should know about a checkpoint, and that makes no tensor unreadable. */
struct ck_warning {
    enum ck_warning_kind kind;
    const char *message;
    bool is_confined; /* It sums up losses that the index places, so whatever can be read is right. */
};

/* Everything that is known of a checkpoint. All that it points to lives until its last reference is
 * dropped. */
struct ck_checkpoint {
    const char *source;      /* The canonical path that it was opened from. */
    const char *container;   /* What holds its files, such as "tar" or "folder". */
    const char *format;      /* Its format's name, such as "dcp" or "safetensors". */
    const char *model_class; /* The class of transformers that to=hf has made it, or NULL. */

    CK_ARRAY(struct ck_tensor *) tensors; /* The selected ones, in the natural order of their keys. */
    uint64_t parameter_count, nbytes;     /* The elements and bytes of all of `tensors`. */
    CK_ARRAY(struct ck_problem) problems; /* Only the selected keys' problems are here. */
    size_t lost_file_count; /* So many problems come first, and are of files whose keys are not known. */
    CK_ARRAY(struct ck_object *) objects; /* They are in the natural order of their keys. */
    CK_ARRAY(struct ck_warning) warnings;
    /* Its weights were renamed and reordered for an inference engine, so no config beside it describes them.
     */
    bool has_engine_layout;
    bool has_joined_ranks; /* Its format has joined rank files, even if others remain side by side. */

    CK_ARRAY(struct ck_asset) assets;
    const struct ck_member *assets_folder; /* The listed folder of the option `assets`, or NULL. */
    const struct ck_error *assets_error;   /* Why their folder could not be opened, or NULL. */

    /* The checksums that are known without reading a chunk. A layout's checksum may be among them. */
    CK_ARRAY(const struct ck_checksum *) checksums;
    /* How many checksums cover all of the source. Opening checked them, unless it trusted a saved index. */
    unsigned container_checksum_count;
    bool is_compressed; /* The whole source is compressed, so a read that starts in a new place is slow. */

    struct ck_member *files;  /* The folder that a mount shows as files/. */
    struct ck_member *folder; /* The folder in which it was recognised: `files`, or one below that. */
    /* The files and folders of the same save that were not loaded, and may hold weights or a trainer's state.
     */
    CK_ARRAY(struct ck_member *) beside;
    /* For a lone weight file, whose `files` holds nothing else: the folder that its settings may lie in. */
    struct {
        const char *path; /* It is as the user named it, or NULL if the source is no lone file. */
        bool is_shared;   /* What ck_disk_open takes as `shared`. */
    } lone_file_folder;

    struct ck_access access; /* It admits only those who may read every file that was used. */
    struct timespec mtime;

    atomic_uint references;
    struct ck_io io;
    struct ck_arena arena;
    pthread_mutex_t arena_lock; /* What is found on first use is added to the arena from any thread. */
};

/* Makes an empty checkpoint, which keeps the runtime alive. The caller holds the one reference. */
struct ck_checkpoint *ck_checkpoint_new(struct ck_runtime *runtime, struct ck_error *err);
/* Adds a reference, and returns `checkpoint`. */
struct ck_checkpoint *ck_checkpoint_ref(struct ck_checkpoint *checkpoint);
/* Drops a reference. With the last, it closes the checkpoint's files and frees it. It accepts NULL. */
void ck_checkpoint_unref(struct ck_checkpoint *checkpoint);

/* Returns the index in `tensors` of the tensor with this key, or -1 if there is none. */
ptrdiff_t ck_checkpoint_find(const struct ck_checkpoint *checkpoint, struct ck_text key);
/* Returns the first tensor that has a `block_type`, or NULL. */
const struct ck_tensor *ck_checkpoint_find_blocks(const struct ck_checkpoint *checkpoint);
/* Fails, naming the first problem, if there are problems and no readable tensor. */
int ck_checkpoint_check_usable(const struct ck_checkpoint *checkpoint, struct ck_error *err);
/* Returns the name that JSON gives a kind of warning, such as "left_out". */
const char *ck_warning_kind_name(enum ck_warning_kind kind);
