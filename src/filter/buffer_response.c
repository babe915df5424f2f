/*
 * The holder is shown the HEAD, then the BODY from the spill buffer, and is DONE after its end. All the while
 * the inner stream is read as fast as the buffer takes it.
 */
#include "filter/buffer_response.h"

#include <inttypes.h>

#include "base/budget.h"
#include "base/memory.h"
#include "dispatch/stream_wrapper.h"
#include "http/trailers.h"
#include "loop/spill_buffer.h"

struct buffer_response {
    struct filter filter;
    uint64_t limit_bytes;
};

enum phase { PHASE_HEAD, PHASE_BODY, PHASE_DONE };

/* The inner stream is released as early as can be, so what it yielded is copied. */
struct download {
    struct stream_wrapper wrapper;
    struct spill_buffer *spill;
    struct head *head, *trailers;
    enum phase phase;
    enum http_error error; /* shown after what was buffered */
    bool request_ended, response_ended;
};

static struct download *download_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct download, wrapper.stream);
}

static void take_end(struct download *self, const struct head *trailers)
{
    if (trailers && !(self->trailers = head_clone(trailers))) {
        self->error = HTTP_ERROR_OVERLOADED;
        return;
    }
    stream_consume(self->wrapper.inner, 0);
    self->response_ended = true;
}

/* Returns whether there may be more to take. */
static bool take_next(struct download *self, bool *progress)
{
    struct stream_item item = {0};
    enum stream_event event = wrapper_peek(&self->wrapper.stream, &item);
    size_t count = 0;

    *progress |= item.progress;
    switch (event) {
    case STREAM_DATA:
        if ((count = spill_buffer_append(self->spill, item.data)))
            stream_consume(self->wrapper.inner, count);
        break;
    case STREAM_END: take_end(self, item.head); break;
    case STREAM_FAILED: self->error = item.error; break;
    case STREAM_WAIT: break;
    case STREAM_HEAD: UNREACHABLE();
    }
    return count > 0;
}

static void free_server(struct download *self)
{
    if (!self->request_ended || !self->response_ended || !self->wrapper.inner)
        return;
    stream_release(self->wrapper.inner, HTTP_OK);
    self->wrapper = (struct stream_wrapper){
        {.methods = self->wrapper.stream.methods, .owner = self->wrapper.stream.owner}, NULL};
}

/* Returns whether bytes arrived. */
static bool read_ahead(struct download *self)
{
    bool progress = false;

    /* The client's next piece goes to the disk's queue before the server's, or it could wait for them all. */
    spill_buffer_peek(self->spill);
    while (!self->response_ended && !self->error && take_next(self, &progress))
        continue;
    free_server(self);
    return progress;
}

static enum stream_event peek_body(struct download *self, struct stream_item *item)
{
    bool progress = read_ahead(self);

    /* Not as progress: a busy server does not excuse a client from reading. */
    item->data = spill_buffer_peek(self->spill);
    if (item->data.length)
        return STREAM_DATA;
    item->progress = progress;
    if (spill_buffer_state(self->spill) == SPILL_LOST)
        return stream_failure(item, HTTP_ERROR_NO_BUFFER);
    if (spill_buffer_length(self->spill))
        return STREAM_WAIT;
    if (self->error)
        return stream_failure(item, self->error);
    item->head = trailers_screen(self->trailers, self->head);
    return self->response_ended ? STREAM_END : STREAM_WAIT;
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct download *self = download_of(stream);

    switch (self->phase) {
    case PHASE_HEAD:
        read_ahead(self);
        item->head = self->head;
        return STREAM_HEAD;
    case PHASE_BODY: return peek_body(self, item);
    case PHASE_DONE: return self->wrapper.inner ? wrapper_peek(stream, item) : STREAM_WAIT;
    }
    UNREACHABLE();
}

static void consume(struct stream *stream, size_t count)
{
    struct download *self = download_of(stream);

    if (count)
        spill_buffer_consume(self->spill, count);
    else
        self->phase = self->phase == PHASE_HEAD ? PHASE_BODY : PHASE_DONE;
}

static bool send_end(struct stream *stream, const struct head *trailers)
{
    struct download *self = download_of(stream);

    self->request_ended = wrapper_send_end(stream, trailers);
    free_server(self);
    return self->request_ended;
}

static void release(struct stream *stream, enum http_error why)
{
    struct download *self = download_of(stream);

    if (self->wrapper.inner)
        stream_release(self->wrapper.inner, why);
    spill_buffer_free(self->spill);
    head_free(self->head);
    head_free(self->trailers);
    memory_give(self, sizeof *self);
}

static uint64_t limit_of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct buffer_response, filter)->limit_bytes;
}

static bool is_worth_buffering(const struct head *response)
{
    return head_has_body(response) && !response->tunnel && !head_is_event_stream(response) &&
           !head_is_grpc(response);
}

/* Without the memory to buffer it, a response streams. */
static struct decision on_response(const struct filter *filter, struct filter_context *context,
                                   struct head *response)
{
    static const struct stream_methods methods = {
        .peek = peek,
        .consume = consume,
        .send_head = wrapper_send_head,
        .send_data = wrapper_send_data,
        .send_end = send_end,
        .release = release,
        .direct_io = wrapper_direct_upload,
    };

    if (!context->answer->remote || !is_worth_buffering(response) || !budget_has_room(0, BUDGET_SHORT))
        return decide_pass();

    struct head *head = head_clone(response);
    struct download *self = head ? memory_take(sizeof *self) : NULL;
    struct spill_buffer *spill =
        self ? spill_buffer_create(limit_of(filter), "buffer_response", context->owner) : NULL;
    if (!spill) {
        memory_give(self, sizeof *self);
        head_free(head);
        return decide_pass();
    }
    *self = (struct download){.wrapper.stream.methods = &methods,
                              .spill = spill,
                              .head = head,
                              .request_ended = context->request_sent};
    stream_consume(context->answer, 0);
    return decide_wrap(&self->wrapper);
}

static void describe(const struct filter *filter, struct buffer *out)
{
    buffer_printf(out, "reads up to %" PRIu64 " bytes of a response ahead of the client", limit_of(filter));
}

struct filter *buffer_response_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {.on_response = on_response, .describe = describe};

    if (source->route->buffer_response == UNLIMITED || !source->route->target)
        return NULL;

    struct buffer_response *self = ARENA_NEW(source->arena, struct buffer_response);
    *self =
        (struct buffer_response){.filter.methods = &methods, .limit_bytes = source->route->buffer_response};
    return &self->filter;
}
