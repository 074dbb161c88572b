#include "run/fingerprint.h"

#include "run/census.h"

static void mix(uint64_t *hash, const void *data, size_t size)
{
    uint64_t pair[] = {*hash, ck_hash(data, size)};
    *hash = ck_hash(pair, sizeof pair);
}

static int mix_source(uint64_t *hash, struct ck_runtime *runtime, const char *source, struct ck_error *err)
{
    struct ck_census census;
    if (ck_take_census_at(runtime, source, &census, err) < 0) {
        ck_error_wrap_path(err, source);
        return -1;
    }
    mix(hash, &census.version, sizeof census.version);
    return 0;
}

static int mix_other_inputs(uint64_t *hash, struct ck_runtime *runtime,
                            const struct ck_derive_options *derive, struct ck_error *err)
{
    const char **input;
    for (size_t i = 0; (input = ck_derive_input(derive, i)); i++)
        if (mix_source(hash, runtime, *input, err) < 0)
            return -1;
    return 0;
}

/* An asset that is not stored was generated, and lies in memory. */
static int mix_asset(uint64_t *hash, const struct ck_asset *asset, struct ck_error *err)
{
    mix(hash, asset->name, strlen(asset->name));
    if (!asset->source)
        return 0;
    const struct ck_version *version = ck_source_stored_version(asset->source);
    if (version) {
        mix(hash, &version->identity, sizeof version->identity);
        return 0;
    }
    struct ck_arena scratch = {0};
    const char *bytes = ck_source_slurp(&scratch, asset->source, asset->source->size, err);
    if (bytes)
        mix(hash, bytes, asset->source->size);
    ck_arena_free(&scratch);
    return bytes ? 0 : -1;
}

static int mix_contents(uint64_t *hash, const struct ck_checkpoint *checkpoint, struct ck_error *err)
{
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        const struct ck_tensor *tensor = checkpoint->tensors.items[i];
        mix(hash, tensor->key.data, tensor->key.size);
        mix(hash, &tensor->nbytes, sizeof tensor->nbytes);
    }
    for (size_t i = 0; i < checkpoint->objects.count; i++)
        mix(hash, checkpoint->objects.items[i]->key.data, checkpoint->objects.items[i]->key.size);
    for (size_t i = 0; i < checkpoint->warnings.count; i++)
        mix(hash, checkpoint->warnings.items[i].message, strlen(checkpoint->warnings.items[i].message));
    for (size_t i = 0; i < checkpoint->assets.count; i++)
        if (mix_asset(hash, &checkpoint->assets.items[i], err) < 0)
            return -1;
    return 0;
}

struct ck_checkpoint *ck_save_open_fingerprinted(struct ck_runtime *runtime, const struct ck_save *save,
                                                 const struct ck_options *options, uint64_t *fingerprint,
                                                 struct ck_error *err)
{
    /* The other inputs are looked at before and after, since they may change in between. */
    *fingerprint = 0;
    if (mix_other_inputs(fingerprint, runtime, &options->derive, err) < 0)
        return NULL;
    struct ck_checkpoint *checkpoint = ck_save_open(runtime, save, options, err);
    if (checkpoint && mix_other_inputs(fingerprint, runtime, &options->derive, err) == 0 &&
        mix_contents(fingerprint, checkpoint, err) == 0)
        return checkpoint;
    ck_checkpoint_unref(checkpoint);
    return NULL;
}
