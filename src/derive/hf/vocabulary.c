/* The vocabularies that are text:
 *
 *   tokenizer.json    {"added_tokens": [{"id": ID, "content": TEXT}, …], "model": {"vocab": VOCAB, …}, …}
 *   VOCAB             {TEXT: ID, …}, which is also all of vocab.json; or [[TEXT, SCORE], …] for Unigram
 *   tiktoken's ranks  a line "BASE64 ID" for each token, in the order of the ids
 *
 * A tokenizer.json has up to 40 MB, and its tree would take ten times that. So it is scanned word by word. */
#include "derive/hf/vocabulary.h"

#include <cJSON.h>

#include "base/limits.h"
#include "base/number.h"
#include "base/text.h"

enum { BLOCK_SIZE = 1 << 15, LONGEST_WORD = 1024 };

void ck_vocabulary_add(struct ck_vocabulary *vocabulary, const char *text, uint64_t id)
{
    vocabulary->size = ck_max(vocabulary->size, ck_add(id, 1));
    for (size_t i = 0; text && i < CK_TOKEN_ROLE_COUNT; i++) {
        struct ck_special_token *token = &vocabulary->specials[i];
        if (token->text && !token->has_id && strcmp(token->text, text) == 0) {
            token->has_id = true;
            token->id = id;
        }
    }
}

int ck_read_tiktoken(struct ck_vocabulary *vocabulary, struct ck_source *source, struct ck_error *err)
{
    static const char base64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    char head[LONGEST_WORD] = "", tail[LONGEST_WORD] = "";
    size_t size = ck_min(source->size, LONGEST_WORD - 1);
    if (ck_source_read(source, head, size, 0, err) < 0)
        return -1;
    size_t token_size = strspn(head, base64);
    if (!token_size || !ck_after(head + token_size, " 0"))
        return 0;
    if (ck_source_read(source, tail, size, source->size - size, err) < 0)
        return -1;
    const char *space = strrchr(tail, ' ');
    uint64_t id;
    if (!space || !ck_scan_decimal(space + 1, &id) || id >= CK_MAX_SETTING_COUNT)
        return ck_damaged(err, "its last line has no rank");
    ck_vocabulary_add(vocabulary, NULL, id);
    return 1;
}

/* What a word of JSON is. Commas and colons count as space. */
enum word_kind { END, OPENING, CLOSING, STRING, LITERAL };

/* A position in a JSON file. After a failure, every word is END. */
struct scanner {
    struct ck_source *source;
    struct ck_error *err;
    bool has_failed;
    uint64_t offset; /* Where the next block starts. */
    size_t at, end;
    char block[BLOCK_SIZE];

    enum word_kind kind;
    char word[LONGEST_WORD]; /* The word as it is written. A longer one is cut short, and matches nothing. */
    uint64_t depth;          /* The brackets that are open, this word included. */
};

/* Returns the next byte without taking it, or -1. No document that is scanned may end before its top does. */
static int peek(struct scanner *scanner)
{
    if (scanner->at < scanner->end)
        return (uint8_t)scanner->block[scanner->at];
    if (scanner->has_failed)
        return -1;
    size_t size = ck_min(scanner->source->size - scanner->offset, BLOCK_SIZE);
    int rc = size ? ck_source_read(scanner->source, scanner->block, size, scanner->offset, scanner->err)
                  : ck_damaged(scanner->err, "the JSON is cut short");
    scanner->has_failed = rc < 0;
    scanner->offset += size;
    scanner->at = 0;
    scanner->end = rc < 0 ? 0 : size;
    return rc < 0 ? -1 : (uint8_t)scanner->block[0];
}

static bool is_space(int byte)
{
    return byte == ' ' || byte == '\n' || byte == ',' || byte == ':' || byte == '\t' || byte == '\r';
}

static enum word_kind kind_of(int byte)
{
    if (byte == '{' || byte == '[')
        return OPENING;
    if (byte == '}' || byte == ']')
        return CLOSING;
    if (byte == '"')
        return STRING;
    return byte < 0 ? END : LITERAL;
}

static enum word_kind next_word(struct scanner *scanner)
{
    int byte = peek(scanner);
    for (; is_space(byte); byte = peek(scanner))
        scanner->at++;
    enum word_kind kind = kind_of(byte);
    size_t size = 0;
    for (bool is_escaped = false; byte >= 0; byte = peek(scanner)) {
        if (kind == LITERAL && (is_space(byte) || kind_of(byte) != LITERAL))
            break;
        bool ends_string = kind == STRING && size && byte == '"' && !is_escaped;
        is_escaped = byte == '\\' && !is_escaped;
        if (size < LONGEST_WORD - 1)
            scanner->word[size++] = (char)byte;
        scanner->at++;
        if (ends_string || kind == OPENING || kind == CLOSING)
            break;
    }
    scanner->word[size] = '\0';
    if (kind == OPENING)
        scanner->depth++;
    if (kind == CLOSING && scanner->depth)
        scanner->depth--;
    scanner->kind = scanner->has_failed ? END : kind;
    return scanner->kind;
}

/* Moves to the next name or element directly within the bracket at `depth`, past all that is nested deeper.
 * Returns false at the end of that bracket. */
static bool next_within(struct scanner *scanner, uint64_t depth)
{
    while (scanner->depth > depth)
        if (next_word(scanner) == END)
            return false;
    return next_word(scanner) != END && scanner->kind != CLOSING;
}

/* Moves to the value of an object's next member, and copies its name, as it is written, to `name`. */
static bool next_member(struct scanner *scanner, uint64_t depth, char name[static LONGEST_WORD])
{
    if (!next_within(scanner, depth))
        return false;
    memcpy(name, scanner->word, strlen(scanner->word) + 1);
    return next_word(scanner) != END && scanner->kind != CLOSING;
}

