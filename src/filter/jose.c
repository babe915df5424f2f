#include "filter/jose.h"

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
