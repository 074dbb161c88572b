/* Zip and zip64 on one disk, with stored and deflated entries, as in PKWARE's APPNOTE.TXT.
 *
 *   anything                               rarely, as in a zip that unpacks itself
 *   local header, name, extra fields       \
 *   data                                    | for each entry
 *   data descriptor, if a flag says so     /
 *   central header, name, extra, comment   for each entry; together they are the central directory
 *   zip64 end record, zip64 locator        only in a zip64
 *   end record, comment                    says where the central directory is
 *
 * Reading starts from the end, in store/zip_end.c. Sizes and CRCs come from the central directory. A local
 * header is read only when its entry is used, for the length of its extra fields, which may differ from the
 * central header's.
 *
 * Each record starts with a signature, and its numbers are little-endian. The enums below give the offset of
 * each field that is used, its width in bytes, and the size of the record's fixed part.
 */
#include "store/zip.h"

#include <linux/limits.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/limits.h"
#include "base/number.h"
#include "io/checksum.h"
#include "io/deflate.h"
#include "io/input.h"
#include "store/zip_end.h"

/* The local file header. */
enum {
    LOCAL_NAME_SIZE_AT = 26,  /* 2 */
    LOCAL_EXTRA_SIZE_AT = 28, /* 2 */
    LOCAL_SIZE = 30,
};

/* The data descriptor: an optional signature, the CRC and two sizes, which are wider in a zip64. */
#define DESCRIPTOR_SIGNATURE "PK\7\10"
enum { DESCRIPTOR_SIZE = 16 };

/* The central directory header. */
#define CENTRAL_SIGNATURE "PK\1\2"
enum {
    CENTRAL_HOST_AT = 5,           /* 1 */
    CENTRAL_FLAGS_AT = 8,          /* 2 */
    CENTRAL_METHOD_AT = 10,        /* 2 */
    CENTRAL_CRC_AT = 16,           /* 4 */
    CENTRAL_STORED_SIZE_AT = 20,   /* 4 */
    CENTRAL_FULL_SIZE_AT = 24,     /* 4 */
    CENTRAL_NAME_SIZE_AT = 28,     /* 2 */
    CENTRAL_EXTRA_SIZE_AT = 30,    /* 2 */
    CENTRAL_COMMENT_SIZE_AT = 32,  /* 2 */
    CENTRAL_UNIX_MODE_AT = 40,     /* 2, the upper half of the external attributes */
    CENTRAL_HEADER_OFFSET_AT = 42, /* 4 */
    CENTRAL_SIZE = 46,
};

/* The header of each extra field. */
enum {
    EXTRA_ID_AT = 0,        /* 2 */
    EXTRA_DATA_SIZE_AT = 2, /* 2 */
    EXTRA_HEADER_SIZE = 4,
};

enum { ENCRYPTED = 1 << 0, HAS_DESCRIPTOR = 1 << 3 }; /* These are flags. */
enum { ZIP64_FIELD = 1 };                             /* This is an extra field's id. */
enum { DOS = 0, NTFS = 10, VFAT = 14 };               /* These are hosts. */

/* The compression methods. */
enum { STORED = 0, DEFLATED = 8, DEFLATE64 = 9, BZIP2 = 12, LZMA = 14, ZSTD = 93, XZ = 95, PPMD = 98 };

enum {
    LONGEST_FIELD = 65535,      /* A name, the extra fields and a comment each have a 16-bit length. */
    LONGEST_CHECKED_NAME = 512, /* Of a longer name in a local header, only the length is checked. */
};

bool ck_zip_has_magic(const void *head, size_t size)
{
    return size >= CK_ZIP_SIGNATURE_SIZE && ck_zip_has_signature(head, CK_ZIP_LOCAL_SIGNATURE);
}

static int fail_damaged(const struct ck_source *source, const char *cause, struct ck_error *err)
{
    return ck_damaged(err, "%s: damaged zip: %s", source->name, cause);
}

