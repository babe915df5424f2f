#include "base/escape.h"

static bool is_control(unsigned char byte)
{
    return byte < ' ' || byte == 0x7f;
}

static bool breaks_log_field(unsigned char byte)
{
    return byte < ' ' || byte >= 0x7f || byte == '"' || byte == '\\';
}

static inline void escape_as_hex(struct buffer *out, struct slice text, bool (*is_unsafe)(unsigned char))
{
    static const char digits[] = "0123456789ABCDEF";

    while (text.length) {
        size_t safe = 0;
        while (safe < text.length && !is_unsafe((unsigned char)text.data[safe]))
            safe++;
        buffer_append(out, slice_take(text, safe));
        if (safe == text.length)
            return;
        unsigned char byte = (unsigned char)text.data[safe];
        char escaped[] = {'\\', 'x', digits[byte >> 4], digits[byte & 15]};
        buffer_append(out, (struct slice){escaped, sizeof escaped});
        text = slice_skip(text, safe + 1);
    }
}

void escape_controls(struct buffer *out, struct slice text)
{
    escape_as_hex(out, text, is_control);
}

void escape_log(struct buffer *out, struct slice text)
{
    escape_as_hex(out, text, breaks_log_field);
}
