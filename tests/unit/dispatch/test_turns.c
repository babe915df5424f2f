/* How much work many clients together get done between two polls. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dispatch/fixed.h"
#include "dispatch/fixture.h"
#include "dispatch/stream_wrapper.h"
#include "filter/compress.h"
#include "net/connection.h"

enum { CLIENTS = 40, LONG_BYTES = 1 << 20, SHORT_BYTES = 2000, PIPELINED = 200, MOST_TURNS = 5000 };

/* An answer that waits for the whole upload, and whose body is counted as it is taken. */
struct tap {
    struct stream_wrapper wrapper;
    size_t taken_bytes, owed_bytes;
    bool released;
};

static struct tap taps[CLIENTS + 1];
static int fds[CLIENTS + 1];
static size_t tap_count, fd_count, work_done;

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    bool waits = CONTAINER_OF(stream, struct tap, wrapper.stream)->owed_bytes;

    return waits ? STREAM_WAIT : wrapper_peek(stream, item);
}

static void consume(struct stream *stream, size_t count)
{
    CONTAINER_OF(stream, struct tap, wrapper.stream)->taken_bytes += count;
    work_done += count;
    wrapper_consume(stream, count);
}

static size_t send_data(struct stream *stream, struct slice data)
{
    CONTAINER_OF(stream, struct tap, wrapper.stream)->owed_bytes -= data.length;
    return data.length;
}

static void release(struct stream *stream, enum http_error why)
{
    CONTAINER_OF(stream, struct tap, wrapper.stream)->released = true;
    stream_release(wrapper_of(stream)->inner, why);
}

static struct decision open_text(const struct handler *handler, struct filter_context *context)
{
    static const struct stream_methods methods = {.peek = peek,
                                                  .consume = consume,
                                                  .send_head = wrapper_send_head,
                                                  .send_data = send_data,
                                                  .send_end = wrapper_send_end,
                                                  .release = release};
    static const char text[LONG_BYTES];
    bool is_short = slice_equal(context->request->path, SLICE("/short"));
    struct head *head = fixed_head(200, 0);
    struct tap *tap = &taps[tap_count++];

    (void)handler;
    head_add_known(head, FIELD_CONTENT_TYPE, SLICE("text/plain"));
    head->from_cache = true; /* so that only the kernel's buffer holds it back */
    tap->owed_bytes = (size_t)GREATER(context->request->head->body_length, 0);
    tap->wrapper = (struct stream_wrapper){
        {.methods = &methods}, fixed_answer(head, (struct slice){text, is_short ? SHORT_BYTES : LONG_BYTES})};
    return decide_answer(&tap->wrapper.stream);
}

static void ask(struct slice requests)
{
    fds[fd_count] = fixture_connect();
    ck_assert_int_eq(write(fds[fd_count++], requests.data, requests.length), (ssize_t)requests.length);
}

static void ask_for(const char *path, const char *encoding)
{
    struct buffer request = {0};

    buffer_printf(&request, "GET %s HTTP/1.1\r\nHost: a\r\nAccept-Encoding: %s\r\n\r\n", path, encoding);
    ask(buffer_slice(&request));
    buffer_clear(&request);
}

/* Once in each turn. The clients read all that there is. Returns the work since the last call. */
static size_t end_turn(void)
{
    static char room[LONG_BYTES];
    static size_t turns, work_before;
    size_t work = work_done - work_before;

    ck_assert_uint_lt(turns++, MOST_TURNS);
    for (size_t i = 0; i < fd_count; i++)
        while (recv(fds[i], room, sizeof room, 0) > 0)
            continue;
    work_before = work_done;
    return work;
}

static bool is_any_under_way(void)
{
    for (size_t i = 0; i < CLIENTS; i++)
        if (!taps[i].released)
            return true;
    return false;
}

static void download(const char *encoding, bool (*check_turn)(void))
{
    static const struct handler handler = {.open = open_text};
    static const struct setting on = {.text = "on"};
    static const struct route_config route = {.compress = &on};
    static struct arena arena;

    fixture_route_behind("/", &handler, compress_compile(&(struct filter_source){&arena, .route = &route}));
    for (size_t i = 0; i < CLIENTS; i++)
        ask_for("/long", encoding);
    fixture_run_while(check_turn);
    for (size_t i = 0; i < CLIENTS; i++)
        ck_assert_uint_eq(taps[i].taken_bytes, LONG_BYTES);
}

