#include "cli/help.h"

static const char shared_options[] =
    "  --include GLOB          keep only the stored keys that match; may be repeated\n"
    "  --exclude GLOB          drop the stored keys that match; may be repeated\n"
    "  --prefix TEXT           keep the keys that start so, and strip it\n"
    "  --rename s/REGEX/TEXT/  POSIX extended, with \\1; may be repeated\n"
    "  --assets DIR            where safetensors/ gets its config and tokenizer files\n"
    "  --shard_size BYTES      the largest file in safetensors/; 0 for no limit\n"
    "  --id N                  which save of a Paddle folder; the highest by default\n";

const struct ck_verb ck_verb_mount = {
    .name = "mount",
    .usage = "SOURCE DIR [-f] [-o OPTION,...]",
    .summary = "show a checkpoint as a folder; the verb is optional",
    .help = "Mounts a checkpoint, read-only, and returns once the mount is usable. Nothing is unpacked or "
            "copied.\n"
            "\n"
            "  -f                      stay in the foreground, and log to standard error\n"
            "  -o NAME=VALUE,...       any option below; write a comma in a value as \\,\n"
            "  -o direct_io            bypass the page cache, for one-pass bulk copies\n"
            "  -o allow_other, auto_unmount, uid=N, gid=N, umask=MODE\n"
            "                          as in other FUSE filesystems\n",
    .main = ck_cli_mount,
};

const struct ck_verb ck_verb_unmount = {
    .name = "unmount",
    .usage = "DIR",
    .summary = "end a mount",
    .help = "Unmounts DIR. It also clears a mount whose daemon was killed.\n",
    .main = ck_cli_unmount,
};

void ck_add_overview(struct ck_buffer *text, const struct ck_verb *const *verbs)
{
    ck_buffer_puts(
        text,
        "Usage: ckptfs [VERB] ARGUMENT... [OPTION...]\n"
        "Reads a NeMo, Megatron, PyTorch, Lightning, Hugging Face or Paddle checkpoint as plain files.\n\n");
    for (; *verbs; verbs++)
        ck_buffer_printf(text, "  %-8s%-33s%s\n", (*verbs)->name, (*verbs)->usage, (*verbs)->summary);
    ck_buffer_printf(text,
                     "\nOptions (for a mount, also -o NAME=VALUE):\n%s"
                     "  --json                  for info, ls, stats, diff and verify\n"
                     "  -o direct_io, allow_other, auto_unmount, uid=N, gid=N, umask=MODE\n"
                     "                          for a mount only\n"
                     "  --help, --version       'ckptfs VERB --help' says more\n"
                     "\nOnly mount and unmount need FUSE. The exit status is 0, 1 for a finding of stats, "
                     "diff or verify,\n"
                     "or 2 for trouble.\n",
                     shared_options);
}

void ck_add_help(struct ck_buffer *text, const struct ck_verb *verb)
{
    ck_buffer_printf(text, "Usage: ckptfs %s %s\n%s", verb->name, verb->usage, verb->help);
    if (verb != &ck_verb_unmount)
        ck_buffer_printf(text, "\nOptions:\n%s", shared_options);
    if (verb->traits & CK_TAKES_JSON)
        ck_buffer_puts(text, "  --json                  print one JSON object\n");
}
