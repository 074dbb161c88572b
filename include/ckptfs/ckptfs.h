/* libckptfs reads tensors from machine-learning checkpoints, in place and without a mount.
 *
 * A call that fails returns NULL or -1, sets errno, and leaves a message for ckptfs_error. Any number of
 * threads may share a checkpoint, a view or a file, until it is closed. The process may fork at any time, and
 * the child may use all that was open. Nothing is printed. */
#ifndef CKPTFS_H
#define CKPTFS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An open checkpoint. */
struct ckptfs;
/* One tensor of a checkpoint, perhaps sliced and cast. */
struct ckptfs_view;
/* An open file of the tree that a mount would show. */
struct ckptfs_file;
/* A way to follow and to cancel the calls that another thread makes. */
struct ckptfs_task;

/* Opens a file or folder and reads its indexes. Close the result with ckptfs_close. `options` is NULL, or
 * "NAME=VALUE" strings and then NULL, with the names that the command takes: include, exclude, prefix, rename
 * and id, and those that derive a checkpoint, such as to, set and rules. One without a value, such as "join",
 * stands alone. */
struct ckptfs *ckptfs_open(const char *path, const char *const *options);
/* Adds a reference, which takes one more call of ckptfs_close, and returns `checkpoint`. */
struct ckptfs *ckptfs_ref(struct ckptfs *checkpoint);
/* Drops a reference, and frees the checkpoint with the last. Each view and each file holds one of its own. It
 * accepts NULL. */
void ckptfs_close(struct ckptfs *checkpoint);
/* Returns 0, or fails if the indexes show damage. Some tensors are then unreadable or unlisted; the rest can
 * be read. */
int ckptfs_check(const struct ckptfs *checkpoint);
/* Returns a hash of the keys, dtypes and shapes, and of the sizes and times that the tensors' files and any
 * file of rules had when they were opened. By it, two processes of one release can tell whether they have
 * opened the same save. It reads nothing. */
uint64_t ckptfs_fingerprint(const struct ckptfs *checkpoint);

/* Returns the number of warnings: things to know about the checkpoint that make no tensor unreadable. A
 * read may add more, as when a cast overflows. */
int64_t ckptfs_warning_count(const struct ckptfs *checkpoint);
/* Returns the message of a warning, counted from 0, and stores its kind in *kind unless that is NULL. The
 * kinds are "incomplete", "left_out", "not_joined" and "other", and more may come. Both strings are safe to
 * print, and live as long as the checkpoint. */
const char *ckptfs_warning(const struct ckptfs *checkpoint, int64_t warning, const char **kind);

/* Returns the number of tensors. They are numbered from 0, in the natural order of their keys. */
int64_t ckptfs_count(const struct ckptfs *checkpoint);
/* Returns a tensor's key, which ends in a NUL and lives as long as the checkpoint. It may hold NULs too, so
 * its size is stored in *size, unless that is NULL. */
const char *ckptfs_key(const struct ckptfs *checkpoint, int64_t tensor, size_t *size);
/* Returns the number of the tensor with this key, or fails with ENOENT. */
int64_t ckptfs_find(const struct ckptfs *checkpoint, const char *key);

/* Returns the number of objects: the saved values that are no tensors, which the tree shows in objects/. */
int64_t ckptfs_object_count(const struct ckptfs *checkpoint);
/* Returns the key of an object, counted from 0, as ckptfs_key does that of a tensor. It is whole, whereas the
 * name of its file may be shortened. */
const char *ckptfs_object_key(const struct ckptfs *checkpoint, int64_t object, size_t *size);

/* Returns a view of a tensor, to be closed with ckptfs_view_close. `slice` is NULL or an index such as "3",
 * ":,-8:" or "3@T". `cast` is NULL, "float32", "float16" or "bfloat16", and changes only floating-point
 * tensors. This reads nothing. */
struct ckptfs_view *ckptfs_view_open(struct ckptfs *checkpoint, int64_t tensor, const char *slice,
                                     const char *cast);
/* Frees a view. It accepts NULL. */
void ckptfs_view_close(struct ckptfs_view *view);

/* Returns the view's dtype as torch names it, such as "bfloat16". The string is never freed. */
const char *ckptfs_view_dtype(const struct ckptfs_view *view);
/* Stores the number of axes in *ndim, and returns their sizes, which live as long as the view. */
const uint64_t *ckptfs_view_shape(const struct ckptfs_view *view, int *ndim);
/* Returns the size of the view in bytes, after its slice and its cast. */
uint64_t ckptfs_view_nbytes(const struct ckptfs_view *view);
/* Reads a range of the view's bytes, which are little-endian and in C order. Returns 0 with all of them, or
 * fails, leaving `out` undefined. A long range is shared among threads. */
int ckptfs_view_read(struct ckptfs_view *view, void *out, size_t length, uint64_t offset);

/* The arguments of one call of ckptfs_view_read. */
struct ckptfs_read {
    struct ckptfs_view *view;
    void *out;
    size_t length;
    uint64_t offset;
};

/* Does several reads of one checkpoint, on all processors, and fetches ahead across them if the source is
 * remote. It is meant for new memory, and may ask the kernel for huge pages there. Returns 0 with all of the
 * bytes, or fails, leaving every `out` undefined. */
int ckptfs_read_many(const struct ckptfs_read *reads, size_t count);

/* Returns the names in a folder of the tree, such as "" or "objects", in natural order and then NULL. The
 * name of a folder ends in a slash. Free the result with ckptfs_list_free. */
char **ckptfs_list(struct ckptfs *checkpoint, const char *path);
/* Frees what ckptfs_list returned. It accepts NULL. */
void ckptfs_list_free(char **names);
/* Opens a file of the tree, such as "metadata.json" or "npy/w@3.npy", to be closed with ckptfs_file_close. */
struct ckptfs_file *ckptfs_file_open(struct ckptfs *checkpoint, const char *path);
/* Frees a file. It accepts NULL. */
void ckptfs_file_close(struct ckptfs_file *file);
/* Returns the size of the file in bytes. */
uint64_t ckptfs_file_size(const struct ckptfs_file *file);
/* Reads a range of the file's bytes, as ckptfs_view_read does of a view's. */
int ckptfs_file_read(struct ckptfs_file *file, void *out, size_t length, uint64_t offset);

/* Returns a new task, to be freed with ckptfs_task_free. */
struct ckptfs_task *ckptfs_task_new(void);
/* Frees a task that is attached to no thread. It accepts NULL. */
void ckptfs_task_free(struct ckptfs_task *task);
/* Makes this thread's further calls part of a task, or of none if that is NULL. */
void ckptfs_task_attach(struct ckptfs_task *task);
/* Makes each call of the task that opens, lists or reads fail with ECANCELED, the one under way included.
 * That does the checkpoint no harm. Any thread may call this, and so may a signal handler. */
void ckptfs_task_cancel(struct ckptfs_task *task);
/* Stores how many bytes the task's latest read has delivered, or its open has indexed of a gzip, and how many
 * there are in all. Both are 0 until that is known. Any thread may call it. */
void ckptfs_task_progress(const struct ckptfs_task *task, uint64_t *done, uint64_t *total);

/* Returns the message of this thread's last failed call. It is safe to print, and valid until the thread's
 * next failure. */
const char *ckptfs_error(void);

#ifdef __cplusplus
}
#endif

#endif