static bool check_compression(void)
{
    enum { MOST_BYTES = 256 * 1024 };

    ck_assert_uint_le(end_turn(), MOST_BYTES);
    for (size_t i = 1; i < CLIENTS; i++)
        ck_assert_int_le(labs((long)taps[i].taken_bytes - (long)taps[0].taken_bytes), MOST_BYTES);
    return is_any_under_way();
}

static const char *const encodings[] = {"gzip", "br", "zstd"};

TEST_EACH(downloads_share_a_little_compression_in_each_turn_evenly, i, COUNT_OF(encodings))
{
    download(encodings[i], check_compression);
}

static bool check_short_response(void)
{
    end_turn();
    if (tap_count == CLIENTS && fd_count == CLIENTS)
        ask_for("/short", "gzip");
    ck_assert(tap_count <= CLIENTS || taps[CLIENTS].released);
    return is_any_under_way();
}

TEST(a_short_response_is_compressed_in_the_turn_in_which_it_begins)
{
    download("gzip", check_short_response);
    ck_assert_uint_eq(taps[CLIENTS].taken_bytes, SHORT_BYTES);
}

static bool check_copying(void)
{
    ck_assert_uint_le(end_turn(), 3 * TASK_BUDGET + CLIENTS * CONNECTION_WINDOW);
    return is_any_under_way();
}

TEST(beyond_the_budget_a_download_moves_one_window_in_a_turn)
{
    download("identity", check_copying);
}

static size_t unsent_bytes;

static void hog_turn(struct task *task)
{
    usleep(1000);
    task_spend(TASK_BUDGET);
    if (!taps[0].released)
        task_line_up(task);
}

static bool keep_up(void)
{
    static const char body[LONG_BYTES];
    ssize_t count = send(fds[0], body, unsent_bytes, MSG_NOSIGNAL);

    unsent_bytes -= (size_t)GREATER(count, 0);
    end_turn();
    return !taps[0].released;
}

/* No client could keep to these limits. This one is always ready when it is called, so it is never timed. */
TEST_EACH(time_in_line_does_not_count_against_a_client, uploads, 2)
{
    static const struct handler handler = {.open = open_text};
    static struct task hogs[4];

    fixture_settings.timeouts.body_ms = fixture_settings.timeouts.send_ms = 1;
    fixture_settings.timeouts.min_rate = 1 << 30;
    fixture_route("/", &handler, NULL, 0);
    ask(uploads ? SLICE("PUT /short HTTP/1.1\r\nHost: a\r\nContent-Length: 1048576\r\n\r\n")
                : SLICE("GET /long HTTP/1.1\r\nHost: a\r\n\r\n"));
    unsent_bytes = uploads ? LONG_BYTES : 0;
    for (size_t i = 0; i < COUNT_OF(hogs); i++) {
        hogs[i].run = hog_turn;
        task_line_up(&hogs[i]);
    }
    keep_up();
    fixture_run_while(keep_up);
    ck_assert_uint_eq(taps[0].taken_bytes, uploads ? SHORT_BYTES : LONG_BYTES);
}

static struct decision open_counted(const struct handler *handler, struct filter_context *context)
{
    (void)handler, (void)context;
    work_done++;
    return decide_answer(fixed_answer(fixed_head(204, 0), SLICE("")));
}

static bool check_requests(void)
{
    enum { MOST_REQUESTS = 300 };

    ck_assert_uint_le(end_turn(), MOST_REQUESTS);
    return work_done < (size_t)CLIENTS * PIPELINED;
}

TEST(pipelines_share_a_few_requests_in_each_turn)
{
    static const struct handler handler = {.open = open_counted};
    struct buffer requests = {0};

    fixture_route("/", &handler, NULL, 0);
    for (size_t i = 0; i < PIPELINED; i++)
        buffer_append(&requests, SLICE("GET / HTTP/1.1\r\nHost: a\r\n\r\n"));
    for (size_t i = 0; i < CLIENTS; i++)
        ask(buffer_slice(&requests));
    buffer_clear(&requests);
    fixture_run_while(check_requests);
}
