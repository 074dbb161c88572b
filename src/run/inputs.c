#include "run/inputs.h"

#include <linux/limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/address.h"
#include "derive/rules/rules.h"

static bool is_local(const char *path)
{
    return path && !ck_is_address(path);
}

static int check_present(const char *path, struct ck_error *err)
{
    return is_local(path) && access(path, F_OK) < 0 ? ck_fail_errno(err, "%s", path) : 0;
}

static int check_rules(const char *path, struct ck_error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return ck_fail(err, CK_USAGE, "%s: the rules are read for each save, so they must be a plain file",
                       path);
    struct ck_arena scratch = {0};
    int rc = ck_rules_read(&scratch, path, err) ? 0 : -1;
    ck_arena_free(&scratch);
    return rc;
}

int ck_check_other_inputs(const struct ck_options *options, struct ck_error *err)
{
    const struct ck_derive_options *derive = &options->derive;
    const char **input;
    if (check_present(options->assets, err) < 0)
        return -1;
    for (size_t i = 0; (input = ck_derive_input(derive, i)); i++)
        if (check_present(*input, err) < 0)
            return -1;
    return derive->rules ? check_rules(derive->rules, err) : 0;
}

static int anchor(const char **path, struct ck_arena *arena, struct ck_error *err)
{
    char here[PATH_MAX];
    if (!is_local(*path) || **path == '/')
        return 0;
    if (!getcwd(here, sizeof here))
        return ck_fail_errno(err, "%s", *path);
    *path = ck_allocated(ck_arena_printf(arena, "%s/%s", here, *path), err);
    return *path ? 0 : -1;
}

int ck_anchor_other_inputs(struct ck_options *options, struct ck_error *err)
{
    const char **input;
    for (size_t i = 0; (input = ck_derive_input(&options->derive, i)); i++)
        if (anchor(input, &options->arena, err) < 0)
            return -1;
    return anchor(&options->assets, &options->arena, err);
}
