/* What main runs. Each returns the exit status. */
#pragma once

enum {
    CK_EXIT_OK = 0,
    CK_EXIT_FINDING = 1, /* from diff, stats and verify only */
    CK_EXIT_TROUBLE = 2,
};

/* `argv` holds the words after the verb. main answers --help for them. */
int ck_cli_mount(int argc, char **argv);
int ck_cli_unmount(int argc, char **argv);
