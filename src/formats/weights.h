/* One file of whole tensors, of whatever kind its content says. */
#pragma once

#include "formats/loader.h"

struct ck_weights {
    struct ck_shard *shard;
    const char *prefix;
    bool paddle; /* something beside the file says that Paddle wrote it */
    /* Optional: whether to take a key, which comes without the prefix. */
    bool (*accept)(void *context, struct ck_text key);
    void *context;
};

int ck_load_weights(struct ck_loader *loader, struct ck_weights weights, struct ck_error *err);
/* For a file that is all there is. */
int ck_load_member(struct ck_loader *loader, struct ck_member *member, struct ck_error *err);
/* For one of several files: if it is damaged, that is recorded as a problem and is no failure. */
int ck_load_part(struct ck_loader *loader, struct ck_weights weights, struct ck_error *err);
/* The same, under a prefix of `label` and a dot. */
int ck_load_labelled(struct ck_loader *loader, struct ck_member *member, struct ck_text label,
                     struct ck_error *err);
/* Makes each top-level entry of a torch.save file an object. If it is damaged, that is only a warning. */
int ck_load_side_state(struct ck_loader *loader, struct ck_shard *shard, bool in_list, struct ck_error *err);

/* A name without its last extension. */
struct ck_text ck_stem_of(const char *name);
bool ck_has_paddle_extension(const char *name);
