/* The options that the command, a mount and the library share. */
#pragma once

#include "model/selection.h"
#include "store/store.h"

struct ck_options {
    struct ck_selection selection; /* include, exclude, prefix, rename */
    const char *assets;            /* a folder, or NULL */
    uint64_t shard_size;           /* 0 for no limit */
    int64_t id;                    /* which save of a Paddle folder; -1 for the highest */
    struct ck_store_options store; /* set by the front end, not by name */
    struct ck_arena arena;
};

void ck_options_init(struct ck_options *options);
void ck_options_free(struct ck_options *options);

/* The names that ck_options_set takes, then NULL. */
extern const char *const ck_option_names[];
/* Copies the value. An unknown name or a bad value is EINVAL. */
int ck_options_set(struct ck_options *options, const char *name, const char *value, struct ck_error *err);
