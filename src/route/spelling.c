#include "route/spelling.h"

/* One byte of the decoded path, and how many the client spent on it. */
struct letter {
    char byte;
    size_t width;
};

static struct letter letter_at(struct slice text, size_t at)
{
    int high = text.data[at] == '%' && at + 2 < text.length ? ascii_hex_value(text.data[at + 1]) : -1;
    int low = high >= 0 ? ascii_hex_value(text.data[at + 2]) : -1;

    return low >= 0 ? (struct letter){(char)(high << 4 | low), 3} : (struct letter){text.data[at], 1};
}

static bool is_plain(struct letter letter, char byte)
{
    return letter.byte == byte && letter.width == 1;
}

static unsigned separating_quirk(struct letter letter)
{
    if (letter.byte == '\\')
        return letter.width == 1 ? QUIRK_BACKSLASH : QUIRK_ENCODED_BACKSLASH;
    return letter.byte == '/' && letter.width > 1 ? QUIRK_ENCODED_SLASH : 0;
}

unsigned spelling_quirks(struct slice path)
{
    unsigned quirks = 0;

    for (size_t at = 0; at < path.length;) {
        struct letter letter = letter_at(path, at);
        quirks |= separating_quirk(letter);
        if (letter.byte == ';')
            quirks |= QUIRK_CUT_DECODED | (letter.width == 1 ? QUIRK_CUT_RAW : 0);
        if (letter.byte != ascii_lower(letter.byte))
            quirks |= QUIRK_CASE;
        at += letter.width;
    }
    return quirks;
}

void spelling_rewrite(struct slice path, unsigned quirks, struct buffer *out)
{
    bool cut_raw = false, cut_decoded = false;

    for (size_t at = 0; at < path.length;) {
        struct letter letter = letter_at(path, at);
        bool separates = is_plain(letter, '/') || (quirks & separating_quirk(letter));
        cut_raw = cut_raw ? !is_plain(letter, '/') : (quirks & QUIRK_CUT_RAW) && is_plain(letter, ';');
        if (!cut_raw)
            cut_decoded = cut_decoded ? !separates : (quirks & QUIRK_CUT_DECODED) && letter.byte == ';';
        if (!cut_raw && !cut_decoded)
            buffer_append(out, separates ? SLICE("/") : (struct slice){path.data + at, letter.width});
        at += letter.width;
    }
}

bool spelling_hides_dots(struct slice path)
{
    enum { NOT_DOTS = 3 };
    unsigned dots = 0;

    if (!slice_find(path, '.') && !slice_find(path, '%'))
        return false;
    for (size_t at = 0; at < path.length;) {
        struct letter letter = letter_at(path, at);
        bool separates = letter.byte == '/' || letter.byte == '\\';
        if ((separates || letter.byte == ';') && dots && dots < NOT_DOTS)
            return true;
        if (separates)
            dots = 0;
        else
            dots = letter.byte == '.' ? dots + 1 : NOT_DOTS;
        at += letter.width;
    }
    return dots && dots < NOT_DOTS;
}

static struct letter subject_letter_at(struct slice raw, size_t at)
{
    struct letter letter = letter_at(raw, at);

    if (letter.byte == '/' && letter.width > 1)
        return (struct letter){'%', 1};
    while (letter.byte == '/' && at + letter.width < raw.length && raw.data[at + letter.width] == '/')
        letter.width++;
    return letter;
}

struct slice spelling_decode(struct slice raw, struct buffer *scratch)
{
    if (!slice_find(raw, '%') && !memmem(raw.data, raw.length, "//", 2))
        return raw;
    for (size_t at = 0; at < raw.length;) {
        struct letter letter = subject_letter_at(raw, at);
        buffer_append_byte(scratch, letter.byte);
        at += letter.width;
    }
    return buffer_slice(scratch);
}

static size_t raw_offset(struct slice raw, size_t decoded_offset)
{
    size_t at = 0;

    for (; decoded_offset && at < raw.length; decoded_offset--)
        at += subject_letter_at(raw, at).width;
    return at;
}

struct slice spelling_original(struct slice raw, size_t start, size_t end)
{
    return slice_between(raw.data + raw_offset(raw, start), raw.data + raw_offset(raw, end));
}
