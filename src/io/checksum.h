/* Checksums of a source's bytes. */
#pragma once

#include "io/source.h"

#define CK_SHA256_SIZE 32

uint32_t ck_crc32(uint32_t crc, const void *data, size_t size);

/* Each reads the whole source, and fails with CK_DAMAGED if it does not match. */
int ck_source_verify_crc32(struct ck_source *source, uint32_t expected, struct ck_error *err);
int ck_source_verify_sha256(struct ck_source *source, const uint8_t *expected, struct ck_error *err);

#define CK_SHORT_HASH_LENGTH 32

/* Writes the first hex digits of a SHA-256, in lower case, and a NUL. */
void ck_short_hash(char *hex, const void *data, size_t size);
