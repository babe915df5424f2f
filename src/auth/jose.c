#include "auth/jose.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/context.h"

struct parse {
    struct jose_document *document;
    struct slice text;
};

/* jansson's lexer skips a byte that it has no memory for, which would change a signed claim. So it parses
 * into an arena, which leaves the parse at the first failure. */
CONTEXT_SLOT(struct arena *, parse_arena)

enum jose_algorithm jose_algorithm_named(struct slice name)
{
    static const struct {
        const char *name;
        enum jose_algorithm algorithm;
    } rows[] = {{"RS256", JOSE_RS256},
                {"PS256", JOSE_PS256},
                {"ES256", JOSE_ES256},
                {"EdDSA", JOSE_EDDSA},
                {"HS256", JOSE_HS256}};

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (slice_equal(name, slice_from(rows[i].name)))
            return rows[i].algorithm;
    return JOSE_UNKNOWN;
}

/* OpenSSL's decoder knows only the other alphabet, and forgives what would give a token many spellings. */
bool jose_decode(struct slice text, struct buffer *out)
{
    const struct slice alphabet = SLICE("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_");
    unsigned bits = 0, count = 0;

    for (size_t i = 0; i < text.length; i++) {
        const char *digit = slice_find(alphabet, text.data[i]);
        if (!digit)
            return false;
        bits = bits << 6 | (unsigned)(digit - alphabet.data);
        count += 6;
        if (count >= 8) {
            count -= 8;
            buffer_append_byte(out, (char)(bits >> count));
            bits &= (1U << count) - 1;
        }
    }
    return count < 6 && !bits && !out->failed;
}

static void *take(size_t size)
{
    return *parse_arena() ? arena_alloc(*parse_arena(), size, 1, _Alignof(max_align_t)) : malloc(size);
}

static void give(void *block)
{
    if (!*parse_arena())
        free(block);
}

static void lend_allocator(void)
{
    json_set_alloc_funcs(take, give);
}

static void run_parse(void *context)
{
    struct parse *parse = context;

    parse->document->root = json_loadb(parse->text.data, parse->text.length, JSON_REJECT_DUPLICATES, NULL);
}

void jose_parse(struct jose_document *document, struct slice text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, lend_allocator);
    *document = (struct jose_document){0};
    *parse_arena() = &document->arena;
    document->lacked_memory = !arena_try(*parse_arena(), run_parse, &(struct parse){document, text});
    *parse_arena() = NULL;
}

static bool is_string(const json_t *value, const char *wanted)
{
    return json_is_string(value) && slice_equal(jose_string(value), slice_from(wanted));
}

bool jose_lists(const json_t *value, const char *wanted)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (is_string(json_array_get(value, i), wanted))
            return true;
    return is_string(value, wanted);
}
