/* Runs a target on its seeds and its findings, without libFuzzer.
 * Usage: replay [TARGET [FOLDER]]. It copies the seeds to FOLDER, which is absolute. With no target, it
 * lists the targets. */
#include <glob.h>
#include <linux/limits.h>
#include <stdio.h>

#include "targets.h"

static void replay_seeds(char **fixtures, const char *folder)
{
    size_t count = 0, read = 0;
    for (; fixtures[count]; count++) {
        struct ck_buffer input = target_seed(fixtures[count]);
        read += target_run(ck_text_in(&input)) == READ;
        if (folder) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/seed-%zu", folder, count);
            write_file(path, ck_text_in(&input));
        }
        ck_buffer_free(&input);
    }
    printf("%zu seeds, of which %zu can be read\n", count, read);
    REQUIRE(2 * read > count, "most seeds are refused, so the fuzzer would not get far");
}

static void replay_findings(const char *target)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, FINDINGS "/%s/*", target);
    glob_t findings = {0};
    glob(pattern, 0, NULL, &findings);
    for (size_t i = 0; i < findings.gl_pathc; i++) {
        fprintf(stderr, "%s\n", findings.gl_pathv[i]);
        struct ck_buffer input = read_file(findings.gl_pathv[i]);
        REQUIRE(target_run(ck_text_in(&input)) != NO_FIXTURE, "it names no fixture of this target");
        ck_buffer_free(&input);
    }
    globfree(&findings);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        for (const struct target *target = targets; target->name; target++)
            puts(target->name);
        return 0;
    }
    replay_seeds(target_select(argv[1]), argv[2]);
    replay_findings(argv[1]);
    return 0;
}
