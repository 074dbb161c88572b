/* Serves a tree to the kernel. A process has at most one server. */
#pragma once

#include "vfs/tree.h"

struct ck_server;

struct ck_server_options {
    const struct ck_checkpoint *checkpoint;
    struct ck_tree *tree;
    const char *point;          /* a canonical path, or "/dev/fd/N" */
    bool is_mounted;            /* it is the latter: a connection that someone else has mounted */
    const char *kernel_options; /* more for mount(2), separated by commas, or NULL */
    bool allow_other, direct_io;
    int64_t uid, gid, umask; /* each overrides the source's, unless it is -1 */

    /* Any thread may call these. `text` is not escaped. */
    void (*log)(const char *text);
    void (*ready)(void);
};

/* Starts no thread, so the process may fork. On failure, `err` holds what libfuse and fusermount3 said. */
struct ck_server *ck_server_mount(const struct ck_server_options *options, struct ck_error *err);
/* Answers requests until the mount is gone, or until SIGTERM, SIGINT or SIGHUP. */
int ck_server_run(struct ck_server *server, struct ck_error *err);
/* Unmounts if need be. */
void ck_server_close(struct ck_server *server);
