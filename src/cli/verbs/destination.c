#include "cli/verbs/destination.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/address.h"
#include "cli/interrupt.h"
#include "cli/output/messages.h"
#include "formats/locate.h"
#include "model/checkpoint.h"

#define WALK_DESCRIPTORS 16 /* How many folders nftw may hold open. */

/* Whether an absolute path, or a folder above it, is the file `outer`. It overwrites `path`. Inodes are
 * compared, so that a bind mount hides nothing. */
static bool climbs_to(char *path, const struct stat *outer)
{
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        struct stat status;
        *end = '\0';
        if (stat(*path ? path : "/", &status) == 0 && status.st_dev == outer->st_dev &&
            status.st_ino == outer->st_ino)
            return true;
    }
    return false;
}

bool ck_path_is_within(const char *path, const char *outer)
{
    char copy[PATH_MAX];
    struct stat status;
    if (ck_is_remote(path) || stat(outer, &status) < 0)
        return false;
    if (realpath(path, copy) && climbs_to(copy, &status))
        return true;
    snprintf(copy, sizeof copy, "%s", path);
    return *path == '/' && !strstr(path, "/../") && climbs_to(copy, &status);
}

/* Whether a source is a file that lies within `path`. `source` may be NULL. */
static bool holds_file(const char *path, struct ck_source *source)
{
    const struct ck_file *file = source ? ck_source_as_file(source) : NULL;
    return file && ck_path_is_within(ck_file_path(file), path);
}

/* Returns 1 if the member's file, or that of a member below it, lies within `path`; 0 if none does; or -1. A
 * source's files can be links to anywhere, as in the Hugging Face cache. */
static int holds_member(const char *path, struct ck_member *member, struct ck_error *err)
{
    if (!member->is_folder)
        return holds_file(path, member->source);
    if (ck_member_list(member, err) < 0)
        return ck_error_is_confined(err) ? 0 : -1;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < member->children.count; i++)
        rc = holds_member(path, member->children.items[i], err);
    return rc;
}

/* Returns 1 if the source, its assets or any file that they link to lies within `path`; 0 if not; or -1. */
static int holds_source(const char *path, const struct ck_request *request, struct ck_error *err)
{
    const struct ck_checkpoint *checkpoint = request->checkpoint[0];
    const char *assets = request->options[0].assets;
    if (ck_path_is_within(checkpoint->source, path) || (assets && ck_path_is_within(assets, path)))
        return 1;
    for (size_t i = 0; i < checkpoint->assets.count; i++)
        if (holds_file(path, checkpoint->assets.items[i].source))
            return 1;
    /* A remote source has no file here, and its folders may be a whole bucket. */
    if (ck_is_remote(request->source[0]))
        return 0;
    return holds_member(path, checkpoint->files, err);
}

/* Fails if any file that a further input links to lies within the destination. */
static int check_linked_inputs(const struct ck_destination *destination, const struct ck_request *request,
                               struct ck_error *err)
{
    const char **input;
    for (size_t i = 0; (input = ck_derive_input(&request->options[0].derive, i)); i++) {
        /* The rules are one file, which may be a pipe. Its own path has been checked. */
        if (ck_is_remote(*input) || *input == request->options[0].derive.rules)
            continue;
        struct ck_member *top = ck_locate(&request->checkpoint[0]->io, *input, false, NULL, err);
        int holds = top ? holds_member(destination->path, top, err) : -1;
        if (holds < 0)
            return ck_wrap(err, "%s", *input);
        if (holds)
            return ck_fail(err, CK_USAGE, "%s: replacing it would destroy files of the input %s",
                           destination->given, *input);
    }
    return 0;
}

/* Fails if the destination is, holds or lies in a further input. */
static int check_other_inputs(const struct ck_destination *destination,
                              const struct ck_derive_options *derive, struct ck_error *err)
{
    const char **input;
    for (size_t i = 0; (input = ck_derive_input(derive, i)); i++)
        if (ck_path_is_within(destination->path, *input) || ck_path_is_within(*input, destination->path))
            return ck_fail(err, CK_USAGE, "%s: is the input %s, holds it or lies in it", destination->given,
                           *input);
    return 0;
}

