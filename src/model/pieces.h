/* The index of a tensor's pieces: a binary tree of bounding boxes over the sorted pieces. */
#pragma once

#include "model/tensor.h"

/* Sorts the pieces, drops replicas and builds the index. Sets `problem` if they overlap or leave a gap. */
int ck_pieces_index(struct ck_arena *arena, struct ck_tensor *tensor, struct ck_error *err);

/* A non-zero result stops the search, which returns it. */
typedef int ck_piece_visitor(void *context, const struct ck_piece *piece);

/* Visits each piece that meets the box. */
int ck_pieces_search(const struct ck_tensor *tensor, const uint64_t *offset, const uint64_t *size,
                     ck_piece_visitor *visit, void *context);
/* The piece that holds an element, or NULL. */
const struct ck_piece *ck_piece_at(const struct ck_tensor *tensor, const uint64_t *index);
