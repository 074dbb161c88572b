/* What the format readers share. */
#pragma once

#include <cJSON.h>

#include "model/builder.h"
#include "options/options.h"

/* The state of one checkpoint while it is being opened. One thread uses it. */
struct ck_loader {
    struct ck_builder *builder;
    struct ck_checkpoint *checkpoint;
    struct ck_arena *arena; /* The checkpoint's arena, for what must outlive loading. */
    const struct ck_options *options;
    struct ck_member *top;    /* The folder in which the checkpoint was recognised. */
    bool has_used_id;         /* A format has chosen among its saves by the option `id`. */
    unsigned nested_archives; /* The archives that were entered for want of anything else. */
    struct ck_kept_metadata *safetensors_metadata; /* See formats/safetensors/metadata.h. */
    /* The folder that was given and the top of each archive that was entered. All in them is the user's
     * concern. */
    CK_ARRAY(struct ck_member *) roots;
    bool is_beside; /* It was found beside a checkpoint and is opened to be checked. No user said that it is
                       one. */
    /* Optional: a format's last check of `top`. It runs once the builder has finished, since no object may be
     * rendered before the keys are final. */
    int (*check_finished)(struct ck_loader *loader, struct ck_error *err);
    const struct ck_member *naming_config; /* The model's config if it names the weight file, or NULL. */
    struct ck_member *save;                /* The folder that was chosen among several saves, or NULL. */
    bool can_fall_back;                    /* An archive was refused, and fallback files lie beside it. */
    const char *archive_refusal; /* Once that is known, it says why, and such archives are passed over. */
};

/* Names how the weights are stored. If parts differ, the format is "mixed". */
void ck_loader_set_format(struct ck_loader *loader, const char *format);
/* Sets *key to a prefix and a name, with a NUL after them, in the builder's scratch arena. */
int ck_prefixed_key(struct ck_loader *loader, const char *prefix, struct ck_text name, struct ck_text *key,
                    struct ck_error *err);

/* Returns the child of a listed folder with this name, or NULL if there is none or it is a folder. */
struct ck_member *ck_file_named(const struct ck_member *folder, const char *name);
/* Returns the subfolder of a listed folder with this name, or NULL if there is none. */
struct ck_member *ck_folder_named(const struct ck_member *folder, const char *name);
/* A question about a member, by which children are picked. */
typedef bool ck_member_test(const struct ck_member *member);
/* Whether any child of a listed folder passes a test. */
bool ck_has_child(const struct ck_member *folder, ck_member_test *test);
/* Returns the one child that passes a test, or NULL if none or several do. With no test, every child passes.
 * What macOS or jar adds to a folder is never counted. */
struct ck_member *ck_only_child(const struct ck_member *folder, ck_member_test *test);
/* Whether a member is hidden, or is what macOS adds to an archive or ext4 to a volume. */
bool ck_is_clutter(const struct ck_member *member);

/* Returns a member's source, or NULL. The mount then shows the checkpoint only to those who may read that
 * member. */
struct ck_source *ck_loader_use(struct ck_loader *loader, const struct ck_member *member,
                                struct ck_error *err);
/* Parses a source as JSON into `scratch`, or returns NULL. A syntax error is reported under `name`. */
const cJSON *ck_source_json(struct ck_arena *scratch, struct ck_source *source, const char *name,
                            struct ck_error *err);
/* Parses a member as JSON into `scratch`, or returns NULL. It does not restrict who may read the checkpoint.
 */
const cJSON *ck_member_json(struct ck_arena *scratch, const struct ck_member *member, struct ck_error *err);
/* Parses a member as JSON into `scratch`, or returns NULL. It restricts the checkpoint to those who may read
 * the member. */
const cJSON *ck_loader_json(struct ck_loader *loader, struct ck_arena *scratch,
                            const struct ck_member *member, struct ck_error *err);
/* Returns the text of a short file without the white space around it, or NULL. The text lives in the
 * builder's scratch arena. It restricts the checkpoint to those who may read the member. */
const char *ck_loader_line(struct ck_loader *loader, const struct ck_member *member, struct ck_error *err);

/* Marks a member as holding weights, and returns a new shard for it in the checkpoint's arena. A confined
 * error becomes the shard's `problem`; any other error gives NULL. */
struct ck_shard *ck_loader_shard(struct ck_loader *loader, struct ck_member *member, struct ck_error *err);
/* Returns a new shard for a path that the checkpoint names, relative to `folder`, or NULL on failure. A
 * missing or unreadable file gives a shard with a `problem`. */
struct ck_shard *ck_loader_shard_at(struct ck_loader *loader, struct ck_member *folder, struct ck_text path,
                                    struct ck_error *err);
/* Records the error as the shard's problem if it is confined, and returns 0 so that loading goes on. Returns
 * -1 for any other error. */
int ck_loader_record_error(struct ck_loader *loader, struct ck_shard *shard, struct ck_error *err);
