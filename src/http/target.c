#include "http/target.h"

bool target_is_clean(struct slice target)
{
    bool clean = target.length > 0;

    for (size_t i = 0; i < target.length; i++)
        clean &= (unsigned char)target.data[i] > ' ' && target.data[i] != 0x7f;
    return clean;
}

bool target_split_absolute(struct slice target, struct slice *authority, struct slice *rest)
{
    struct slice scheme = slice_cut(&target, ':');
    size_t length = 2;

    if (!slice_equal_nocase(scheme, SLICE("http")) && !slice_equal_nocase(scheme, SLICE("https")))
        return false;
    if (!slice_starts_with(target, SLICE("//")))
        return false;
    while (length < target.length && target.data[length] != '/' && target.data[length] != '?')
        length++;
    *authority = slice_skip(slice_take(target, length), 2);
    *rest = slice_skip(target, length);
    return true;
}

/* 1 for ".", 2 for "..", and 0 for any other segment. */
static int dots_in(struct slice segment)
{
    int dots = 0;

    for (; segment.length; dots++) {
        if (dots < 2 && segment.data[0] == '.')
            segment = slice_skip(segment, 1);
        else if (dots < 2 && slice_starts_with_nocase(segment, SLICE("%2e")))
            segment = slice_skip(segment, 3);
        else
            return 0;
    }
    return dots;
}

bool path_has_dot_segment(struct slice path)
{
    for (size_t i = 1; i < path.length; i++) {
        if (path.data[i - 1] != '/' || (path.data[i] != '.' && path.data[i] != '%'))
            continue;
        struct slice rest = slice_skip(path, i);
        if (dots_in(slice_cut(&rest, '/')))
            return true;
    }
    return false;
}

size_t path_resolve_dots(struct slice path, char *out)
{
    size_t length = 0;

    for (struct slice rest = slice_skip(path, 1); rest.data;) {
        struct slice segment = slice_cut(&rest, '/');
        int dots = dots_in(segment);
        if (dots == 2)
            while (length > 0 && out[--length] != '/')
                continue;
        if (!dots || !rest.data)
            out[length++] = '/';
        if (!dots) {
            memcpy(out + length, segment.data, segment.length);
            length += segment.length;
        }
    }
    return length;
}

bool path_next_segment(struct slice *path, struct slice *segment)
{
    while (path->length && path->data[0] == '/')
        *path = slice_skip(*path, 1);
    if (!path->length)
        return false;

    const char *slash = slice_find(*path, '/');
    *segment = slash ? slice_between(path->data, slash) : *path;
    *path = slice_skip(*path, segment->length);
    return true;
}

size_t percent_decode(struct slice text, char *out)
{
    size_t length = 0;

    for (size_t i = 0; i < text.length; i++) {
        int high = text.data[i] == '%' && i + 2 < text.length ? ascii_hex_value(text.data[i + 1]) : -1;
        int low = high >= 0 ? ascii_hex_value(text.data[i + 2]) : -1;
        out[length++] = (char)(low >= 0 ? high << 4 | low : text.data[i]);
        i += low >= 0 ? 2 : 0;
    }
    return length;
}

static size_t literal_length(struct slice text)
{
    size_t length = 1;

    while (length < text.length &&
           (ascii_hex_value(text.data[length]) >= 0 || text.data[length] == ':' || text.data[length] == '.'))
        length++;
    return length > 2 && length < text.length && text.data[length] == ']' ? length + 1 : 0;
}

/* Narrower than RFC 3986, since backends differ on a comma or a percent sign in a host. */
static size_t name_length(struct slice text)
{
    size_t length = 0;

    for (; length < text.length; length++) {
        char c = text.data[length];
        bool ends_label = c == '.' && length > 0 && text.data[length - 1] != '.';
        if (!ascii_is_letter(c) && !ascii_is_digit(c) && c != '-' && c != '_' && c != '~' && !ends_label)
            break;
    }
    return length;
}

bool authority_host(struct slice authority, struct slice *host)
{
    size_t length =
        slice_starts_with(authority, SLICE("[")) ? literal_length(authority) : name_length(authority);
    uint64_t port = 0;

    if (length == 0 || length > 255)
        return false;
    *host = slice_take(authority, length - (authority.data[length - 1] == '.'));
    if (length == authority.length)
        return true;

    struct slice digits = slice_skip(authority, length + 1);
    return authority.data[length] == ':' && (!digits.length || slice_to_number(digits, &port)) &&
           port <= UINT16_MAX;
}
