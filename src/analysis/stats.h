/* Figures of tensors. Those of a complex tensor are of its magnitudes. */
#pragma once

#include "analysis/findings.h"

struct ck_stats {
    const struct ck_tensor *tensor;
    uint64_t finite_count, nan_count, inf_count; /* all 0 for a dtype without values */
    long double min, max;                        /* of the finite values, if there are any */
    double mean, norm;
    const char *bad_shard; /* holds the first NaN or infinity; NULL if there is none */
    uint64_t bad_index[CK_MAX_DIMS];
};

struct ck_stats_run {
    struct ck_checkpoint *checkpoint;
    struct ck_progress progress;
    /* Gets each readable tensor, in order, on the caller's thread. */
    int (*visit)(void *context, const struct ck_stats *stats, struct ck_error *err);
    void *context;
    struct ck_findings findings; /* gets the others; the caller frees it */
};

int ck_stats(struct ck_stats_run *run, struct ck_tensor *const *tensors, size_t count, struct ck_error *err);

#define CK_MAX_BINS 20

/* Bin i counts the values from `start + i * width` up to the next bin's start. */
struct ck_histogram {
    long double start, width;
    int bin_count;
    uint64_t counts[CK_MAX_BINS];
};

/* Reads again a tensor that has finite values. If that fails, there is a finding and no bin. */
int ck_histogram(struct ck_stats_run *run, const struct ck_stats *stats, struct ck_histogram *histogram,
                 struct ck_error *err);
