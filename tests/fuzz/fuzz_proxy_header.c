/* The header of the PROXY protocol, in both versions. */
#include "fuzz.h"
#include "net/proxy_header.h"

enum { MOST_PREFIXES = 128 };

void fuzz_prepare(void)
{
}

static enum proxy_parse_result parse(struct proxy_header *header, struct slice input)
{
    struct slice copy = fuzz_isolate(input);
    enum proxy_parse_result result = proxy_header_parse(header, copy);

    fuzz_release(copy);
    return result;
}

static void check_same_ends(const struct proxy_header *a, const struct proxy_header *b)
{
    ASSERT(a->has_ends == b->has_ends);
    ASSERT(!a->has_ends || memcmp(&a->ends, &b->ends, sizeof a->ends) == 0);
}

static void check_rewritten(const struct proxy_header *header, enum proxy_version version)
{
    struct buffer text = {0};
    struct proxy_header again;

    proxy_header_write(&text, version, header->has_ends ? &header->ends : NULL);
    ASSERT(parse(&again, buffer_slice(&text)) == PROXY_COMPLETE && again.length == buffer_length(&text));
    check_same_ends(header, &again);
    buffer_clear(&text);
}

static void check_complete(const struct proxy_header *header, struct slice input)
{
    struct proxy_header alone;

    ASSERT(header->length <= input.length && header->length <= PROXY_HEADER_MOST_BYTES);
    ASSERT(parse(&alone, slice_take(input, header->length - 1)) == PROXY_INCOMPLETE);
    ASSERT(parse(&alone, slice_take(input, header->length)) == PROXY_COMPLETE);
    check_same_ends(header, &alone);
    check_rewritten(header, PROXY_V1);
    check_rewritten(header, PROXY_V2);
}

void fuzz_one(struct slice input)
{
    struct proxy_header header, early;
    enum proxy_parse_result result = proxy_header_parse(&header, input);

    /* Where the bytes are split changes no result. */
    for (size_t length = 0; length < LESSER(input.length, MOST_PREFIXES); length++) {
        enum proxy_parse_result so_far = parse(&early, slice_take(input, length));
        ASSERT(so_far == PROXY_INCOMPLETE || so_far == result);
    }
    if (result == PROXY_COMPLETE)
        check_complete(&header, input);
}
