/* The handlers of the kernel's requests, and what they share. */
#pragma once

#define FUSE_USE_VERSION 314

#include <fuse_lowlevel.h>
#include <sys/queue.h>

#include "fuse/server.h"

/* With its header, a longer reply would not fit the largest pipe that a user may have, and libfuse would copy
 * it through a new allocation. */
#define CK_MAX_REQUEST (512 * CK_KIB)

struct ck_server {
    struct ck_server_options options;
    struct fuse_session *session;
    pthread_mutex_t lock;           /* guards `handles` */
    LIST_HEAD(, ck_handle) handles; /* the kernel need not release them before it unmounts */
};

static inline struct ck_server *ck_server_of(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

/* Logs the error and answers EIO. */
static inline void ck_reply_failure(fuse_req_t request, const struct ck_error *err)
{
    ck_server_of(request)->options.log(err->text);
    fuse_reply_err(request, EIO);
}

/* handshake.c */
int ck_handshake_prepare(struct ck_server *server, struct ck_error *err);
void ck_on_init(void *context, struct fuse_conn_info *connection);

/* nodes.c */
int ck_describe_node(const struct ck_server *server, ck_node node, struct fuse_entry_param *entry,
                     struct ck_error *err);
void ck_on_lookup(fuse_req_t request, fuse_ino_t folder, const char *name);
void ck_on_forget(fuse_req_t request, fuse_ino_t node, uint64_t lookups);
void ck_on_forget_multi(fuse_req_t request, size_t count, struct fuse_forget_data *forgotten);
void ck_on_getattr(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *info);
void ck_on_statfs(fuse_req_t request, fuse_ino_t node);

/* folders.c */
void ck_on_opendir(fuse_req_t request, fuse_ino_t folder, struct fuse_file_info *info);
void ck_on_readdir(fuse_req_t request, fuse_ino_t folder, size_t size, off_t offset,
                   struct fuse_file_info *info);
void ck_on_readdirplus(fuse_req_t request, fuse_ino_t folder, size_t size, off_t offset,
                       struct fuse_file_info *info);

/* files.c */
void ck_on_open(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *info);
void ck_on_read(fuse_req_t request, fuse_ino_t node, size_t size, off_t offset, struct fuse_file_info *info);
void ck_on_release(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *info);
void ck_close_handles(struct ck_server *server);