/* Returns the data of the zip64 field among an entry's extra fields and sets *length, or returns NULL. */
static const uint8_t *find_zip64_field(const uint8_t *extra, size_t size, size_t *length)
{
    while (size >= EXTRA_HEADER_SIZE) {
        *length = ck_min(ck_load_le(extra + EXTRA_DATA_SIZE_AT, 2), size - EXTRA_HEADER_SIZE);
        if (ck_load_le(extra + EXTRA_ID_AT, 2) == ZIP64_FIELD)
            return extra + EXTRA_HEADER_SIZE;
        extra += EXTRA_HEADER_SIZE + *length;
        size -= EXTRA_HEADER_SIZE + *length;
    }
    return NULL;
}

/* Replaces each value of an entry that overflowed its 32 bits, and so reads as all ones, with the one in the
 * zip64 field. Returns false if one is missing there, or the entry is too large. */
static bool apply_zip64_field(struct ck_zip_entry *entry, const uint8_t *extra, size_t size)
{
    size_t length = 0;
    const uint8_t *field = find_zip64_field(extra, size, &length);
    /* The field holds only the values that overflowed, in this order. */
    uint64_t *values[] = {&entry->size, &entry->stored_size, &entry->header_offset};
    for (size_t i = 0, used = 0; i < CK_COUNT(values); i++) {
        if (*values[i] != UINT32_MAX)
            continue;
        if (!field || used + 8 > length)
            return false;
        *values[i] = ck_load_le(field + used, 8);
        used += 8;
    }
    return entry->size <= CK_MAX_TOTAL_BYTES;
}

/* Windows PowerShell 5 separates folders with backslashes. On other hosts, one may be part of a name. */
static void use_slashes(char *name, uint8_t host)
{
    if ((host != DOS && host != NTFS && host != VFAT) || strchr(name, '/'))
        return;
    for (char *at = name; (at = strchr(at, '\\'));)
        *at = '/';
}

/* Reads one central header, and the name, extra fields and comment that follow it. */
static int read_entry(struct ck_arena *arena, struct ck_input *input, struct ck_zip_entry *entry,
                      struct ck_error *err)
{
    const uint8_t *bytes = ck_input_take(input, CENTRAL_SIZE, err);
    if (!bytes)
        return -1;
    if (!ck_zip_has_signature(bytes, CENTRAL_SIGNATURE))
        return fail_damaged(input->source, "bad entry in its central directory", err);
    *entry = (struct ck_zip_entry){.flags = (uint16_t)ck_load_le(bytes + CENTRAL_FLAGS_AT, 2),
                                   .method = (uint16_t)ck_load_le(bytes + CENTRAL_METHOD_AT, 2),
                                   .mode = (uint16_t)ck_load_le(bytes + CENTRAL_UNIX_MODE_AT, 2),
                                   .crc = (uint32_t)ck_load_le(bytes + CENTRAL_CRC_AT, 4),
                                   .stored_size = ck_load_le(bytes + CENTRAL_STORED_SIZE_AT, 4),
                                   .size = ck_load_le(bytes + CENTRAL_FULL_SIZE_AT, 4),
                                   .name.size = ck_load_le(bytes + CENTRAL_NAME_SIZE_AT, 2),
                                   .header_offset = ck_load_le(bytes + CENTRAL_HEADER_OFFSET_AT, 4)};
    uint8_t host = bytes[CENTRAL_HOST_AT];
    size_t extra_size = ck_load_le(bytes + CENTRAL_EXTRA_SIZE_AT, 2);
    size_t comment_size = ck_load_le(bytes + CENTRAL_COMMENT_SIZE_AT, 2);

    bytes = ck_input_take(input, entry->name.size + extra_size, err);
    if (!bytes)
        return -1;
    char *name = ck_arena_string(arena, (const char *)bytes, entry->name.size);
    if (!name)
        return ck_no_memory(err);
    use_slashes(name, host);
    entry->name.data = name;
    entry->name_crc = ck_crc32(0, bytes, entry->name.size);
    if (!apply_zip64_field(entry, bytes + entry->name.size, extra_size))
        return fail_damaged(input->source, "an entry has a bad zip64 field", err);
    return ck_input_skip(input, comment_size, err);
}

