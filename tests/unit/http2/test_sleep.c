/* When a client's session sleeps. After the first sleep only tasks are run, so no timer has a say. */
#include <sys/socket.h>
#include <unistd.h>

#include "client/socket_client.h"
#include "dispatch/fixture.h"
#include "http2/serve.h"
#include "http2/session.h"

static struct client *client;

static void note_client(struct client *found)
{
    client = found;
}

static bool is_awake(void)
{
    const struct http2_session *session = client->codec;

    return !session || session->engine;
}

static void send_all(int fd, struct slice bytes)
{
    ck_assert_int_eq(write(fd, bytes.data, bytes.length), (ssize_t)bytes.length);
}

TEST(a_spared_client_cannot_have_an_engine_built_for_each_byte)
{
    static struct listener listener = {.limits = {60000, 60000, 60000, 60000, UNLIMITED, 65536, UNLIMITED},
                                       .methods = &socket_client_methods};
    int fds[2];

    fixture_run_loop();
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    ck_assert(socket_client_adopt(&listener, fds[0], ip_loopback, http2_serve));
    listener_each_client(&listener, note_client);
    send_all(fds[1], SLICE(NGHTTP2_CLIENT_MAGIC "\0\0\0\x04\0\0\0\0\0"));
    fixture_run_while(is_awake);

    listener_close(&listener, 60000);
    tasks_run();
    ck_assert(!is_awake());

    send_all(fds[1], SLICE("\0"));
    client_connection(client)->readable = true;
    task_wake(&client->task);
    tasks_run();
    ck_assert(is_awake());
}
