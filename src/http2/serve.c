/*
 * After each turn's writing, a client's session is found waiting for one thing, which sets its timeout:
 *
 *     HEAD     The preface, or the rest of a head. A timeout ends the session.
 *     REQUEST  The next request, since it has no stream. A timeout begins the shutdown below.
 *     READER   The client, to read what fills its socket. A timeout ends the session if it has stalled.
 *     STREAMS  Its streams, whose holders keep their own time, or the end of a shutdown.
 *
 * A closing listener and max_requests begin the shutdown too; after an upgrade, an idle session's waits for
 * its next request or its timeout. It has two steps:
 *
 *     WARNED   A first GOAWAY and a PING are sent. Requests that were on their way are still served.
 *     FINAL    The PING was answered, or a second has passed. Another GOAWAY names the last request, and the
 *              session is over when its streams are.
 *
 * A session without streams goes to sleep after a moment of silence, and any event wakes it.
 */
#include "http2/serve.h"

#include "base/budget.h"
#include "base/memory.h"
#include "client/socket_client.h"
#include "http2/driver.h"
#include "http2/receive.h"
#include "http2/send.h"
#include "http2/snapshot.h"

enum {
    PING_TIMEOUT_MS = 1000,
    /* How long a request is withheld at most. Its client may be waiting for the response before it sends. */
    FIRST_DATA_TIMEOUT_MS = 200,
    SLEEP_DELAY_MS = 100,
    /* A client that broke a sleep sooner than this gets as long before the next, so a busy one has none. */
    WORTHWHILE_SLEEP_MS = 1000,
};

/* What the client's timer is running for. */
enum wait { WAIT_HEAD, WAIT_REQUEST, WAIT_READER, WAIT_STREAMS };

enum goaway { GOAWAY_NONE, GOAWAY_WARNED, GOAWAY_FINAL };

struct server_session {
    struct http2_session session;
    struct client *client;
    struct timer ping_timer, sleep_timer;
    uint64_t slept_ms; /* when it last went to sleep */
    enum wait wait;
    enum goaway goaway;
    int32_t timed_block;  /* the stream that WAIT_HEAD is about; 0 for the preface */
    int32_t engine_bytes; /* what even an idle engine takes */
    bool drowsy;          /* it may go to sleep in this turn */
    bool restless;        /* its last sleep was not worthwhile */
    bool quiet;           /* it has asked for nothing since it fell idle, so it has nothing left to read */
    bool asked_late;      /* it has made a request since its listener closed */
};

static struct server_session *server_session_of(struct http2_session *session)
{
    return CONTAINER_OF(session, struct server_session, session);
}

