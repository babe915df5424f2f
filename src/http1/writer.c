#include "http1/writer.h"

/* More than all the fixed text that one head can need. */
enum { FIXED_BYTES = 160 };

static char *put(char *at, struct slice text)
{
    return (char *)memcpy(at, text.data, text.length) + text.length;
}

static char *put_field(char *at, struct slice name, struct slice value)
{
    return put(put(put(put(at, name), SLICE(": ")), value), SLICE("\r\n"));
}

static char *put_fields(char *at, const struct head *head)
{
    HEAD_EACH(field, head)
        at = put_field(at, field_name(field), field_value(field));
    return at;
}

static char *put_framing(char *at, const struct head *head, bool chunked)
{
    char digits[NUMBER_DIGITS];

    if (chunked)
        return put(at, SLICE("Transfer-Encoding: chunked\r\n"));
    if (head->body_length < 0 || head_has(head, FIELD_CONTENT_LENGTH))
        return at;
    return put_field(at, SLICE("Content-Length"),
                     number_format(digits + sizeof digits, (uint64_t)head->body_length, 10));
}

static char *reserve(struct buffer *out, const struct head *head, size_t more)
{
    size_t size = FIXED_BYTES + more;

    HEAD_EACH(field, head)
        size += field->name_length + field->value_length + FIELD_PUNCTUATION;
    return buffer_reserve(out, size);
}

static void finish(struct buffer *out, const char *start, char *at)
{
    buffer_commit(out, (size_t)(put(at, SLICE("\r\n")) - start));
}

void http1_write_request(struct buffer *out, const struct head *request)
{
    char *start =
        reserve(out, request, request->method.length + request->target.length + request->default_host.length);

    if (!start)
        return;

    char *at =
        put(put(put(put(start, request->method), SLICE(" ")), request->target), SLICE(" HTTP/1.1\r\n"));
    if (!head_has(request, FIELD_HOST))
        at = put_field(at, SLICE("Host"), request->default_host);
    at = put_framing(put_fields(at, request), request, request->body_length == BODY_UNKNOWN);
    if (request->wants_trailers)
        at = put(at, SLICE("TE: trailers\r\nConnection: TE"));
    if (request->upgrades)
        at = put(at, request->wants_trailers ? SLICE(", Upgrade") : SLICE("Connection: Upgrade"));
    if (request->wants_trailers || request->upgrades)
        at = put(at, SLICE("\r\n"));
    finish(out, start, at);
}

void http1_write_response(struct buffer *out, const struct head *response, bool chunked,
                          struct slice connection)
{
    unsigned status = response->status;
    char digits[] = {(char)('0' + status / 100), (char)('0' + status / 10 % 10), (char)('0' + status % 10),
                     ' '};
    /* A short body follows without the buffer having to grow. */
    size_t body = response->body_length > 0 ? LESSER((size_t)response->body_length, (size_t)16 * 1024) : 0;
    char *start = reserve(out, response, response->reason.length + body);

    if (!start)
        return;

    char *at = put(put(start, SLICE("HTTP/1.1 ")), (struct slice){digits, sizeof digits});
    at = put_framing(put_fields(put(put(at, response->reason), SLICE("\r\n")), response), response, chunked);
    if (response->upgrades)
        at = put(at, SLICE("Connection: Upgrade\r\n"));
    if (connection.length)
        at = put_field(at, SLICE("Connection"), connection);
    finish(out, start, at);
}

void http1_write_chunk(struct buffer *out, struct slice data)
{
    char digits[NUMBER_DIGITS];
    char *start = buffer_reserve(out, sizeof digits + data.length + sizeof "\r\n\r\n0\r\n\r\n");

    if (start)
        finish(out, start,
               put(put(put(start, number_format(digits + sizeof digits, data.length, 16)), SLICE("\r\n")),
                   data));
}

void http1_write_last_chunk(struct buffer *out, const struct head *trailers)
{
    if (!trailers) {
        buffer_append(out, SLICE("0\r\n\r\n"));
        return;
    }
    char *start = reserve(out, trailers, 0);
    if (start)
        finish(out, start, put_fields(put(start, SLICE("0\r\n")), trailers));
}
