/* The options of every verb, of a mount and of the library. One table, in options/table.c, describes them,
 * and parsing, --help and completion all come from it. */
#pragma once

#include "base/array.h"
#include "base/parallel.h"
#include "model/dtype.h"
#include "model/selection.h"

typedef CK_ARRAY(const char *) ck_string_list;

/* The options' values. The man page says what each means. */
struct ck_options {
    /* How to open a checkpoint. */
    struct ck_selection selection;
    const char *assets;  /* The folder that has the config and tokenizer files, or NULL. */
    uint64_t shard_size; /* The largest file in safetensors/, or 0 for no limit. */
    int64_t id;          /* Which Paddle save or Orbax step to open, or -1 for the highest. */

    struct ck_network_options {
        uint64_t memory;
        int64_t connections, timeout;
    } network;

    /* What to derive from it. */
    struct ck_derive_options {
        bool join, to_hf;
        ck_string_list settings;  /* Each is NAME=VALUE. */
        const char *rules;        /* The path of the user's rules, or NULL. */
        enum ck_dtype dequantize; /* It is CK_DTYPE_NONE unless it is given. */
        ck_string_list averaged;  /* The further sources of an average. */
        const char *lora;         /* The adapter's source, or NULL. */
    } derive;

    /* No row of the table sets these three. The program does. */
    bool ignore_saved_index; /* Decode a gzip afresh, which checks its CRC, even if its index was saved. */
    bool needs_only_files;   /* Only files/ is wanted, so weights that cannot be loaded are just a warning. */
    struct ck_progress progress; /* It is told how indexing a gzip advances, in compressed bytes. */

    /* What the command line is to do. */
    struct ck_command_options {
        bool help, version, completions;
        bool run; /* SOURCE is a folder of saves. */
        bool json, force, lazy;
        double atol, rtol;
        const char *svg;  /* Where history draws its picture, or NULL. */
        const char *sort; /* The field to sort by, or NULL. */
        bool ignore_dtype, objects;
    } command;

    /* How to mount. */
    struct ck_mount_options {
        bool foreground, direct_io, no_prefill, allow_other, auto_unmount;
        int64_t uid, gid, umask;    /* Each is -1 unless it is given. */
        const char *kernel_options; /* Further options for mount(2), with commas between, or NULL. */
    } mount;

    struct ck_arena arena; /* It holds the strings above. */
};

/* Who takes an option. A verb has any number of these bits, and an option has one. */
enum ck_option_scope {
    CK_FOR_ALL = 1 << 0,    /* Every verb. */
    CK_FOR_SOURCE = 1 << 1, /* Whatever opens a checkpoint, the library included. */
    CK_FOR_MOUNT = 1 << 2,
    CK_FOR_REPORT = 1 << 3, /* The verbs that can print JSON. */
    CK_FOR_EXPORT = 1 << 4,
    CK_FOR_DIFF = 1 << 5,
    CK_FOR_RUN = 1 << 6, /* The verbs that can take a folder of saves. */
    CK_FOR_HISTORY = 1 << 7,
    CK_FOR_UNMOUNT = 1 << 8,
    CK_FOR_FIGURES = 1 << 9, /* The verbs whose records can be sorted. */
};

/* What an option's value is, which settles how it is parsed and completed. Each comment gives the type of the
 * field that receives it. */
enum ck_option_type {
    CK_OPTION_FLAG,        /* bool; there is no value */
    CK_OPTION_GLOB,        /* struct ck_glob *; it may be repeated */
    CK_OPTION_RENAME,      /* struct ck_selection; it may be repeated */
    CK_OPTION_PREFIX,      /* const char * */
    CK_OPTION_FIELD,       /* const char *; the verb checks it */
    CK_OPTION_FOLDER,      /* const char * */
    CK_OPTION_FILE,        /* const char * */
    CK_OPTION_FILES,       /* ck_string_list; it may be repeated */
    CK_OPTION_DTYPE,       /* enum ck_dtype */
    CK_OPTION_LAYOUT,      /* bool; hf is the only value */
    CK_OPTION_SETTING,     /* ck_string_list; it may be repeated */
    CK_OPTION_BYTES,       /* uint64_t */
    CK_OPTION_NUMBER,      /* int64_t */
    CK_OPTION_MEMORY,      /* uint64_t; bytes, and enough to work in */
    CK_OPTION_CONNECTIONS, /* int64_t */
    CK_OPTION_OWNER,       /* int64_t; a uid or a gid */
    CK_OPTION_UMASK,       /* int64_t */
    CK_OPTION_TOLERANCE,   /* double */
    CK_OPTION_LIST,        /* none; the command line splits it into further options */
    CK_OPTION_IGNORED,     /* none */
};

/* The description of one option: a row of ck_option_table. */
struct ck_option {
    const char *name;  /* As in --name, and in -o name. NULL if there is only a letter. */
    char letter;       /* As in -x, or 0. */
    const char *value; /* How help writes the value, such as "GLOB". NULL if there is none. */
    const char *help;  /* NULL for an option that is accepted but not advertised. */
    enum ck_option_scope scope;
    enum ck_option_type type;
    size_t field; /* The offset in struct ck_options of what it sets. */
};

/* Every option, in the order in which --help lists them. */
extern const struct ck_option ck_option_table[];
/* The number of rows in ck_option_table. */
extern const size_t ck_option_count;

/* Gives every option its default value. */
void ck_options_init(struct ck_options *options);
/* Frees the values that ck_option_set copied, but not `options` itself. */
void ck_options_free(struct ck_options *options);

/* Returns where the path of a further input is kept: of each averaged source, the rules and the adapter, as
 * far as they are given. It returns NULL for an index past the last. As with strchr, the result may be
 * changed only if `derive` may. */
const char **ck_derive_input(const struct ck_derive_options *derive, size_t index);

/* Returns the option of that name in one of the scopes, or NULL. */
const struct ck_option *ck_option_named(const char *name, unsigned scopes);
/* Returns whether each use of the option adds to the earlier ones, instead of replacing them. */
bool ck_option_repeats(const struct ck_option *option);
/* Parses an option's value and stores a copy in `options`. `value` is NULL if none was given. Returns 0 or
 * -1; a value that is bad, missing or unwanted is a CK_USAGE error. */
int ck_option_set(struct ck_options *options, const struct ck_option *option, const char *value,
                  struct ck_error *err);
