/* nghttp2 is the client, and would notice a wrong table, window or setting. No loop runs, so no time passes.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/budget.h"
#include "http/sample.h"
#include "http2/driver.h"
#include "http2/receive.h"
#include "http2/send.h"
#include "http2/snapshot.h"
#include "loop/loop.h"

enum { EXCHANGES = 60, MOST_FIELDS = 12, LONGEST_VALUE = 400, LONGEST_BODY = 40000 };

static struct connection connection;
static struct http2_session session;
static struct http2_stream *accepted;
static struct task bystander;
static nghttp2_session *client;
static struct buffer heard; /* the client's latest response */
static size_t unsent_bytes;
static char filler[LONGEST_BODY];

static struct http2_stream *accept_stream(struct http2_session *self)
{
    return accepted = http2_stream_create(self, NULL);
}

static void take_head(struct http2_stream *stream, struct head *head, enum http_error error)
{
    ck_assert_int_eq(error, HTTP_OK);
    stream->head = head;
    stream->has_head = true;
}

static int hear_field(nghttp2_session *engine, const nghttp2_frame *frame, nghttp2_rcbuf *name,
                      nghttp2_rcbuf *value, uint8_t flags, void *context)
{
    (void)engine, (void)frame, (void)flags, (void)context;
    buffer_printf(&heard, "\n%s: %s", nghttp2_rcbuf_get_buf(name).base, nghttp2_rcbuf_get_buf(value).base);
    return 0;
}

static ssize_t upload(nghttp2_session *engine, int32_t id, uint8_t *bytes, size_t room, uint32_t *flags,
                      nghttp2_data_source *source, void *context)
{
    size_t count = LESSER(room, unsent_bytes);

    (void)engine, (void)id, (void)source, (void)context;
    memset(bytes, 0, count);
    unsent_bytes -= count;
    *flags = unsent_bytes ? 0 : NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)count;
}

static void tell_server(struct slice bytes)
{
    buffer_append(&connection.input, bytes);
    http2_session_read(&session);
}

static void talk(void)
{
    do {
        const uint8_t *bytes;
        for (ssize_t count; (count = nghttp2_session_mem_send(client, &bytes)) > 0;)
            tell_server((struct slice){(const char *)bytes, (size_t)count});
        http2_send_frames(&session);

        struct slice output = buffer_slice(&connection.output);
        ck_assert_int_eq(nghttp2_session_mem_recv(client, (const uint8_t *)output.data, output.length),
                         output.length);
        buffer_clear(&connection.output);
    } while (nghttp2_session_want_write(client));
    ck_assert(nghttp2_session_check_request_allowed(client));
}

static void set(int32_t id, uint32_t value)
{
    ck_assert_int_eq(nghttp2_submit_settings(client, 0, &(nghttp2_settings_entry){id, value}, 1), 0);
    talk();
}

static void connect_client(uint32_t scheme_of_priorities)
{
    static const struct http2_role role = {.serves = true, .accept = accept_stream, .take_head = take_head};
    nghttp2_session_callbacks *callbacks;
    int fds[2];

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    loop_enter(loop_create());
    connection_init(&connection, fds[0], &bystander, false);
    ck_assert(http2_session_open(&session, &role, &connection, 65536));
    ck_assert_int_eq(nghttp2_session_callbacks_new(&callbacks), 0);
    nghttp2_session_callbacks_set_on_header_callback2(callbacks, hear_field);
    ck_assert_int_eq(nghttp2_session_client_new(&client, callbacks, NULL), 0);
    nghttp2_session_callbacks_del(callbacks);
    set(NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, scheme_of_priorities);
}

