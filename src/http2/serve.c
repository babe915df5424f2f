#include "http2/serve.h"

#include "base/budget.h"
#include "base/memory.h"
#include "client/socket_client.h"
#include "http2/stream.h"

enum { PING_PATIENCE_MS = 1000 };

/* What the client's timer is running for. Streams' owners keep their own time. */
enum wait { WAIT_HEAD, WAIT_REQUEST, WAIT_READER, WAIT_STREAMS };

/* A first GOAWAY warns. A round trip later no request is on its way, and a second names the last one. */
enum farewell { FAREWELL_NONE, FAREWELL_WARNED, FAREWELL_SAID };

struct visit {
    struct http2_session session;
    struct client *client;
    struct timer ping_timer;
    enum wait wait;
    enum farewell farewell;
    int32_t timed_block; /* the stream that WAIT_HEAD is about; 0 for the preface */
    int64_t own_bytes;   /* what even an idle session takes; as with its client, that is outside the budget */
    bool quiet;          /* it has asked for nothing since it fell idle, so it has nothing left to read */
};

static struct visit *visit_of(struct http2_session *session)
{
    return CONTAINER_OF(session, struct visit, session);
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct http2_stream *self = http2_stream_of(stream);
    bool gone = self->resetting || (self->closed && !(self->got_end && self->sent_end));

    if (UNLIKELY(gone || self->error)) {
        item->head = self->head;
        return stream_failure(item, gone ? HTTP_ERROR_CLIENT_GONE : self->error);
    }
    return http2_peek(self, item);
}

static bool send_head(struct stream *stream, struct head *response)
{
    struct http2_stream *self = http2_stream_of(stream);
    bool interim = head_is_interim(response);

    if (self->closed || self->resetting)
        return true;
    if (interim && self->queued_heads) {
        self->owner_waits = true;
        return false;
    }
    http2_send_head(self, response, !interim && (self->answers_head || !head_has_body(response)));
    return true;
}

static void release(struct stream *stream, enum http_error why)
{
    struct http2_stream *self = http2_stream_of(stream);
    const struct listener *listener = visit_of(self->session)->client->listener;

    http2_stream_release(self, http_error_drops_output(why) ? NULL : &listener->limits);
}

static const struct stream_methods methods = {
    .peek = peek,
    .consume = http2_consume,
    .send_head = send_head,
    .send_data = http2_send_data,
    .send_end = http2_send_end,
    .release = release,
};

/* One read can unfold into megabytes of heads, and every connection reads before any request is judged. */
static struct http2_stream *accept_stream(struct http2_session *session)
{
    return budget_is(BUDGET_OVERRUN) ? NULL : http2_stream_create(session, &methods);
}

/* Any other fault makes a request malformed, which HTTP/2 answers with a reset. */
static bool deserves_response(enum http_error error)
{
    return !error || error == HTTP_ERROR_HEAD_TOO_LARGE || error == HTTP_ERROR_TARGET_TOO_LARGE;
}

static void take_head(struct http2_stream *self, struct head *head, enum http_error error)
{
    struct visit *visit = visit_of(self->session);
    struct client *client = visit->client;

    self->head = head;
    self->has_head = true;
    self->error = (uint8_t)error;
    if (!deserves_response(error)) {
        http2_stream_reset(self,
                           error == HTTP_ERROR_OVERLOADED ? NGHTTP2_REFUSED_STREAM : NGHTTP2_PROTOCOL_ERROR);
        return;
    }
    self->answers_head = head->method_id == METHOD_HEAD;
    if (self->got_end)
        head->body_length = BODY_NONE;
    if (!head->method.length || !head->target.length) {
        head_free(head);
        self->head = NULL;
    }
    client_work(client);
    visit->wait = WAIT_STREAMS;
    visit->quiet = false;
    client->requests += client->requests < UINT32_MAX;
    if ((self->stream.owner = client->listener->serve(client, &self->stream)))
        self->session->held_count++;
    else
        http2_stream_reset(self, NGHTTP2_REFUSED_STREAM);
}

static void warn_of_leaving(struct visit *visit)
{
    struct http2_session *session = &visit->session;

    if (visit->farewell != FAREWELL_NONE)
        return;
    visit->farewell = FAREWELL_WARNED;
    http2_session_check(session, nghttp2_submit_shutdown_notice(session->engine));
    /* A PING would overtake it in the queue. */
    http2_session_write(session);
    session->ping_answered = false;
    http2_session_check(session, nghttp2_submit_ping(session->engine, NGHTTP2_FLAG_NONE, NULL));
    timer_start(&visit->ping_timer, PING_PATIENCE_MS);
}

static void say_farewell(struct visit *visit)
{
    nghttp2_session *engine = visit->session.engine;

    visit->farewell = FAREWELL_SAID;
    timer_stop(&visit->ping_timer);
    http2_session_check(&visit->session,
                        nghttp2_submit_goaway(engine, NGHTTP2_FLAG_NONE,
                                              nghttp2_session_get_last_proc_stream_id(engine),
                                              NGHTTP2_NO_ERROR, NULL, 0));
}

