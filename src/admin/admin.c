#include "admin/admin.h"

#include <stdlib.h>
#include <unistd.h>

#include "admin/admin_pages.h"
#include "base/memory.h"
#include "client/socket_client.h"
#include "dispatch/fixed.h"
#include "dispatch/flow.h"
#include "http1/serve.h"

/* From the first number on, a newcomer is let in only if an idle client can be asked to leave. */
enum { USUAL_CLIENTS = 24, MOST_CLIENTS = 32, REPLY_TIMEOUT_MS = 30000 };

/* One request and its answer. */
struct reply {
    struct task task;
    struct timer deadline;
    struct stream *client, *answer;
    struct flow flow;
    bool expired;
};

/* The clients that came since an admin port was last closed. Freed when closing and empty. */
struct admin_listener {
    struct listener listener;
    size_t client_count;
};

static struct admin_listener *open_listener;
static size_t client_count;

static struct stream *open_answer(struct stream *client)
{
    struct stream_item item = {0};

    if (stream_peek(client, &item) == STREAM_FAILED)
        return http_error_is_departure(item.error) ? NULL : fixed_error(item.error);

    struct request request = {.head = item.head};
    enum http_error error = request_examine(&request);
    stream_consume(client, 0);
    return error ? fixed_error(error) : admin_page_open(&request);
}

/* False if the client is gone. A body is left unread, since no page wants one. */
static bool attend_to_client(struct stream *client)
{
    struct stream_item item = {0};

    if (stream_peek(client, &item) == STREAM_END)
        stream_consume(client, 0);
    return !item.error || !http_error_is_departure(item.error);
}

static void send_answer(struct reply *reply)
{
    struct stream_item item = {0};
    uint64_t bytes = 0;

    if (stream_peek(reply->answer, &item) == STREAM_HEAD) {
        if (!stream_send_head(reply->client, item.head))
            return;
        flow_begin_body(&reply->flow, item.head);
        stream_consume(reply->answer, 0);
    }
    flow_move_body(&reply->flow, reply->answer, reply->client, &bytes);
}

static void finish(struct reply *reply, enum http_error why)
{
    if (reply->answer)
        stream_release(reply->answer, why);
    stream_release(reply->client, why);
    task_cancel(&reply->task);
    timer_stop(&reply->deadline);
    memory_give(reply, sizeof *reply);
}

static void run(struct task *task)
{
    struct reply *reply = CONTAINER_OF(task, struct reply, task);

    if (!reply->answer && !(reply->answer = open_answer(reply->client))) {
        finish(reply, HTTP_ERROR_OVERLOADED);
    } else if (reply->expired) {
        finish(reply, HTTP_ERROR_SEND_TIMEOUT);
    } else if (!attend_to_client(reply->client)) {
        finish(reply, HTTP_ERROR_CLIENT_GONE);
    } else {
        send_answer(reply);
        if (reply->flow.state == FLOW_DONE)
            finish(reply, HTTP_OK);
    }
}

static void on_deadline(struct timer *timer)
{
    struct reply *reply = CONTAINER_OF(timer, struct reply, deadline);

    reply->expired = true;
    task_wake(&reply->task);
}

static struct task *serve(struct client *client, struct stream *stream)
{
    struct reply *reply = memory_take(sizeof *reply);

    (void)client;
    if (!reply)
        return NULL;
    *reply = (struct reply){.task.run = run, .deadline.expire = on_deadline, .client = stream};
    timer_start(&reply->deadline, REPLY_TIMEOUT_MS);
    /* One answer a turn, so that a pipeline of scrapes cannot hold up signals and health checks. */
    task_yield(&reply->task);
    return &reply->task;
}

static void on_left(struct listener *listener)
{
    struct admin_listener *admin = CONTAINER_OF(listener, struct admin_listener, listener);

    client_count--;
    if (!--admin->client_count && listener->closing)
        free(admin);
}

static const struct listener admin_defaults = {
    .limits = {.header_timeout_ms = 5000,
               .body_timeout_ms = 5000,
               .send_timeout_ms = REPLY_TIMEOUT_MS,
               .idle_timeout_ms = 120000,
               .min_rate = UNLIMITED,
               .max_header_size = 32768,
               .max_requests = UNLIMITED},
    .methods = &socket_client_methods,
    .serve = serve,
    .left = on_left,
};

void admin_adopt(int fd, struct ip ip)
{
    if (!open_listener && (open_listener = malloc(sizeof *open_listener)))
        *open_listener = (struct admin_listener){.listener = admin_defaults};

    bool has_room = client_count < USUAL_CLIENTS || (clients_evict(1) && client_count < MOST_CLIENTS);
    if (!open_listener || !has_room || !socket_client_adopt(&open_listener->listener, fd, ip, http1_serve)) {
        close(fd);
        return;
    }
    open_listener->client_count++;
    client_count++;
}

void admin_dismiss_clients(void)
{
    if (open_listener && open_listener->client_count)
        listener_close(&open_listener->listener);
    else
        free(open_listener);
    open_listener = NULL;
}

bool admin_has_clients(void)
{
    return client_count > 0;
}

void admin_stop(void)
{
    clients_abort();
}
