/* libFuzzer's entry points. Usage: fuzzer --target=NAME [OPTION...] [CORPUS...], with absolute paths. */
#include "targets.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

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
