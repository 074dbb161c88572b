/* Reads from a tokenizer's own file what config.json needs: how many tokens there are, and the ids of a few.
 * Each reader adds to what is known already, and fails with CK_DAMAGED for a file of another kind. */
#pragma once

#include "io/source.h"

enum ck_token_role { CK_BOS, CK_EOS, CK_PAD, CK_UNK, CK_TOKEN_ROLE_COUNT };

/* What is known of a tokenizer. Zero-initialise one, and set the texts of the tokens to look for. */
struct ck_vocabulary {
    uint64_t size; /* It is one more than the highest id. */
    struct ck_special_token {
        const char *text; /* It is NULL if no token is known to have this role. */
        bool has_id;
        uint64_t id;
    } specials[CK_TOKEN_ROLE_COUNT];
};

/* Records that a token has an id. `text` may be NULL, and the first id of a text stands. */
void ck_vocabulary_add(struct ck_vocabulary *vocabulary, const char *text, uint64_t id);

/* Reads a SentencePiece model, which also fills the roles that have no text yet, with copies in the arena.
 * Sets *adds_space to whether it puts a space before a text. derive/hf/sentencepiece.c defines it. */
int ck_read_sentencepiece(struct ck_vocabulary *vocabulary, bool *adds_space, struct ck_source *source,
                          struct ck_arena *arena, struct ck_error *err);
/* Returns 1 if a file is tiktoken's list of ranks, having read the size from its last line; 0 if it is not;
 * or -1. */
int ck_read_tiktoken(struct ck_vocabulary *vocabulary, struct ck_source *source, struct ck_error *err);
/* Reads a tokenizer.json, in constant memory. */
int ck_read_tokenizer_json(struct ck_vocabulary *vocabulary, struct ck_source *source, struct ck_error *err);
/* Reads a JSON object that maps texts to ids, such as vocab.json, in constant memory. */
int ck_read_vocab_json(struct ck_vocabulary *vocabulary, struct ck_source *source, struct ck_error *err);
/* Fails unless a source holds a JSON object or array whose brackets all close. It takes constant memory. */
int ck_check_json_is_whole(struct ck_source *source, struct ck_error *err);
