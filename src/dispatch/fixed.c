/*
 * A fixed answer may start out AWAITING_UPLOAD, while a short one is read away. It then shows its HEAD and
 * its BODY, and is DONE once the end is consumed.
 */
#include "dispatch/fixed.h"

#include "base/memory.h"
#include "http/grpc.h"

enum { SHORT_UPLOAD_BYTES = 64 * 1024, USUAL_FIELDS = 4 };

enum fixed_state { FIXED_AWAITING_UPLOAD, FIXED_HEAD, FIXED_BODY, FIXED_DONE };

struct fixed {
    struct stream stream;
    struct head *head;
    struct slice body;
    enum fixed_state state;
    bool at_once;
};

static struct fixed *fixed_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct fixed, stream);
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct fixed *fixed = fixed_of(stream);

    switch (fixed->state) {
    case FIXED_AWAITING_UPLOAD: return STREAM_WAIT;
    case FIXED_HEAD: item->head = fixed->head; return STREAM_HEAD;
    case FIXED_BODY: item->data = fixed->body; return fixed->body.length ? STREAM_DATA : STREAM_END;
    case FIXED_DONE: return stream_failure(item, HTTP_ERROR_TERMINATED); /* no more of the upload is wanted */
    }
    UNREACHABLE();
}

static void consume(struct stream *stream, size_t count)
{
    struct fixed *fixed = fixed_of(stream);

    if (count)
        fixed->body = slice_skip(fixed->body, count);
    else
        fixed->state = fixed->state == FIXED_HEAD ? FIXED_BODY : FIXED_DONE;
}

static bool send_head(struct stream *stream, struct head *request)
{
    if (!fixed_of(stream)->at_once && request->body_length > 0 &&
        request->body_length <= SHORT_UPLOAD_BYTES && !head_has(request, FIELD_EXPECT))
        fixed_of(stream)->state = FIXED_AWAITING_UPLOAD;
    return true;
}

static bool send_end(struct stream *stream, const struct head *trailers)
{
    struct fixed *fixed = fixed_of(stream);

    (void)trailers;
    if (fixed->state == FIXED_AWAITING_UPLOAD)
        fixed->state = FIXED_HEAD;
    return true;
}

static void release(struct stream *stream, enum http_error why)
{
    struct fixed *fixed = fixed_of(stream);

    (void)why;
    head_free(fixed->head);
    memory_give(fixed, sizeof *fixed);
}

static const struct stream_methods methods = {
    .peek = peek,
    .consume = consume,
    .send_head = send_head,
    .send_data = stream_ignore_data,
    .send_end = send_end,
    .release = release,
};

struct head *fixed_head(unsigned status, size_t bytes)
{
    struct head *head = head_create(USUAL_FIELDS, bytes);

    if (head) {
        head->status = (uint16_t)status;
        head->reason = slice_from(http_status_reason(status));
    }
    return head;
}

struct stream *fixed_answer(struct head *head, struct slice body)
{
    if (!head)
        return NULL;
    if (http_status_has_body(head->status))
        head->body_length = (int64_t)body.length;
    body = head_copy(head, body);

    struct fixed *fixed = head->failed ? NULL : memory_take(sizeof *fixed);
    if (!fixed) {
        head_free(head);
        return NULL;
    }
    *fixed = (struct fixed){.stream.methods = &methods, .head = head, .body = body, .state = FIXED_HEAD};
    return &fixed->stream;
}

struct stream *fixed_answer_at_once(struct head *head, struct slice body)
{
    struct stream *stream = fixed_answer(head, body);

    if (stream)
        fixed_of(stream)->at_once = true;
    return stream;
}

static void add_proxy_status(struct head *head, const struct http_error_info *info)
{
    struct buffer text = {0};

    buffer_printf(&text, "headrace; error=%s", info->type);
    head_add(head, SLICE("Proxy-Status"), head_keep(head, &text));
}

struct stream *fixed_grpc_error(enum http_error error)
{
    struct head *head = fixed_head(200, 0);

    if (!head)
        return NULL;
    head->version = HTTP_2;
    head_add_known(head, FIELD_CONTENT_TYPE, SLICE("application/grpc"));
    add_proxy_status(head, http_error_info(error));
    grpc_add_status(head, error);
    return fixed_answer(head, SLICE(""));
}

struct stream *fixed_error_page(enum http_error error, struct slice media_type, struct slice body)
{
    const struct http_error_info *info = http_error_info(error);
    struct head *head = fixed_head(info->status, body.length);

    if (!head)
        return NULL;
    head->closes = info->closes;
    head_add_known(head, FIELD_CONTENT_TYPE, media_type);
    add_proxy_status(head, info);
    if (error == HTTP_ERROR_FILE_METHOD)
        head_add(head, SLICE("Allow"), SLICE("GET, HEAD"));
    if (error == HTTP_ERROR_CONNECT)
        head_add(head, SLICE("Allow"), SLICE("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"));
    return fixed_answer(head, body);
}

struct stream *fixed_error(enum http_error error)
{
    const struct http_error_info *info = http_error_info(error);
    struct buffer text = {0};

    buffer_printf(&text, "%u %s: %s\n", info->status, http_status_reason(info->status), info->text);

    struct stream *stream =
        text.failed ? NULL : fixed_error_page(error, SLICE("text/plain; charset=utf-8"), buffer_slice(&text));
    buffer_clear(&text);
    return stream;
}