static bool read_id(const struct scanner *scanner, uint64_t *id)
{
    const char *rest = ck_scan_decimal(scanner->word, id);
    return rest && !*rest;
}

static bool lacks_an_id(const struct ck_vocabulary *vocabulary)
{
    for (size_t i = 0; i < CK_TOKEN_ROLE_COUNT; i++)
        if (vocabulary->specials[i].text && !vocabulary->specials[i].has_id)
            return true;
    return false;
}

/* Adds a token whose text is a string as JSON writes it. That is decoded only while an id is sought. */
static void add_written(struct ck_vocabulary *vocabulary, const char *written, uint64_t id)
{
    cJSON *text = written[0] == '"' && lacks_an_id(vocabulary) ? cJSON_Parse(written) : NULL;
    ck_vocabulary_add(vocabulary, cJSON_GetStringValue(text), id);
    cJSON_Delete(text);
}

/* This and the next two start at the bracket that opens their value. */
static void scan_vocab(struct scanner *scanner, struct ck_vocabulary *vocabulary)
{
    uint64_t depth = scanner->depth, id = 0;
    char text[LONGEST_WORD];
    if (scanner->word[0] == '[') {
        for (; next_within(scanner, depth); id++)
            if (scanner->kind == OPENING && next_word(scanner) == STRING)
                add_written(vocabulary, scanner->word, id);
        return;
    }
    while (next_member(scanner, depth, text))
        if (read_id(scanner, &id))
            add_written(vocabulary, text, id);
}

static void scan_added_token(struct scanner *scanner, struct ck_vocabulary *vocabulary)
{
    uint64_t depth = scanner->depth, id = 0;
    bool has_id = false;
    char name[LONGEST_WORD], text[LONGEST_WORD];
    text[0] = '\0';
    while (next_member(scanner, depth, name)) {
        if (strcmp(name, "\"id\"") == 0)
            has_id = read_id(scanner, &id);
        if (strcmp(name, "\"content\"") == 0)
            memcpy(text, scanner->word, sizeof text);
    }
    if (has_id)
        add_written(vocabulary, text, id);
}

static void scan_tokenizer(struct scanner *scanner, struct ck_vocabulary *vocabulary)
{
    char name[LONGEST_WORD];
    bool has_added_tokens = false, has_vocab = false;
    while (!(has_added_tokens && has_vocab) && next_member(scanner, 1, name)) {
        if (scanner->kind == OPENING && strcmp(name, "\"added_tokens\"") == 0) {
            has_added_tokens = true;
            while (next_within(scanner, 2))
                if (scanner->kind == OPENING)
                    scan_added_token(scanner, vocabulary);
        } else if (scanner->kind == OPENING && strcmp(name, "\"model\"") == 0) {
            while (!has_vocab && next_member(scanner, 2, name))
                has_vocab = scanner->kind == OPENING && strcmp(name, "\"vocab\"") == 0;
            if (has_vocab)
                scan_vocab(scanner, vocabulary);
        }
    }
}

/* Takes the first word of a document. */
static void begin(struct scanner *scanner)
{
    if (next_word(scanner) == LITERAL && strcmp(scanner->word, CK_BYTE_ORDER_MARK) == 0)
        next_word(scanner);
}

/* Steps over the rest of a document, and fails if that is cut short. */
static int finish(struct scanner *scanner)
{
    while (scanner->depth && !scanner->has_failed)
        next_word(scanner);
    return scanner->has_failed ? -1 : 0;
}

/* Returns 1 if a file ends in a brace at the start of a line, 0 if it does not, or -1. In indented JSON, only
 * the top object closes there. */
static int ends_as_indented(struct ck_source *source, struct ck_error *err)
{
    char tail[4] = "";
    size_t size = ck_min(source->size, sizeof tail - 1);
    if (ck_source_read(source, tail, size, source->size - size, err) < 0)
        return -1;
    return strstr(tail, "\n}") != NULL;
}

static int scan(void (*scan_top)(struct scanner *, struct ck_vocabulary *), struct ck_vocabulary *vocabulary,
                struct ck_source *source, struct ck_error *err)
{
    if (source->size > CK_MAX_JSON_BYTES)
        return ck_over_limit(err, "bytes of JSON", CK_MAX_JSON_BYTES);
    struct scanner scanner = {.source = source, .err = err};
    begin(&scanner);
    if (!scanner.has_failed && scanner.word[0] != '{')
        return ck_damaged(err, "it is no JSON object");
    scan_top(&scanner, vocabulary);
    /* Most of a tokenizer.json follows its tokens, and need not be read if the end shows it to be whole. */
    int is_whole = scanner.has_failed ? -1 : ends_as_indented(source, err);
    if (is_whole < 0)
        return -1;
    return is_whole ? 0 : finish(&scanner);
}

int ck_read_tokenizer_json(struct ck_vocabulary *vocabulary, struct ck_source *source, struct ck_error *err)
{
    return scan(scan_tokenizer, vocabulary, source, err);
}

int ck_read_vocab_json(struct ck_vocabulary *vocabulary, struct ck_source *source, struct ck_error *err)
{
    return scan(scan_vocab, vocabulary, source, err);
}

int ck_check_json_is_whole(struct ck_source *source, struct ck_error *err)
{
    struct scanner scanner = {.source = source, .err = err};
    begin(&scanner);
    if (!scanner.has_failed && scanner.kind != OPENING)
        return ck_damaged(err, "it is no JSON object or array");
    return finish(&scanner);
}
