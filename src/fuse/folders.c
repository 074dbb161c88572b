/* Listings. */
#include "fuse/operations.h"
#include "fuse/workspace.h"

/* The kernel's offsets count "." and ".." before the tree's positions. */
enum { DOTS = 2 };

struct listing {
    fuse_req_t request;
    bool with_attributes;
    char *data;
    size_t used, size;
};

/* Whether the entry fitted. */
static bool add(struct listing *listing, const char *name, const struct fuse_entry_param *entry, off_t next)
{
    char *at = listing->data + listing->used;
    size_t room = listing->size - listing->used;
    size_t size = listing->with_attributes
                      ? fuse_add_direntry_plus(listing->request, at, room, name, entry, next)
                      : fuse_add_direntry(listing->request, at, room, name, &entry->attr, next);
    if (size <= room)
        listing->used += size;
    return size <= room;
}

static int add_child(void *context, const struct ck_entry *child, struct ck_error *err)
{
    struct listing *listing = context;
    /* An entry without a node leaves its attributes, or their failure, to a lookup. */
    struct fuse_entry_param entry = {
        .attr = {.st_ino = child->inode, .st_mode = child->is_folder ? S_IFDIR : S_IFREG}};
    if (listing->with_attributes && !child->costly)
        (void)ck_describe_node(ck_server_of(listing->request), child->node, &entry, err);
    return add(listing, child->name, &entry, (off_t)child->next + DOTS) ? 0 : 1;
}

static int fill(struct listing *listing, ck_node folder, off_t offset, struct ck_error *err)
{
    struct ck_server *server = ck_server_of(listing->request);
    for (; offset < DOTS; offset++) {
        struct fuse_entry_param entry;
        if (ck_describe_node(server, folder, &entry, err) < 0)
            return -1;
        entry.ino = 0;
        if (!add(listing, offset ? ".." : ".", &entry, offset + 1))
            return 0;
    }
    return ck_tree_list(server->options.tree, folder, (uint64_t)(offset - DOTS), add_child, listing, err);
}

static void reply_listing(fuse_req_t request, ck_node folder, size_t size, off_t offset, bool with_attributes)
{
    struct ck_error err;
    struct listing listing = {request, with_attributes, ck_workspace_buffer(size, &err), 0, size};
    if (!listing.data || fill(&listing, folder, offset, &err) < 0)
        ck_reply_failure(request, &err);
    else
        fuse_reply_buf(request, listing.data, listing.used);
}

void ck_on_opendir(fuse_req_t request, fuse_ino_t folder, struct fuse_file_info *info)
{
    (void)folder;
    info->cache_readdir = info->keep_cache = true;
    fuse_reply_open(request, info);
}

void ck_on_readdir(fuse_req_t request, fuse_ino_t folder, size_t size, off_t offset,
                   struct fuse_file_info *info)
{
    (void)info;
    reply_listing(request, folder, size, offset, false);
}

void ck_on_readdirplus(fuse_req_t request, fuse_ino_t folder, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    (void)info;
    reply_listing(request, folder, size, offset, true);
}
