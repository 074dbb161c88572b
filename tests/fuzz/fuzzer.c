/* libFuzzer's entry points. Usage: fuzzer --target=NAME [OPTION...] [CORPUS...], with absolute paths. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "targets.h"

#define LONGEST_NUMBER 24

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *name = *argc > 1 ? ck_after((*argv)[1], "--target=") : NULL;
    REQUIRE(name, "the first argument must be --target=NAME");
    target_select(name);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run((struct ck_text){(const char *)data, size});
    return 0;
}

/* Small, or next to a power of two, and now and then negative. */
static uint64_t awkward_number(unsigned *seed)
{
    unsigned choice = (unsigned)rand_r(seed), power = (unsigned)rand_r(seed) % 64;
    uint64_t number = choice % 2 ? power % 9 : (UINT64_C(1) << power) - choice / 2 % 2;
    return choice / 4 % 8 ? number : -number;
}

/* Changing bytes seldom makes a number longer and leaves the syntax whole. This replaces the next one from
 * `at`: a pickle's BININT1 with a LONG1, or digits in JSON. Returns the new size, or 0. */
static size_t replace_number(uint8_t *data, size_t size, size_t at, uint64_t number)
{
    bool is_json = memmem(data, size, "\":", 2) && !memchr(data, 0x80, ck_min(size, 128));
    while (at + 1 < size && !(is_json ? isdigit(data[at]) && strchr("[, :", data[at - 1]) : data[at] == 'K'))
        at++;
    if (at + 1 >= size)
        return 0;
    char spelled[LONGEST_NUMBER] = "\x8A\x08";
    memcpy(spelled + 2, &number, sizeof number);
    size_t length = 2 + sizeof number, end = at + 2;
    if (is_json) {
        length = (size_t)snprintf(spelled, sizeof spelled, "%" PRId64, (int64_t)number);
        for (end = at; end < size && isdigit(data[end]);)
            end++;
    }
    memmove(data + at + length, data + end, size - end);
    memcpy(data + at, spelled, length);
    return size + length - (end - at);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    /* The fixture's name is left alone. */
    uint8_t *newline = memchr(data, '\n', size);
    size_t start = newline ? (size_t)(newline - data) + 1 : size, changed = 0;
    if (start == size || size > capacity)
        return LLVMFuzzerMutate(data, size, capacity);
    size_t at = start + (size_t)rand_r(&seed) % (size - start);
    if (rand_r(&seed) % 2 && size + LONGEST_NUMBER <= capacity)
        changed = replace_number(data, size, at, awkward_number(&seed));
    if (!changed)
        return start + LLVMFuzzerMutate(data + start, size - start, capacity - start);
    if (memmem(data, start, ".safetensors\n", 13) && start + 8 <= ck_min(size, changed)) {
        uint64_t header_size = ck_load_le(data + start, 8) + changed - size;
        memcpy(data + start, &header_size, 8);
    }
    return changed;
}