/* A WebSocket's close frame may arrive with the reset. It is passed on, if that needs no wait. */
static bool has_last_words(struct http2_stream *self)
{
    if (!self->tunnel || self->last_call || !buffer_length(&self->received))
        return false;
    return self->last_call = true;
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct http2_stream *self = http2_stream_of(stream);
    bool gone = self->resetting || (self->closed && !(self->got_end && self->sent_end));

    if (UNLIKELY(gone || self->error) && !has_last_words(self)) {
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
    self->tunnel = response->tunnel;
    http2_send_head(self, response,
                    !interim && !self->tunnel && (self->answers_head || !head_has_body(response)));
    return true;
}

static void release(struct stream *stream, enum http_error why)
{
    struct http2_stream *self = http2_stream_of(stream);
    const struct listener *listener = server_session_of(self->session)->client->listener;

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

static struct http2_stream *accept_stream(struct http2_session *session)
{
    /* nghttp2 takes requests until that GOAWAY has left, which will tell the client to send them again. */
    if (server_session_of(session)->goaway == GOAWAY_FINAL)
        return NULL;
    /* One read can unfold into megabytes of heads, and all connections read before any request is judged. */
    return budget_is(BUDGET_OVERRUN) ? NULL : http2_stream_create(session, &methods);
}

static void hand_over(struct http2_stream *self)
{
    struct server_session *server = server_session_of(self->session);
    struct client *client = server->client;

    self->withheld = false;
    timer_stop(&self->timer);
    client_work(client);
    server->wait = WAIT_STREAMS;
    if ((self->stream.owner = client->listener->serve(client, &self->stream)))
        self->session->held_count++;
    else
        http2_stream_reset(self, NGHTTP2_REFUSED_STREAM);
    http2_session_schedule_write(self->session);
}

static void take_head(struct http2_stream *self, struct head *head, enum http_error error)
{
    struct server_session *server = server_session_of(self->session);
    struct client *client = server->client;

    self->head = head;
    self->has_head = true;
    self->error = (uint8_t)error;
    if (!field_section_deserves_response(error)) {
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
    server->quiet = false;
    server->asked_late = client->listener->closing;
    client->requests += client->requests < UINT32_MAX;
    self->withheld = !error && self->head && field_section_may_turn_out_empty(self->head);
    if (self->withheld)
        timer_start(&self->timer, FIRST_DATA_TIMEOUT_MS);
    else
        hand_over(self);
}

static void send_warning_goaway(struct server_session *server)
{
    struct http2_session *session = &server->session;

    if (server->goaway != GOAWAY_NONE)
        return;
    server->goaway = GOAWAY_WARNED;
    http2_session_check(session, nghttp2_submit_shutdown_notice(session->engine));
    /* A PING would overtake it in the queue. */
    http2_send_frames(session);
    session->ping_answered = false;
    http2_session_check(session, nghttp2_submit_ping(session->engine, NGHTTP2_FLAG_NONE, NULL));
    timer_start(&server->ping_timer, PING_TIMEOUT_MS);
}

static void send_final_goaway(struct server_session *server)
{
    nghttp2_session *engine = server->session.engine;

    server->goaway = GOAWAY_FINAL;
    timer_stop(&server->ping_timer);
    http2_session_check(&server->session,
                        nghttp2_submit_goaway(engine, NGHTTP2_FLAG_NONE,
                                              nghttp2_session_get_last_proc_stream_id(engine),
                                              NGHTTP2_NO_ERROR, NULL, 0));
}

static void on_ping_timeout(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct server_session, ping_timer)->client->task);
}

static void on_sleep_timeout(struct timer *timer)
{
    struct server_session *server = CONTAINER_OF(timer, struct server_session, sleep_timer);

    server->drowsy = list_is_empty(&server->session.streams);
    if (server->drowsy)
        http2_session_schedule_write(&server->session);
}

/* What even an idle session takes is outside the budget, as its client is. */
static int64_t own_bytes(const struct server_session *server)
{
    return (int64_t)memory_round(sizeof *server) + (server->session.engine ? server->engine_bytes : 0);
}

static void change_engine(struct server_session *server, void (*change)(struct http2_session *))
{
    int64_t bytes_before = own_bytes(server);

    change(&server->session);
    budget_charge(bytes_before - own_bytes(server));
}

static void consider_sleep(struct server_session *server)
{
    if (!server->drowsy) {
        timer_start(&server->sleep_timer, server->restless ? WORTHWHILE_SLEEP_MS : SLEEP_DELAY_MS);
    } else if (http2_snapshot_is_possible(&server->session)) {
        timer_stop(&server->sleep_timer);
        server->slept_ms = clock_now_ms();
        change_engine(server, http2_session_sleep);
    }
}

static enum wait current_wait(const struct server_session *server)
{
    const struct http2_session *session = &server->session;

    if (!session->got_settings || session->block_stream_id)
        return WAIT_HEAD;
    if (session->connection->blocked)
        return WAIT_READER;
    return list_is_empty(&session->streams) && server->goaway == GOAWAY_NONE ? WAIT_REQUEST : WAIT_STREAMS;
}

/* With nothing under way but an unfinished head, a client may be evicted as in HTTP/1. */
static void wait_for_head(struct server_session *server)
{
    const struct list *streams = &server->session.streams;
    struct client *client = server->client;

    if (streams->next == streams->previous && !server->session.held_count &&
        !client_connection(client)->blocked)
        client_expect(client);
    else
        client_set_timeout(client, client->listener->limits.header_timeout_ms);
}

static void begin_wait(struct server_session *server, enum wait wait)
{
    struct client *client = server->client;
    const struct listener_limits *limits = &client->listener->limits;

    server->wait = wait;
    server->timed_block = server->session.block_stream_id;
    client_work(client);
    switch (wait) {
    case WAIT_HEAD: wait_for_head(server); break;
    case WAIT_REQUEST: client_rest(client); break;
    case WAIT_READER:
    case WAIT_STREAMS: client_set_timeout(client, limits->send_timeout_ms); break;
    }
}

static bool has_patient_holder(struct http2_session *session)
{
    LIST_EACH(link, &session->streams) {
        const struct stream *stream = &CONTAINER_OF(link, struct http2_stream, link)->stream;
        if (stream->owner && stream->patient)
            return true;
    }
    return false;
}

/* A turn's last write is still to come, so even a connection that seemed to flow is looked at again. */
static void check_reader(struct server_session *server)
{
    struct client *client = server->client;

    if (!client_connection(client)->blocked || has_patient_holder(&server->session))
        client_set_timeout(client, client->listener->limits.send_timeout_ms);
    else if (socket_client_is_stalled(client))
        http2_session_end(&server->session, NGHTTP2_NO_ERROR);
}

/* Any read may end within a head, which is no reason to cut the requests that the connection carries. */
static bool holds_unaffordable_head(const struct http2_session *session)
{
    return session->block_stream_id && budget_is(session->held_count ? BUDGET_OVERRUN : BUDGET_TIGHT);
}

static void check_timeouts(struct server_session *server)
{
    enum wait wait = current_wait(server);

    if (wait != server->wait || server->timed_block != server->session.block_stream_id)
        begin_wait(server, wait);
    if (holds_unaffordable_head(&server->session))
        http2_session_end(&server->session, NGHTTP2_ENHANCE_YOUR_CALM);
    if (!server->client->expired)
        return;
    switch (wait) {
    case WAIT_HEAD: http2_session_end(&server->session, NGHTTP2_NO_ERROR); break;
    case WAIT_REQUEST:
        server->quiet = true;
        send_warning_goaway(server);
        break;
    case WAIT_READER:
    case WAIT_STREAMS: check_reader(server); break;
    }
}

static void close_client(struct server_session *server)
{
    struct client *client = server->client;
    const struct connection *connection = client_connection(client);
    bool must_reset = connection->write_error || connection->read_error ||
                      (connection->blocked && (server->session.peer_erred || client->expired));
    bool silent = connection->ended || server->quiet || !server->session.got_settings;

    budget_charge(own_bytes(server));
    http2_session_close(&server->session);
    timer_stop(&server->ping_timer);
    timer_stop(&server->sleep_timer);
    memory_give(server, sizeof *server);
    client->codec = NULL;
    if (must_reset)
        socket_client_close_reset(client);
    else if (silent)
        socket_client_close_drained(client);
    else
        socket_client_close_lingering(client);
}

/* A client that does not read while it is idle would find the GOAWAY, and the close, only after sending. */
static bool is_spared(const struct server_session *server)
{
    return client_is_spared(server->client) && !server->asked_late && list_is_empty(&server->session.streams);
}

static void review(struct server_session *server)
{
    struct http2_session *session = &server->session;
    const struct client *client = server->client;

    if (!session->over && ((client->listener->closing && !is_spared(server)) ||
                           client->requests >= client->listener->limits.max_requests))
        send_warning_goaway(server);
    if (!session->over && server->goaway == GOAWAY_WARNED &&
        (session->ping_answered || !timer_is_running(&server->ping_timer)))
        send_final_goaway(server);
    if (!session->over)
        check_timeouts(server);
}

static void after_write(struct http2_session *session)
{
    struct server_session *server = server_session_of(session);

    do
        review(server);
    while (list_is_empty(&session->streams) && http2_session_write(session));
    if (!session->over && list_is_empty(&session->streams))
        consider_sleep(server);
    server->drowsy = false;
    if (session->over && !session->held_count)
        close_client(server);
}

static const struct http2_role role = {.serves = true,
                                       .accept = accept_stream,
                                       .take_head = take_head,
                                       .hand_over = hand_over,
                                       .after_write = after_write};

/*
 * A shutdown wakes all sessions in one turn, and so may their answers to it. Each is asleep again or closed
 * before the next one wakes, so that they never all hold an engine.
 */
static void wake_up(struct server_session *server)
{
    struct http2_session *session = &server->session;

    /* Not after input, or a client could have an engine built for each byte that it sends. */
    server->drowsy = !session->connection->readable;
    server->restless = clock_now_ms() - server->slept_ms < WORTHWHILE_SLEEP_MS;
    change_engine(server, http2_session_wake);
    http2_session_read(session);
    if (list_is_empty(&session->streams) && http2_session_write(session))
        after_write(session);
}

static void resume(struct task *task)
{
    struct server_session *server = client_of(task)->codec;

    if (UNLIKELY(server->session.snapshot))
        wake_up(server);
    else
        http2_session_read(&server->session);
}

void http2_serve(struct task *task)
{
    struct client *client = client_of(task);
    struct server_session *server = memory_take(sizeof *server);
    int64_t bytes_before = budget_own_bytes();

    if (server)
        *server = (struct server_session){.client = client,
                                          .ping_timer.expire = on_ping_timeout,
                                          .sleep_timer.expire = on_sleep_timeout,
                                          .wait = WAIT_HEAD};
    if (!server || !http2_session_open(&server->session, &role, client_connection(client),
                                       client->listener->limits.max_header_size)) {
        memory_give(server, sizeof *server);
        socket_client_close(client);
        return;
    }
    server->engine_bytes = (int32_t)(budget_own_bytes() - bytes_before);
    budget_charge(-own_bytes(server));
    client->codec = server;
    task->run = resume;
    resume(task);
}