static void on_ping_timeout(struct timer *timer)
{
    http2_session_stir(&CONTAINER_OF(timer, struct visit, ping_timer)->session);
}

static enum wait current_wait(const struct visit *visit)
{
    const struct http2_session *session = &visit->session;

    if (!session->greeted || session->block_stream_id)
        return WAIT_HEAD;
    if (session->connection->blocked)
        return WAIT_READER;
    return list_is_empty(&session->streams) && visit->farewell == FAREWELL_NONE ? WAIT_REQUEST : WAIT_STREAMS;
}

/* With nothing under way but an unfinished head, a client may be evicted as in HTTP/1. */
static void wait_for_head(struct visit *visit)
{
    const struct list *streams = &visit->session.streams;
    struct client *client = visit->client;

    if (streams->next == streams->previous && !visit->session.held_count &&
        !client_connection(client)->blocked)
        client_expect(client);
    else
        client_set_timeout(client, client->listener->limits.header_timeout_ms);
}

static void begin_wait(struct visit *visit, enum wait wait)
{
    struct client *client = visit->client;
    const struct listener_limits *limits = &client->listener->limits;

    visit->wait = wait;
    visit->timed_block = visit->session.block_stream_id;
    client_work(client);
    switch (wait) {
    case WAIT_HEAD: wait_for_head(visit); break;
    case WAIT_REQUEST: client_rest(client); break;
    case WAIT_READER:
    case WAIT_STREAMS: client_set_timeout(client, limits->send_timeout_ms); break;
    }
}

/* A turn's last write comes after the review, so even a connection that seemed to flow is looked at again. */
static void check_reader(struct visit *visit)
{
    struct client *client = visit->client;

    if (!client_connection(client)->blocked)
        client_set_timeout(client, client->listener->limits.send_timeout_ms);
    else if (socket_client_is_stalled(client))
        http2_session_end(&visit->session, NGHTTP2_NO_ERROR);
}

/* Any read may end within a head, which is no reason to cut the requests that the connection carries. */
static bool holds_unaffordable_head(const struct http2_session *session)
{
    return session->block_stream_id && budget_is(session->held_count ? BUDGET_OVERRUN : BUDGET_TIGHT);
}

static void keep_time(struct visit *visit)
{
    enum wait wait = current_wait(visit);

    if (wait != visit->wait || visit->timed_block != visit->session.block_stream_id)
        begin_wait(visit, wait);
    if (holds_unaffordable_head(&visit->session))
        http2_session_end(&visit->session, NGHTTP2_ENHANCE_YOUR_CALM);
    if (!visit->client->expired)
        return;
    switch (wait) {
    case WAIT_HEAD: http2_session_end(&visit->session, NGHTTP2_NO_ERROR); break;
    case WAIT_REQUEST:
        visit->quiet = true;
        warn_of_leaving(visit);
        break;
    case WAIT_READER:
    case WAIT_STREAMS: check_reader(visit); break;
    }
}

static void leave(struct visit *visit)
{
    struct client *client = visit->client;
    const struct connection *connection = client_connection(client);
    bool hopeless = connection->write_error || connection->read_error ||
                    (connection->blocked && (visit->session.peer_erred || client->expired));
    bool silent = connection->ended || visit->quiet || !visit->session.greeted;

    http2_session_close(&visit->session);
    timer_stop(&visit->ping_timer);
    budget_charge(visit->own_bytes);
    memory_give(visit, sizeof *visit);
    client->codec = NULL;
    if (hopeless)
        socket_client_close_reset(client);
    else if (silent)
        socket_client_close_drained(client);
    else
        socket_client_close_lingering(client);
}

static void review(struct http2_session *session)
{
    struct visit *visit = visit_of(session);
    const struct client *client = visit->client;

    if (!session->over &&
        (client->listener->closing || client->requests >= client->listener->limits.max_requests))
        warn_of_leaving(visit);
    if (!session->over && visit->farewell == FAREWELL_WARNED &&
        (session->ping_answered || !timer_is_running(&visit->ping_timer)))
        say_farewell(visit);
    if (!session->over)
        keep_time(visit);
    if (session->over && !session->held_count)
        leave(visit);
}

static const struct http2_role role = {
    .serves = true, .accept = accept_stream, .take_head = take_head, .review = review};

static void resume(struct task *task)
{
    struct visit *visit = client_of(task)->codec;

    http2_session_read(&visit->session);
}

void http2_serve(struct task *task)
{
    struct client *client = client_of(task);
    int64_t bytes_before = budget_own_bytes();
    struct visit *visit = memory_take(sizeof *visit);

    if (visit)
        *visit = (struct visit){.client = client, .ping_timer.expire = on_ping_timeout, .wait = WAIT_HEAD};
    if (!visit || !http2_session_open(&visit->session, &role, client_connection(client),
                                      client->listener->limits.max_header_size)) {
        memory_give(visit, sizeof *visit);
        socket_client_close(client);
        return;
    }
    visit->own_bytes = budget_own_bytes() - bytes_before;
    budget_charge(-visit->own_bytes);
    client->codec = visit;
    task->run = resume;
    resume(task);
}