static int read_directory(struct ck_arena *arena, struct ck_zip *zip, struct ck_error *err)
{
    struct ck_zip_directory directory;
    if (ck_zip_find_directory(arena, zip->source, &directory, err) < 0)
        return -1;
    if (directory.count > directory.size / CENTRAL_SIZE)
        return fail_damaged(zip->source, "its central directory is too short for its entries", err);
    if (directory.count > CK_MAX_MEMBERS)
        return ck_over_limit(err, "entries in a zip", CK_MAX_MEMBERS);
    zip->by_name = ck_map_new(arena, err);
    if (!zip->by_name)
        return -1;
    /* The buffer must hold a name and its extra fields at once. */
    size_t capacity = ck_min(2 * (size_t)LONGEST_FIELD, zip->source->size - directory.offset);
    void *buffer = ck_arena_alloc(arena, capacity);
    zip->entries = ck_arena_alloc(arena, directory.count * sizeof *zip->entries);
    if (!buffer || !zip->entries)
        return ck_no_memory(err);
    if (directory.size > capacity)
        ck_source_will_need(zip->source, directory.offset, directory.size);
    struct ck_input input;
    ck_input_init(&input, zip->source, directory.offset, buffer, capacity);
    for (; zip->count < directory.count; zip->count++) {
        struct ck_zip_entry *entry = &zip->entries[zip->count];
        if (read_entry(arena, &input, entry, err) < 0 ||
            ck_map_put(zip->by_name, entry->name, entry, err) < 0)
            return -1;
        entry->header_offset = ck_add(directory.base, entry->header_offset);
        entry->next_offset = directory.offset;
        if (zip->count)
            entry[-1].next_offset = entry->header_offset;
    }
    if (ck_input_tell(&input) != directory.offset + directory.size)
        return fail_damaged(zip->source, "its central directory has the wrong length", err);
    return 0;
}

struct ck_zip *ck_zip_open(struct ck_arena *arena, struct ck_io *io, struct ck_source *source,
                           struct ck_error *err)
{
    struct ck_zip *zip = ck_make(arena, struct ck_zip, err);
    if (!zip)
        return NULL;
    *zip = (struct ck_zip){.io = io, .source = source};
    return read_directory(arena, zip, err) < 0 ? NULL : zip;
}

const struct ck_zip_entry *ck_zip_find(const struct ck_zip *zip, struct ck_text name)
{
    return ck_map_get(zip->by_name, name);
}

/* An entry's stored bytes. Only its local header says where they start. */
struct stored {
    struct ck_source source;
    struct ck_source *zip;
    uint64_t header_offset;
    uint64_t usual_end; /* The directory suggests that the data ends here. It is 0 if that is not known. */
    atomic_uint_least64_t data_offset; /* It is 0 until find_data has succeeded. */
    uint32_t name_crc;                 /* It stands for the name, since the directory may be freed first. */
    uint32_t crc;                      /* A descriptor repeats it. */
    uint16_t name_size;
    bool has_descriptor;
    const char *problem; /* It says why the entry cannot be read, or is NULL. */
};

/* The bytes on both sides of the place where an entry's data seems to end. */
struct boundary {
    uint8_t before[CK_ZIP_SIGNATURE_SIZE], after[8];
};

/* Without its signature, a descriptor is known by the CRC and the low half of the stored size. If the
 * signature comes just before those, the data has been shifted over it. */
static bool is_at_bare_descriptor(const struct stored *stored, const struct boundary *bytes)
{
    return stored->has_descriptor && ck_load_le(bytes->after, 4) == stored->crc &&
           ck_load_le(bytes->after + 4, 4) == (uint32_t)stored->source.size &&
           !ck_zip_has_signature(bytes->before, DESCRIPTOR_SIGNATURE);
}

/* Nothing guards the lengths in a local header, and a wrong one would shift the data. So unless the data ends
 * where the directory suggests, see that a record follows it. */
