/* Who may read something that is made from several files: only those who may read them all. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct ck_access {
    uid_t uid;
    gid_t gid;
    mode_t mode; /* read bits only */
};

/* Takes away each read bit whose class may hold a user whom `status` denies `needed` (S_IROTH, S_IXOTH or
 * both). With a `path`, an access control list there counts too. */
void ck_access_narrow(struct ck_access *access, const struct stat *status, mode_t needed, const char *path);
/* The same for every folder above a canonical path. */
void ck_access_narrow_by_parents(struct ck_access *access, const char *path);