static bool is_mount_point(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* Fails unless what is at the destination may be replaced. */
static int check_replaceable(const struct ck_destination *destination, const struct ck_request *request,
                             bool is_folder, struct ck_error *err)
{
    const char *given = destination->given;
    const char *path = destination->path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return ck_fail_errno(err, "%s", given);
    if (S_ISDIR(status.st_mode) && !is_folder)
        return ck_fail_code(err, EISDIR, "%s: exists and is a folder; DEST must name the file to write",
                            given);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return ck_fail(err, CK_USAGE,
                       "%s: is no plain file or folder; 'ckptfs cat' writes to devices and pipes", given);
    if (is_mount_point(path))
        return ck_fail(err, CK_USAGE, "%s: is a mount point, so it cannot be replaced; %s", given,
                       is_folder ? "name a new folder inside it" : "'ckptfs cat' can write to it");
    if (!request->options[0].command.force)
        return ck_fail(err, CK_USAGE, "%s: exists; --force replaces it", given);
    if (ck_path_is_within(".", path))
        return ck_fail(err, CK_USAGE, "%s: holds the working directory, so it cannot be replaced", given);
    int holds = holds_source(path, request, err);
    if (holds < 0)
        return -1;
    if (holds)
        return ck_fail(err, CK_USAGE, "%s: replacing it would destroy files of the source", given);
    return check_linked_inputs(destination, request, err);
}

/* Sets `path` to the absolute path of `given`, with the links in all but its last name resolved. */
static int locate(struct ck_destination *destination, struct ck_error *err)
{
    struct ck_arena *arena = &destination->arena;
    char parent[PATH_MAX];
    /* Both dirname and basename may change their argument, so each gets a copy. */
    char *head = ck_arena_printf(arena, "%s", destination->given);
    char *tail = ck_arena_printf(arena, "%s", destination->given);
    if (!head || !tail)
        return ck_no_memory(err);
    if (!*head)
        return ck_fail(err, CK_USAGE, "DEST is empty");
    if (ck_is_remote(head))
        return ck_fail(err, CK_USAGE, "DEST must be a local path, since ckptfs uploads nothing");
    const char *folder = dirname(head);
    if (!realpath(folder, parent))
        return ck_fail_errno(err, "%s", folder);
    destination->path = ck_arena_printf(arena, "%s/%s", parent, basename(tail));
    return destination->path ? 0 : ck_no_memory(err);
}

/* Resolves the last name of `path` too, so that a link's target is replaced and the link stays. */
static int follow_link(struct ck_destination *destination, struct ck_error *err)
{
    char target[PATH_MAX];
    if (!realpath(destination->path, target))
        return ck_fail_errno(err, "%s: cannot follow the link", destination->given);
    destination->path = ck_arena_printf(&destination->arena, "%s", target);
    return destination->path ? 0 : ck_no_memory(err);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    /* After a failure further down the walk goes on, and the top folder then fails for not being empty. */
    if (remove(path) < 0 && place->level == 0)
        return -1;
    return 0;
}

/* Removes the hidden folder, if there is one. A signal may have another thread call it. */
static void remove_staging(void *context)
{
    struct ck_destination *destination = context;
    if (destination->staging &&
        nftw(destination->staging, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0)
        ck_warn("cannot remove %s: %s", destination->staging, strerror(errno));
    destination->staging = NULL;
}

/* Makes the hidden folder beside the destination, so that a rename can move the draft into place. */
static int make_staging(struct ck_destination *destination, struct ck_error *err)
{
    int parent_size = (int)(strrchr(destination->path, '/') - destination->path);
    char *staging =
        ck_arena_printf(&destination->arena, "%.*s/.ckptfs-XXXXXX", parent_size, destination->path);
    if (!staging)
        return ck_no_memory(err);
    if (!mkdtemp(staging))
        return ck_fail_errno(err, "%s", destination->given);
    destination->staging = staging;
    destination->draft = ck_arena_printf(&destination->arena, "%s/new", staging);
    return destination->draft ? 0 : ck_no_memory(err);
}

int ck_destination_prepare(struct ck_destination *destination, const struct ck_request *request,
                           const char *given, bool is_folder, struct ck_error *err)
{
    struct stat status;
    *destination = (struct ck_destination){.given = given};
    if (locate(destination, err) < 0)
        return -1;
    if (ck_path_is_within(destination->path, request->checkpoint[0]->source))
        return ck_fail(err, CK_USAGE, "%s: is the source or lies in it", given);
    if (check_other_inputs(destination, &request->options[0].derive, err) < 0)
        return -1;
    destination->replaces = lstat(destination->path, &status) == 0;
    if (!destination->replaces && errno != ENOENT)
        return ck_fail_errno(err, "%s", given);
    if (!destination->replaces && !is_folder && ck_ends_with(given, "/"))
        return ck_fail_code(err, ENOTDIR, "%s: DEST must name the file to write, not a folder", given);
    if (destination->replaces &&
        (follow_link(destination, err) < 0 || check_replaceable(destination, request, is_folder, err) < 0))
        return -1;
    if (ck_interrupts_defer(remove_staging, destination, err) < 0)
        return -1;
    ck_interrupts_hold();
    int rc = make_staging(destination, err);
    ck_interrupts_release();
    return rc;
}

/* Whether errno says that the filesystem has no flags for renameat2, as on NFS and many FUSE filesystems. */
static bool lacks_rename_flags(void)
{
    return errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP;
}

/* Renames `draft` to `path` unless something is there. Returns 0, or -1 with errno set. */
static int rename_new(const char *draft, const char *path)
{
    struct stat status;
    if (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) == 0)
        return 0;
    if (!lacks_rename_flags())
        return -1;
    if (lstat(path, &status) < 0)
        return rename(draft, path);
    errno = EEXIST;
    return -1;
}

/* Moves what is at the destination into the hidden folder, and then the draft into its place. If the second
 * step fails, it undoes the first. */
static int rename_in_two_steps(struct ck_destination *destination, struct ck_error *err)
{
    const char *old = ck_arena_printf(&destination->arena, "%s/old", destination->staging);
    if (!old)
        return ck_no_memory(err);
    if (rename(destination->path, old) < 0)
        return ck_fail_errno(err, "%s", destination->given);
    if (rename(destination->draft, destination->path) == 0)
        return 0;
    ck_error_set_errno(err, "%s", destination->given);
    if (rename(old, destination->path) == 0)
        return -1;
    destination->staging = NULL; /* The folder now holds the only copy, so it must not be removed. */
    return ck_wrap(err, "what was there is now %s", old);
}

/* Moves the draft into place, and what was there into the hidden folder. */
static int swap(struct ck_destination *destination, struct ck_error *err)
{
    const char *draft = destination->draft;
    const char *path = destination->path;
    if (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_EXCHANGE) == 0 || rename(draft, path) == 0)
        return 0;
    return rename_in_two_steps(destination, err);
}