static nghttp2_nv pair(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

/* Few enough kinds that they recur, and so are sent as indexes. Short ones make for indexes past 127. */
static void exchange(unsigned *seed, int longest_value)
{
    nghttp2_nv fields[4 + MOST_FIELDS] = {pair(":method", "POST"), pair(":scheme", "https"),
                                          pair(":authority", "a"), pair(":path", "/")};
    char names[MOST_FIELDS][8], values[MOST_FIELDS][LONGEST_VALUE + 1], text[8192] = "Host: a";
    size_t count = (size_t)rand_r(seed) % MOST_FIELDS, length = strlen(text);
    struct slice body = {filler, (size_t)rand_r(seed) % LONGEST_BODY};

    for (size_t i = 0; i < count; i++) {
        int kind = rand_r(seed) % 150;
        sprintf(names[i], "k%d", kind);
        sprintf(values[i], "%.*d", kind * kind % longest_value, 0);
        fields[4 + i] = pair(names[i], values[i]);
        length += (size_t)sprintf(text + length, "\n%s: %s", names[i], values[i]);
    }
    unsent_bytes = (size_t)rand_r(seed) % LONGEST_BODY;
    nghttp2_submit_request(client, NULL, fields, 4 + count, &(nghttp2_data_provider){.read_callback = upload},
                           NULL);
    talk();
    ck_assert(accepted->got_end);
    ck_assert_str_eq(sample_fields(accepted->head), text);

    http2_send_head(accepted, sample_response_head(200, text), false);
    for (; body.length; talk())
        body = slice_skip(body, http2_send_data(&accepted->stream, body));
    http2_send_end(&accepted->stream, NULL);
    talk();
    text[0] = 'h';
    ck_assert_str_eq(buffer_string(&heard) + strlen("\n:status: 200\n"), text);
    buffer_clear(&heard);
}

static void nap(void)
{
    ck_assert(http2_snapshot_is_possible(&session));
    http2_session_sleep(&session);
    ck_assert_ptr_nonnull(session.snapshot);
    http2_session_wake(&session);
    ck_assert(!session.over);
    talk();
    ck_assert_int_eq(nghttp2_session_get_remote_window_size(session.engine),
                     nghttp2_session_get_local_window_size(client));
    ck_assert_int_eq(nghttp2_session_get_local_window_size(session.engine),
                     nghttp2_session_get_remote_window_size(client));
    for (int id = NGHTTP2_SETTINGS_ENABLE_PUSH; id <= NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE; id++)
        ck_assert_uint_eq(nghttp2_session_get_remote_settings(session.engine, id),
                          nghttp2_session_get_local_settings(client, id));
}

static void change_something(unsigned *seed)
{
    uint32_t number = (uint32_t)rand_r(seed);

    switch (rand_r(seed) % 20) {
    case 0:
        set(NGHTTP2_SETTINGS_HEADER_TABLE_SIZE, number % 4096);
        set(NGHTTP2_SETTINGS_HEADER_TABLE_SIZE, number / 4096 % 8192);
        break;
    case 1: set(NGHTTP2_SETTINGS_HEADER_TABLE_SIZE, 65536); break;
    case 2: set(NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 1000 + number % 100000); break;
    case 3: set(NGHTTP2_SETTINGS_MAX_FRAME_SIZE, 16384 + number % 100000); break;
    case 4: set(NGHTTP2_SETTINGS_ENABLE_PUSH, 0); break;
    case 5: nghttp2_session_set_local_window_size(client, 0, 0, 65535 + (int32_t)(number % 200000)); break;
    default: break;
    }
    talk();
}

TEST_EACH(a_client_cannot_tell_that_its_session_has_slept, round, 12)
{
    unsigned seed = (unsigned)round;

    connect_client(seed % 2);
    for (int i = 0; i < EXCHANGES; i++) {
        change_something(&seed);
        if (!i || rand_r(&seed) % 3)
            nap();
        exchange(&seed, round % 3 ? LONGEST_VALUE : 2);
    }
}

TEST(a_snapshot_is_no_larger_than_the_table_that_it_holds)
{
    unsigned seed = 1;

    connect_client(1);
    for (int i = 0; i < EXCHANGES; i++)
        exchange(&seed, LONGEST_VALUE);
    http2_session_sleep(&session);

    int64_t bytes_asleep = budget_own_bytes();
    http2_session_close(&session);
    ck_assert_int_le(bytes_asleep - budget_own_bytes(), 4096 + 512);
}

TEST_EACH(a_session_with_unfinished_or_unreadable_state_cannot_sleep, index, 5)
{
    struct slice inputs[] = {
        SLICE("\0\0\x08\x06\0\0\0\0\0"
              "half"),                                        /* of a PING */
        SLICE("\0\0\x01\x01\x00\0\0\0\x01\x82"),              /* a head that is to be continued */
        SLICE("\0\0\x06\x01\x04\0\0\0\x01\x82\x87\x84\1\1a"), /* a request */
        SLICE("\0\0\x05\x01\x05\0\0\0\x01\x40\1A\1a"),        /* a capital letter, for the table */
        SLICE("\0\0\x06\x01\x05\x7f\xff\xff\xff\x82\x87\x84\1\1a"
              "\0\0\x04\x03\0\x7f\xff\xff\xff\0\0\0\x08"), /* a request under the last id, and its reset */
    };

    connect_client(1);
    ck_assert(http2_snapshot_is_possible(&session));
    tell_server(inputs[index]);
    http2_send_frames(&session);
    ck_assert(nghttp2_session_want_read(session.engine));
    ck_assert(!http2_snapshot_is_possible(&session));
}
