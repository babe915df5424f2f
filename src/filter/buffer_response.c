#include "filter/buffer_response.h"

#include <inttypes.h>

#include "base/memory.h"
#include "filter/backlog.h"
#include "filter/relay.h"
#include "http/trailers.h"

struct buffer_response {
    struct filter filter;
    uint64_t limit_bytes;
};

enum phase { PHASE_AWAITING, PHASE_HEAD, PHASE_BODY, PHASE_PASSING };

/* The inner stream is released as early as can be, so what it yielded is copied. */
struct download {
    struct relay relay;
    const struct request *request;
    uint64_t limit_bytes;
    struct backlog *backlog;
    struct head *head, *trailers;
    enum phase phase;
    enum http_error error; /* shown after the backlog */
    bool request_ended, response_ended;
};

static struct download *download_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct download, relay.stream);
}

/* No try was made for an answer of the proxy's own, such as a file, and so nobody waits to be freed. */
static bool is_worth_buffering(const struct download *self, const struct head *response)
{
    return self->request->trace.tries && head_has_body(response) && response->status != 101 &&
           !head_is_event_stream(response) && !head_is_grpc(response);
}

/* Without the memory to buffer it, a response streams. */
static void take_head(struct download *self, const struct head *response)
{
    self->phase = PHASE_PASSING;
    if (!is_worth_buffering(self, response) || !(self->head = head_clone(response)) ||
        !(self->backlog = backlog_create(self->limit_bytes, "buffer_response", self->relay.stream.owner)))
        return;
    stream_consume(self->relay.inner, 0);
    self->phase = PHASE_HEAD;
}

static void take_end(struct download *self, const struct head *trailers)
{
    if (trailers && !(self->trailers = head_clone(trailers))) {
        self->error = HTTP_ERROR_OVERLOADED;
        return;
    }
    stream_consume(self->relay.inner, 0);
    self->response_ended = true;
}

/* Returns whether there may be more to take. */
static bool take_next(struct download *self, bool *stirred)
{
    struct stream_item item = {0};
    enum stream_event event = relay_peek(&self->relay.stream, &item);
    size_t count = 0;

    *stirred |= item.stirred;
    switch (event) {
    case STREAM_DATA:
        if ((count = backlog_append(self->backlog, item.data)))
            stream_consume(self->relay.inner, count);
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
    if (!self->request_ended || !self->response_ended || !self->relay.inner)
        return;
    stream_release(self->relay.inner, HTTP_OK);
    self->relay =
        (struct relay){{.methods = self->relay.stream.methods, .owner = self->relay.stream.owner}, NULL};
}

/* Returns whether bytes arrived. */
static bool read_ahead(struct download *self)
{
    bool stirred = false;

    /* The client's next piece goes to the disk's queue before the server's, or it could wait for them all. */
    backlog_peek(self->backlog);
    while (!self->response_ended && !self->error && take_next(self, &stirred))
        continue;
    free_server(self);
    return stirred;
}

static enum stream_event peek_body(struct download *self, struct stream_item *item)
{
    bool stirred = read_ahead(self);

    /* Not `stirred`: a busy server does not excuse a client from reading. */
    item->data = backlog_peek(self->backlog);
    if (item->data.length)
        return STREAM_DATA;
    item->stirred = stirred;
    if (backlog_health(self->backlog) == BACKLOG_BROKEN)
        return stream_failure(item, HTTP_ERROR_NO_BUFFER);
    if (backlog_length(self->backlog))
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
        enum stream_event event = relay_peek(stream, item);
        if (event != STREAM_HEAD || head_is_interim(item->head))
            return event;
        take_head(self, item->head);
    }
    if (self->phase == PHASE_PASSING)
        return self->relay.inner ? relay_peek(stream, item) : STREAM_WAIT;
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
    case PHASE_PASSING: relay_consume(stream, count); break;
    case PHASE_HEAD: self->phase = PHASE_BODY; break;
    case PHASE_BODY:
        if (count)
            backlog_consume(self->backlog, count);
        else
            self->phase = PHASE_PASSING;
        break;
    }
}

static bool send_end(struct stream *stream, const struct head *trailers)
{
    struct download *self = download_of(stream);

    self->request_ended = relay_send_end(stream, trailers);
    free_server(self);
    return self->request_ended;
}

static bool bypass(struct stream *stream, bool sending, struct stream_bypass *bypass)
{
    return (sending || !download_of(stream)->backlog) && relay_bypass(stream, sending, bypass);
}

static void release(struct stream *stream, enum http_error why)
{
    struct download *self = download_of(stream);

    if (self->relay.inner)
        stream_release(self->relay.inner, why);
    backlog_free(self->backlog);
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
        .send_head = relay_send_head,
        .send_data = relay_send_data,
        .send_end = send_end,
        .release = release,
        .bypass = bypass,
    };
    struct download *self = memory_take(sizeof *self);

    if (!self)
        return NULL;
    *self = (struct download){
        .relay = {{.methods = &methods, .owner = owner}, inner},
        .request = request,
        .limit_bytes = limit_of(filter),
    };
    return &self->relay.stream;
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