/* Waits until a file, or a folder's list of names, is on disk. Returns 0, or an errno. */
static int sync_path(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    /* EINVAL means that the filesystem has nothing to wait for. */
    int code = fsync(fd) < 0 && errno != EINVAL ? errno : 0;
    close(fd);
    return code;
}

static int sync_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    errno = sync_path(path);
    return errno ? -1 : 0;
}

/* Swaps the draft in, and waits until that is on disk, so that what it replaced may be removed. */
static int swap_for_good(struct ck_destination *destination, struct ck_error *err)
{
    const char *parent = ck_arena_printf(&destination->arena, "%s/..", destination->staging);
    if (!parent)
        return ck_no_memory(err);
    if (swap(destination, err) < 0)
        return -1;
    /* A folder that may be written but not read cannot be waited for. */
    errno = sync_path(parent);
    if (errno == 0 || errno == EACCES)
        return 0;
    ck_error_set_errno(err, "%s: the copy may not be on disk, so %s is kept", destination->given,
                       destination->staging);
    destination->staging = NULL;
    return -1;
}

int ck_destination_commit(struct ck_destination *destination, struct ck_error *err)
{
    if (destination->replaces &&
        nftw(destination->draft, sync_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) < 0)
        return ck_fail_errno(err, "cannot write %s", destination->given);
    if (ck_interrupts_check(err) < 0)
        return -1;
    ck_interrupts_hold();
    int rc = 0;
    if (destination->replaces)
        rc = swap_for_good(destination, err);
    else if (rename_new(destination->draft, destination->path) < 0)
        rc = ck_fail_errno(err, "%s", destination->given);
    ck_interrupts_release();
    return rc;
}

void ck_destination_discard(struct ck_destination *destination)
{
    ck_interrupts_hold();
    remove_staging(destination);
    ck_interrupts_release();
    ck_interrupts_deliver();
    ck_arena_free(&destination->arena);
}
