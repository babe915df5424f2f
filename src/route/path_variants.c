#include "route/path_variants.h"

/* One byte of the decoded path, and how many the client spent on it. */
struct path_byte {
    char byte;
    size_t width;
};

static struct path_byte decode_at(struct slice text, size_t at)
{
    int high = text.data[at] == '%' && at + 2 < text.length ? ascii_hex_value(text.data[at + 1]) : -1;
    int low = high >= 0 ? ascii_hex_value(text.data[at + 2]) : -1;

    return low >= 0 ? (struct path_byte){(char)(high << 4 | low), 3} : (struct path_byte){text.data[at], 1};
}

static bool is_plain(struct path_byte decoded, char byte)
{
    return decoded.byte == byte && decoded.width == 1;
}

static unsigned separating_quirk(struct path_byte decoded)
{
    if (decoded.byte == '\\')
        return decoded.width == 1 ? QUIRK_BACKSLASH : QUIRK_ENCODED_BACKSLASH;
    return decoded.byte == '/' && decoded.width > 1 ? QUIRK_ENCODED_SLASH : 0;
}

unsigned path_quirks(struct slice path)
{
    unsigned quirks = 0;

    for (size_t at = 0; at < path.length;) {
        struct path_byte decoded = decode_at(path, at);
        quirks |= separating_quirk(decoded);
        if (decoded.byte == ';')
            quirks |= QUIRK_CUT_DECODED | (decoded.width == 1 ? QUIRK_CUT_RAW : 0);
        if (decoded.byte != ascii_lower(decoded.byte))
            quirks |= QUIRK_CASE;
        at += decoded.width;
    }
    return quirks;
}

void path_write_variant(struct slice path, unsigned quirks, struct buffer *out)
{
    bool cut_raw = false, cut_decoded = false;

    for (size_t at = 0; at < path.length;) {
        struct path_byte decoded = decode_at(path, at);
        bool separates = is_plain(decoded, '/') || (quirks & separating_quirk(decoded));
        cut_raw = cut_raw ? !is_plain(decoded, '/') : (quirks & QUIRK_CUT_RAW) && is_plain(decoded, ';');
        if (!cut_raw)
            cut_decoded = cut_decoded ? !separates : (quirks & QUIRK_CUT_DECODED) && decoded.byte == ';';
        if (!cut_raw && !cut_decoded)
            buffer_append(out, separates ? SLICE("/") : (struct slice){path.data + at, decoded.width});
        at += decoded.width;
    }
}

bool path_hides_dots(struct slice path)
{
    enum { NOT_DOTS = 3 };
    unsigned dots = 0;

    if (!slice_find(path, '.') && !slice_find(path, '%'))
        return false;
    for (size_t at = 0; at < path.length;) {
        struct path_byte decoded = decode_at(path, at);
        bool separates = decoded.byte == '/' || decoded.byte == '\\';
        if ((separates || decoded.byte == ';') && dots && dots < NOT_DOTS)
            return true;
        if (separates)
            dots = 0;
        else
            dots = decoded.byte == '.' ? dots + 1 : NOT_DOTS;
        at += decoded.width;
    }
    return dots && dots < NOT_DOTS;
}

static struct path_byte regex_byte_at(struct slice raw, size_t at)
{
    struct path_byte decoded = decode_at(raw, at);

    if (decoded.byte == '/' && decoded.width > 1)
        return (struct path_byte){'%', 1};
    while (decoded.byte == '/' && at + decoded.width < raw.length && raw.data[at + decoded.width] == '/')
        decoded.width++;
    return decoded;
}

struct slice path_decode(struct slice raw, struct buffer *scratch)
{
    if (!slice_find(raw, '%') && !memmem(raw.data, raw.length, "//", 2))
        return raw;
    for (size_t at = 0; at < raw.length;) {
        struct path_byte decoded = regex_byte_at(raw, at);
        buffer_append_byte(scratch, decoded.byte);
        at += decoded.width;
    }
    return buffer_slice(scratch);
}

static size_t raw_offset(struct slice raw, size_t decoded_offset)
{
    size_t at = 0;

    for (; decoded_offset && at < raw.length; decoded_offset--)
        at += regex_byte_at(raw, at).width;
    return at;
}

struct slice path_raw_span(struct slice raw, size_t start, size_t end)
{
    return slice_between(raw.data + raw_offset(raw, start), raw.data + raw_offset(raw, end));
}
