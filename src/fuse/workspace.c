#include "fuse/workspace.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct workspace {
    char *buffer;
    size_t buffer_size;
    bool has_pipe;
    int pipe[2];
    size_t pipe_size;
};

static _Thread_local struct workspace own;
static pthread_key_t owner_key; /* only for its destructor */
static atomic_int spare_pipes;

static void close_pipe(void)
{
    close(own.pipe[0]);
    close(own.pipe[1]);
    own.has_pipe = false;
    own.pipe_size = 0;
    spare_pipes++;
}

static void release(void *unused)
{
    (void)unused;
    free(own.buffer);
    if (own.has_pipe)
        close_pipe();
}

static bool release_at_exit(void)
{
    return pthread_setspecific(owner_key, &own) == 0;
}

int ck_workspace_start(unsigned max_pipes, struct ck_error *err)
{
    spare_pipes = (int)max_pipes;
    return pthread_key_create(&owner_key, release) ? ck_no_memory(err) : 0;
}

void ck_workspace_stop(void)
{
    pthread_key_delete(owner_key);
}

char *ck_workspace_buffer(size_t size, struct ck_error *err)
{
    if (!own.buffer || size > own.buffer_size) {
        free(own.buffer);
        own.buffer = release_at_exit() ? malloc(size) : NULL;
        own.buffer_size = size;
    }
    if (!own.buffer)
        (void)ck_no_memory(err);
    return own.buffer;
}

static bool open_pipe(void)
{
    own.has_pipe = spare_pipes-- > 0 && release_at_exit() && pipe2(own.pipe, O_CLOEXEC | O_NONBLOCK) == 0;
    if (!own.has_pipe)
        spare_pipes++;
    return own.has_pipe;
}

static bool reserve_pipe(size_t length)
{
    /* A pipe counts pages, and the range may begin and end within one. */
    size_t needed = length + 2 * (size_t)getpagesize();
    if (needed <= own.pipe_size)
        return true;
    int size = own.has_pipe || open_pipe() ? fcntl(own.pipe[1], F_SETPIPE_SZ, (int)needed) : -1;
    if (size > 0)
        own.pipe_size = (size_t)size;
    return size > 0;
}

int ck_workspace_splice(int fd, size_t length, uint64_t offset)
{
    if (!reserve_pipe(length))
        return -1;
    for (off_t at = (off_t)offset; length;) {
        ssize_t moved = splice(fd, &at, own.pipe[1], NULL, length, SPLICE_F_NONBLOCK);
        if (moved <= 0) {
            ck_workspace_drain();
            return -1;
        }
        length -= (size_t)moved;
    }
    return own.pipe[0];
}

void ck_workspace_drain(void)
{
    int left;
    if (own.has_pipe && (ioctl(own.pipe[0], FIONREAD, &left) < 0 || left))
        close_pipe();
}
