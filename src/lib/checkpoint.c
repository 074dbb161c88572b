/* The library's calls on a whole checkpoint. */
#include <stdlib.h>
#include <sys/stat.h>

#include "base/cancel.h"
#include "derive/open.h"
#include "io/checksum.h"
#include "lib/api.h"
#include "lib/call.h"

static int set_options(struct ck_options *options, const char *const *items, struct ck_error *err)
{
    for (; items && *items; items++) {
        const char *equals = strchrnul(*items, '=');
        const char *name = ck_arena_string(&options->arena, *items, (size_t)(equals - *items));
        if (!name)
            return ck_no_memory(err);
        const struct ck_option *option = ck_option_named(name, CK_FOR_SOURCE);
        if (!option && ck_option_named(name, CK_FOR_RUN))
            return ck_fail(err, CK_USAGE,
                           "option %s: a run is many checkpoints; mount it, or open one of its saves", name);
        if (!option && ck_option_named(name, ~0U))
            return ck_fail(err, CK_USAGE, "option %s: only a mount or a command takes it", name);
        if (!option)
            return ck_fail(err, CK_USAGE, "option %s: there is no such option", name);
        if (ck_option_set(options, option, *equals ? equals + 1 : NULL, err) < 0)
            return -1;
    }
    return 0;
}

/* Tells the task how indexing a gzip advances. That can take minutes, and no lock of the process is held
 * here, so a fork may go ahead. */
static void report_indexing(void *task, uint64_t done, uint64_t total)
{
    ck_task_report(task, done, total);
    ck_call_admit_fork();
}

/* Returns a CRC of a file's size and time, or 0 if there is no such file. */
static uint32_t version_crc(const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) < 0)
        return 0;
    int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    return ck_crc32(0, facts, sizeof facts);
}

static int open_checkpoint(struct ckptfs *handle, const char *path, struct ck_options *options,
                           struct ck_error *err)
{
    handle->runtime = ck_runtime_new(err);
    if (!handle->runtime)
        return -1;
    handle->shard_size = options->shard_size;
    handle->rules_crc = version_crc(options->derive.rules);
    options->progress = (struct ck_progress){.report = report_indexing, .context = ck_attached_task()};
    handle->checkpoint = ck_open(handle->runtime, path, options, err);
    if (!handle->checkpoint)
        return -1;
    return ck_is_cancelled() ? ck_cancelled(err) : ck_api_collect_warnings(handle, err);
}

static void free_handle(struct ckptfs *handle)
{
    ck_call_enter(CK_CALL_ONCE);
    ck_tree_free(handle->tree);
    ck_checkpoint_unref(handle->checkpoint);
    ck_runtime_unref(handle->runtime);
    ck_call_leave();
    ck_arena_free(&handle->arena);
    free(handle);
}

struct ckptfs *ckptfs_open(const char *path, const char *const *options)
{
    struct ck_error err;
    struct ckptfs *handle = ck_allocated(malloc(sizeof *handle), &err);
    if (!handle)
        return ck_api_null(&err);
    *handle = (struct ckptfs){.references = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct ck_options parsed;
    ck_options_init(&parsed);
    ck_call_enter(CK_CALL_ONCE);
    int rc = set_options(&parsed, options, &err);
    if (rc == 0)
        rc = open_checkpoint(handle, path, &parsed, &err);
    ck_call_leave();
    ck_options_free(&parsed);
    if (rc == 0)
        return handle;
    free_handle(handle);
    return ck_api_null(&err);
}

struct ckptfs *ckptfs_ref(struct ckptfs *handle)
{
    handle->references++;
    return handle;
}

void ckptfs_close(struct ckptfs *handle)
{
    if (handle && --handle->references == 0)
        free_handle(handle);
}

int ckptfs_check(const struct ckptfs *handle)
{
    const struct ck_checkpoint *checkpoint = handle->checkpoint;
    if (!checkpoint->problems.count)
        return 0;
    struct ck_error err;
    const struct ck_problem *first = checkpoint->problems.items;
    ck_error_set(&err, CK_DAMAGED, "\"%.*s\": %s", (int)first->key.size, first->key.data, first->message);
    return ck_api_fail(&err);
}

static int add_stored_version(void *context, const struct ck_tensor *tensor, const struct ck_piece *piece)
{
    (void)tensor;
    uint32_t *crc = context;
    struct ck_source *source = piece->chunk->shard->source;
    const struct ck_version *version = source ? ck_source_stored_version(source) : NULL;
    if (!version)
        return 0;
    /* Devices and inodes differ between machines. A remote file with no time has its content's tag in ctime.
     */
    struct ck_file_identity file = version->identity;
    int64_t facts[] = {(int64_t)file.size, file.mtime ? file.mtime : file.ctime, file.mtime_ns};
    *crc = ck_crc32(*crc, facts, sizeof facts);
    return 0;
}

uint64_t ckptfs_fingerprint(const struct ckptfs *handle)
{
    uint32_t keys = 0, files = handle->rules_crc;
    for (size_t i = 0; i < handle->checkpoint->tensors.count; i++) {
        const struct ck_tensor *tensor = handle->checkpoint->tensors.items[i];
        keys = ck_crc32(keys, tensor->key.data, tensor->key.size + 1);
        uint32_t dtype = tensor->dtype;
        keys = ck_crc32(keys, &dtype, sizeof dtype);
        if (tensor->ndim)
            keys = ck_crc32(keys, tensor->shape, tensor->ndim * sizeof *tensor->shape);
        ck_visit_stored_pieces(tensor, add_stored_version, &files);
    }
    return (uint64_t)keys << 32 | files;
}

int64_t ckptfs_count(const struct ckptfs *handle)
{
    return (int64_t)handle->checkpoint->tensors.count;
}

const struct ck_tensor *ck_api_tensor(const struct ckptfs *handle, int64_t number, struct ck_error *err)
{
    if (number >= 0 && number < ckptfs_count(handle))
        return handle->checkpoint->tensors.items[number];
    ck_error_set(err, CK_USAGE, "there is no tensor number %" PRId64, number);
    return NULL;
}

const char *ckptfs_key(const struct ckptfs *handle, int64_t number, size_t *size)
{
    struct ck_error err;
    const struct ck_tensor *tensor = ck_api_tensor(handle, number, &err);
    if (!tensor)
        return ck_api_null(&err);
    if (size)
        *size = tensor->key.size;
    return tensor->key.data;
}

int64_t ckptfs_find(const struct ckptfs *handle, const char *key)
{
    ptrdiff_t number = ck_checkpoint_find(handle->checkpoint, ck_text_of(key));
    if (number >= 0)
        return number;
    struct ck_error err;
    ck_error_set(&err, CK_ABSENT, "there is no tensor \"%s\"", key);
    return ck_api_fail(&err);
}

int64_t ckptfs_object_count(const struct ckptfs *handle)
{
    return (int64_t)handle->checkpoint->objects.count;
}

const char *ckptfs_object_key(const struct ckptfs *handle, int64_t number, size_t *size)
{
    if (number < 0 || number >= ckptfs_object_count(handle)) {
        struct ck_error err;
        ck_error_set(&err, CK_USAGE, "there is no object number %" PRId64, number);
        return ck_api_null(&err);
    }
    struct ck_text key = handle->checkpoint->objects.items[number]->key;
    if (size)
        *size = key.size;
    return key.data;
}
