#include "fuzz.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/log.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    log_set_level(LEVEL_ERROR);
    fuzz_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int64_t bytes_before = budget_own_bytes();

    fuzz_one((struct slice){(const char *)data, size});
    ASSERT(budget_own_bytes() == bytes_before);
    return 0;
}

struct slice fuzz_next_part(struct slice *rest)
{
    struct slice whole = rest->data ? *rest : SLICE("");
    const char *mark = memmem(whole.data, whole.length, "@@", 2);

    *rest = mark ? slice_between(mark + 2, slice_end(whole)) : NO_SLICE;
    return mark ? slice_between(whole.data, mark) : whole;
}

struct slice fuzz_isolate(struct slice text)
{
    char *copy = malloc(GREATER(text.length, 1));

    ASSERT(copy);
    return (struct slice){memcpy(copy, text.data, text.length), text.length};
}

void fuzz_release(struct slice copy)
{
    free((void *)copy.data);
}

bool fuzz_is_json(struct slice text)
{
    json_t *value = json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    bool valid = value;

    json_decref(value);
    return valid;
}