static int check_end(const struct stored *stored, uint64_t end, struct ck_error *err)
{
    struct boundary bytes;
    if (end == stored->usual_end || !stored->source.size)
        return 0;
    if (ck_source_read(stored->zip, &bytes, sizeof bytes, end - sizeof bytes.before, err) < 0)
        return -1;
    if (ck_zip_has_signature(bytes.after, DESCRIPTOR_SIGNATURE) || is_at_bare_descriptor(stored, &bytes) ||
        ck_zip_has_signature(bytes.after, CK_ZIP_LOCAL_SIGNATURE) ||
        ck_zip_has_signature(bytes.after, CENTRAL_SIGNATURE))
        return 0;
    return fail_damaged(&stored->source, "its data does not end where the next record starts", err);
}

/* Sets `data_offset` from the local header, on first use. Threads that race here find the same value. */
static int find_data(struct stored *stored, struct ck_error *err)
{
    if (stored->data_offset)
        return 0;
    if (stored->problem)
        return ck_fail(err, CK_UNSUPPORTED, "%s: %s", stored->source.name, stored->problem);
    uint8_t header[LOCAL_SIZE + LONGEST_CHECKED_NAME];
    size_t size = ck_min(LOCAL_SIZE + stored->name_size, sizeof header);
    if (ck_source_read(stored->zip, header, size, stored->header_offset, err) < 0)
        return -1;
    /* The name guards against an offset that leads to another entry's header. */
    bool whole_name = size == (size_t)LOCAL_SIZE + stored->name_size;
    if (!ck_zip_has_magic(header, size) || ck_load_le(header + LOCAL_NAME_SIZE_AT, 2) != stored->name_size ||
        (whole_name && ck_crc32(0, header + LOCAL_SIZE, stored->name_size) != stored->name_crc))
        return fail_damaged(&stored->source, "its local header does not match the directory", err);
    uint64_t offset =
        stored->header_offset + LOCAL_SIZE + stored->name_size + ck_load_le(header + LOCAL_EXTRA_SIZE_AT, 2);
    if (ck_source_check_range(stored->zip, offset, stored->source.size, err) < 0 ||
        check_end(stored, offset + stored->source.size, err) < 0)
        return -1;
    stored->data_offset = offset;
    return 0;
}

static int stored_read(struct ck_source *source, void *out, size_t length, uint64_t offset,
                       struct ck_error *err)
{
    struct stored *stored = (struct stored *)source;
    if (find_data(stored, err) < 0)
        return -1;
    return ck_source_read(stored->zip, out, length, stored->data_offset + offset, err);
}

static int stored_prepare(struct ck_source *source, struct ck_error *err)
{
    struct stored *stored = (struct stored *)source;
    if (find_data(stored, err) < 0)
        return -1;
    return ck_source_prepare(stored->zip, err);
}

static struct ck_source *stored_unwrap(struct ck_source *source, uint64_t *offset)
{
    struct stored *stored = (struct stored *)source;
    uint64_t data_offset = stored->data_offset;
    *offset += data_offset;
    return data_offset ? stored->zip : NULL;
}

#define UNSUPPORTED_METHOD(name)                                                                             \
    "compressed with " name ", which is not supported; unpack the zip first, as with 7z x"

static const char *why_not_decoded(uint16_t method)
{
    switch (method) {
    case DEFLATE64:
        return UNSUPPORTED_METHOD("Deflate64");
    case BZIP2:
        return UNSUPPORTED_METHOD("bzip2");
    case LZMA:
        return UNSUPPORTED_METHOD("LZMA");
    case ZSTD:
        return UNSUPPORTED_METHOD("zstd");
    case XZ:
        return UNSUPPORTED_METHOD("xz");
    case PPMD:
        return UNSUPPORTED_METHOD("PPMd");
    default:
        return UNSUPPORTED_METHOD("an unknown method");
    }
}

static const char *why_unreadable(const struct ck_zip_entry *entry)
{
    if (entry->flags & ENCRYPTED)
        return "encrypted zip entries are not supported; unpack the zip first";
    if (entry->method != STORED && entry->method != DEFLATED)
        return why_not_decoded(entry->method);
    if (entry->method == STORED && entry->stored_size != entry->size)
        return "damaged zip: a stored entry has two sizes";
    return NULL;
}

