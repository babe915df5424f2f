#include "filter/buffer_response.h"

#include <inttypes.h>

#include "base/memory.h"
#include "dispatch/stream_wrapper.h"
#include "http/trailers.h"
#include "loop/spill_buffer.h"

struct buffer_response {
    struct filter filter;
    uint64_t limit_bytes;
};

enum phase { PHASE_AWAITING, PHASE_HEAD, PHASE_BODY, PHASE_PASSING };

/* The inner stream is released as early as can be, so what it yielded is copied. */
struct download {
    struct stream_wrapper wrapper;
    const struct request *request;
    uint64_t limit_bytes;
    struct spill_buffer *spill;
    struct head *head, *trailers;
    enum phase phase;
    enum http_error error; /* shown after the backlog */
    bool request_ended, response_ended;
};

static struct download *download_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct download, wrapper.stream);
}

/* No try was made for an answer of the proxy's own, such as a file, and so nobody waits to be freed. */
static bool is_worth_buffering(const struct download *self, const struct head *response)
{
    return self->request->trace.tries && head_has_body(response) && !response->tunnel &&
           !head_is_event_stream(response) && !head_is_grpc(response);
}

/* Without the memory to buffer it, a response streams. */
static void take_head(struct download *self, const struct head *response)
{
    self->phase = PHASE_PASSING;
    if (!is_worth_buffering(self, response) || !(self->head = head_clone(response)) ||
        !(self->spill =
              spill_buffer_create(self->limit_bytes, "buffer_response", self->wrapper.stream.owner)))
        return;
    stream_consume(self->wrapper.inner, 0);
    self->phase = PHASE_HEAD;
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

    /* Not `stirred`: a busy server does not excuse a client from reading. */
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

    if (self->phase == PHASE_AWAITING) {
        enum stream_event event = wrapper_peek(stream, item);
        if (event != STREAM_HEAD || head_is_interim(item->head))
            return event;
        take_head(self, item->head);
    }
    if (self->phase == PHASE_PASSING)
        return self->wrapper.inner ? wrapper_peek(stream, item) : STREAM_WAIT;
    if (self->phase == PHASE_BODY)
        return peek_body(self, item);
    read_ahead(self);
    item->head = self->head;
    return STREAM_HEAD;
}

static void consume(struct stream *stream, size_t count)
{
    struct download *self = download_of(stream);

    switch (self->phase) {
    case PHASE_AWAITING:
    case PHASE_PASSING: wrapper_consume(stream, count); break;
    case PHASE_HEAD: self->phase = PHASE_BODY; break;
    case PHASE_BODY:
        if (count)
            spill_buffer_consume(self->spill, count);
        else
            self->phase = PHASE_PASSING;
        break;
    }
}

static bool send_end(struct stream *stream, const struct head *trailers)
{
    struct download *self = download_of(stream);

    self->request_ended = wrapper_send_end(stream, trailers);
    free_server(self);
    return self->request_ended;
}

static bool direct_io(struct stream *stream, bool sending, struct stream_direct_io *direct_io)
{
    return (sending || !download_of(stream)->spill) && wrapper_direct_io(stream, sending, direct_io);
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

static struct stream *wrap(const struct filter *filter, struct request *request, struct stream *inner,
                           struct task *owner)
{
    static const struct stream_methods methods = {
        .peek = peek,
        .consume = consume,
        .send_head = wrapper_send_head,
        .send_data = wrapper_send_data,
        .send_end = send_end,
        .release = release,
        .direct_io = direct_io,
    };
    struct download *self = memory_take(sizeof *self);

    if (!self)
        return NULL;
    *self = (struct download){
        .wrapper = {{.methods = &methods, .owner = owner}, inner},
        .request = request,
        .limit_bytes = limit_of(filter),
    };
    return &self->wrapper.stream;
}

static void describe(const struct filter *filter, struct buffer *out)
{
    buffer_printf(out, "reads up to %" PRIu64 " bytes of a response ahead of the client", limit_of(filter));
}

struct filter *buffer_response_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {.wrap = wrap, .describe = describe};

    if (source->route->buffer_response == UNLIMITED || !source->route->target)
        return NULL;

    struct buffer_response *self = ARENA_NEW(source->arena, struct buffer_response);
    *self =
        (struct buffer_response){.filter.methods = &methods, .limit_bytes = source->route->buffer_response};
    return &self->filter;
}
