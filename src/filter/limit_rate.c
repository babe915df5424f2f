/*
 * A response earns credit with time, and its body spends that in portions of a twentieth of a second. It can
 * save up two portions: enough to make up for a late timer, and too little for a pause to end in a burst.
 */
#include "filter/limit_rate.h"

#include <inttypes.h>

#include "base/memory.h"
#include "config/size.h"
#include "loop/task.h"
#include "loop/timer.h"

enum { PORTIONS_PER_SECOND = 20, MOST_PORTIONS = 2 };

/* Credit is counted in thousandths of a byte, so each millisecond earns the rate itself. */
enum { CREDIT_PER_BYTE = 1000 };

/* No link is as fast, and the sums of credit cannot overflow. */
#define MOST_BYTES_PER_SECOND ((uint64_t)1 << 40)

struct limit_rate {
    struct filter filter;
    uint64_t bytes_per_second, free_bytes;
};

struct paced {
    struct stream_wrapper wrapper;
    struct timer timer;
    uint64_t bytes_per_second, free_bytes;
    uint64_t credit, credited_ms;
};

static const struct limit_rate *limit_of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct limit_rate, filter);
}

static struct paced *paced_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct paced, wrapper.stream);
}

static uint64_t portion_bytes(const struct paced *self)
{
    return GREATER(self->bytes_per_second / PORTIONS_PER_SECOND, 1);
}

static void earn(struct paced *self)
{
    uint64_t most = MOST_PORTIONS * portion_bytes(self) * CREDIT_PER_BYTE;
    uint64_t elapsed_ms = LESSER(clock_now_ms() - self->credited_ms, most / self->bytes_per_second + 1);

    self->credit = LESSER(self->credit + elapsed_ms * self->bytes_per_second, most);
    self->credited_ms = clock_now_ms();
}

/* How many of the bytes at hand may go now. If none, the timer is set for when some may. */
static uint64_t allowance(struct paced *self, size_t length)
{
    uint64_t needed = LESSER(portion_bytes(self), length) * CREDIT_PER_BYTE;

    if (self->free_bytes)
        return self->free_bytes;
    earn(self);
    if (self->credit >= needed)
        return self->credit / CREDIT_PER_BYTE;
    timer_start(&self->timer, (needed - self->credit) / self->bytes_per_second + 1);
    return 0;
}

/* The inner stream is asked even in a pause, since that is when buffer_response reads ahead. */
static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    enum stream_event event = wrapper_peek(stream, item);

    if (event != STREAM_DATA)
        return event;
    item->data = slice_take(item->data, allowance(paced_of(stream), item->data.length));
    item->paused = !item->data.length;
    return item->paused ? STREAM_WAIT : STREAM_DATA;
}

static void consume(struct stream *stream, size_t count)
{
    struct paced *self = paced_of(stream);

    if (self->free_bytes)
        self->free_bytes -= count;
    else
        self->credit -= count * CREDIT_PER_BYTE;
    wrapper_consume(stream, count);
}

static void release(struct stream *stream, enum http_error why)
{
    struct paced *self = paced_of(stream);

    stream_release(self->wrapper.inner, why);
    timer_stop(&self->timer);
    memory_give(self, sizeof *self);
}

static void on_pause_over(struct timer *timer)
{
    task_wake(CONTAINER_OF(timer, struct paced, timer)->wrapper.stream.owner);
}

static struct stream_wrapper *pace_body(const struct limit_rate *limit)
{
    static const struct stream_methods methods = {
        .peek = peek,
        .consume = consume,
        .send_head = wrapper_send_head,
        .send_data = wrapper_send_data,
        .send_end = wrapper_send_end,
        .release = release,
        .direct_io = wrapper_direct_upload,
    };
    struct paced *self = memory_take(sizeof *self);

    if (!self)
        return NULL;
    *self = (struct paced){.wrapper.stream.methods = &methods,
                           .timer.expire = on_pause_over,
                           .bytes_per_second = limit->bytes_per_second,
                           .free_bytes = limit->free_bytes,
                           .credited_ms = clock_now_ms()};
    /* So that a short response is not delayed. */
    self->credit = portion_bytes(self) * CREDIT_PER_BYTE;
    return &self->wrapper;
}

static struct decision on_response(const struct filter *filter, struct filter_context *context,
                                   struct head *response)
{
    const struct limit_rate *limit = limit_of(filter);
    bool is_free = response->body_length > 0 && (uint64_t)response->body_length <= limit->free_bytes;

    (void)context;
    if (response->tunnel || !head_has_body(response) || is_free)
        return decide_pass();
    return decide_wrap(pace_body(limit));
}

static void describe(const struct filter *filter, struct buffer *out)
{
    const struct limit_rate *limit = limit_of(filter);

    buffer_printf(out, "sends a response at up to %" PRIu64 " bytes a second", limit->bytes_per_second);
    if (limit->free_bytes)
        buffer_printf(out, ", after its first %" PRIu64, limit->free_bytes);
}

static void read_setting(struct limit_rate *limit, const struct filter_source *source,
                         const struct setting *setting)
{
    struct slice words = slice_from(setting->text), rate = slice_next_word(&words);
    struct slice after = slice_next_word(&words), option = slice_cut(&after, '=');

    if (words.length || (option.length && (!slice_equal_nocase(option, SLICE("after")) || !after.length))) {
        report_error(source->report, setting->origin,
                     "limit_rate \"%s\" is malformed; write SIZE [after=SIZE], as in 500k after=10m",
                     setting->text);
        return;
    }
    limit->bytes_per_second = size_read(source->arena, "limit_rate", rate, setting->origin, source->report);
    if (after.length)
        limit->free_bytes = size_read(source->arena, "after", after, setting->origin, source->report);
    if (!limit->bytes_per_second)
        report_error(source->report, setting->origin,
                     "limit_rate \"%s\" would send nothing; write at least 1, or off for no limit",
                     setting->text);
    limit->bytes_per_second = LESSER(limit->bytes_per_second, MOST_BYTES_PER_SECOND);
}

struct filter *limit_rate_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {.on_response = on_response, .describe = describe};

    if (!source->route->limit_rate)
        return NULL;

    struct limit_rate *limit = ARENA_NEW(source->arena, struct limit_rate);
    limit->filter.methods = &methods;
    read_setting(limit, source, source->route->limit_rate);
    return &limit->filter;
}