/* Returns an entry's decompressed data. If there is a `problem`, using it fails with that. */
static struct ck_source *open_data(struct ck_arena *arena, const struct ck_zip *zip,
                                   const struct ck_zip_entry *entry, const char *problem,
                                   struct ck_error *err)
{
    static const struct ck_source_ops ops = {
        .read = stored_read, .prepare = stored_prepare, .unwrap = stored_unwrap};
    const char *name = ck_arena_printf(arena, "%s: %s", zip->source->name, entry->name.data);
    bool deflated = entry->method == DEFLATED;
    struct ck_source base = {.ops = &ops, .name = name, .size = deflated ? entry->stored_size : entry->size};
    struct stored *stored = ck_source_new(arena, sizeof *stored, base, err);
    if (!stored)
        return NULL;
    stored->zip = zip->source;
    stored->header_offset = entry->header_offset;
    stored->crc = entry->crc;
    stored->has_descriptor = entry->flags & HAS_DESCRIPTOR;
    if (entry->next_offset < UINT32_MAX) /* Past that, a descriptor is longer. */
        stored->usual_end = entry->next_offset - (stored->has_descriptor ? DESCRIPTOR_SIZE : 0);
    stored->name_crc = entry->name_crc;
    stored->name_size = (uint16_t)entry->name.size;
    stored->problem = problem ? problem : why_unreadable(entry);
    if (!deflated)
        return &stored->source;
    struct ck_deflated expected = {.size = entry->size, .crc = entry->crc, .archive_size = zip->source->size};
    return ck_source_deflate(arena, zip->io, &stored->source, expected, err);
}

struct ck_source *ck_zip_source(struct ck_arena *arena, const struct ck_zip *zip,
                                const struct ck_zip_entry *entry, struct ck_error *err)
{
    const char *problem = S_ISLNK(entry->mode) ? "a symbolic link; zip the files again without -y" : NULL;
    return open_data(arena, zip, entry, problem, err);
}

const char *ck_zip_link_target(struct ck_arena *arena, const struct ck_zip *zip,
                               const struct ck_zip_entry *entry, struct ck_error *err)
{
    struct ck_source *data = open_data(arena, zip, entry, NULL, err);
    if (data && data->size > PATH_MAX) {
        ck_error_set(err, CK_UNSUPPORTED, "%s: a link's target is over the limit of %d bytes", data->name,
                     PATH_MAX);
        return NULL;
    }
    const char *target = data ? ck_source_slurp(arena, data, PATH_MAX, err) : NULL;
    if (!target)
        return NULL;
    if (strlen(target) == entry->size && ck_crc32(0, target, entry->size) == entry->crc)
        return target;
    fail_damaged(data, "a link's target does not match its checksum", err);
    return NULL;
}

/* Does the work of ck_zip_verify on the zip that is all of `source`. */
static int verify_entries(struct ck_arena *scratch, struct ck_io *io, struct ck_source *source,
                          uint64_t *checked, struct ck_error *err)
{
    const struct ck_zip *zip = ck_zip_open(scratch, io, source, err);
    if (!zip)
        return -1;
    for (size_t i = 0; i < zip->count; i++) {
        const struct ck_zip_entry *entry = &zip->entries[i];
        if (!entry->crc)
            continue;
        struct ck_source *data = open_data(scratch, zip, entry, NULL, err);
        if (!data || ck_source_verify_crc32(data, entry->crc, err) < 0)
            return -1;
        (*checked)++;
    }
    return 0;
}

int ck_zip_verify(struct ck_io *io, struct ck_source *source, uint64_t offset, uint64_t size,
                  uint64_t *checked, struct ck_error *err)
{
    struct ck_arena scratch = {0};
    struct ck_source *window = ck_source_window_with_ends(&scratch, source, offset, size, err);
    int rc = -1;
    if (window)
        rc = verify_entries(&scratch, io, window, checked, err);
    ck_arena_free(&scratch);
    return rc;
}
