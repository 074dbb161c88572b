/* Reads a source from front to back, through a buffer. One thread at a time. */
#pragma once

#include "io/source.h"

struct ck_input {
    const uint8_t *next, *end; /* what is buffered; the user advances `next` */
    struct ck_source *source;
    uint64_t end_offset; /* of `end` in the source */
    uint8_t *buffer;
    size_t capacity, read_size;
};

void ck_input_init(struct ck_input *input, struct ck_source *source, uint64_t offset, void *buffer,
                   size_t capacity);

static inline size_t ck_input_buffered(const struct ck_input *input)
{
    return (size_t)(input->end - input->next);
}

static inline uint64_t ck_input_tell(const struct ck_input *input)
{
    return input->end_offset - ck_input_buffered(input);
}

static inline uint64_t ck_input_left(const struct ck_input *input)
{
    return input->source->size - ck_input_tell(input);
}

/* `offset` is within the source. */
void ck_input_seek(struct ck_input *input, uint64_t offset);
/* Moves on without reading; fails if the source ends first. */
int ck_input_skip(struct ck_input *input, uint64_t length, struct ck_error *err);
int ck_input_refill(struct ck_input *input, size_t length, struct ck_error *err);

/* Has at least `length` bytes, at most the capacity, buffered; fails if the source ends first. */
static inline int ck_input_need(struct ck_input *input, size_t length, struct ck_error *err)
{
    return ck_input_buffered(input) >= length ? 0 : ck_input_refill(input, length, err);
}

/* The same, then steps over them. They are valid until the next call. */
static inline const uint8_t *ck_input_take(struct ck_input *input, size_t length, struct ck_error *err)
{
    if (ck_input_need(input, length, err) < 0)
        return NULL;
    input->next += length;
    return input->next - length;
}
