#include "cache/compressed.h"

#include "base/budget.h"
#include "base/memory.h"
#include "cache/background.h"
#include "cache/body_reader.h"
#include "cache/body_writer.h"
#include "http/encoder.h"

struct compression {
    struct task task;
    struct background background;
    struct body *original; /* held */
    struct body_reader reader;
    struct body_writer writer;
    struct encoder encoder;
    bool unflushed;
};

static void finish(struct compression *self, enum http_error error)
{
    body_writer_close(&self->writer, error);
    body_reader_close(&self->reader);
    body_release(self->original);
    encoder_close(&self->encoder);
    task_cancel(&self->task);
    background_end(&self->background);
    memory_give(self, sizeof *self);
}

static enum http_error encode(struct compression *self, enum encoder_step step, struct slice input)
{
    struct buffer output = {0};
    bool done = encoder_run(&self->encoder, step, input, &output) &&
                body_writer_append(&self->writer, buffer_slice(&output));

    self->unflushed = step == ENCODER_FEED;
    buffer_clear(&output);
    return done ? HTTP_OK : HTTP_ERROR_OVERLOADED;
}

/* Returns whether there may be more to do at once. */
static bool step(struct compression *self)
{
    enum writer_room room = body_writer_room(&self->writer);
    struct stream_item item = {.error = room == WRITER_UNWANTED ? HTTP_ERROR_OVERLOADED : HTTP_OK};
    enum stream_event event = room == WRITER_ROOM ? body_reader_peek(&self->reader, &item) : STREAM_WAIT;

    if (event == STREAM_DATA) {
        struct slice input = encoder_afford(&self->task, item.data, self->reader.offset);
        if (!input.length)
            return false;
        item.error = encode(self, ENCODER_FEED, input);
        body_reader_consume(&self->reader, input.length);
    } else if (event == STREAM_END) {
        item.error = encode(self, ENCODER_FINISH, SLICE(""));
    } else if (event == STREAM_WAIT && self->unflushed && room == WRITER_ROOM) {
        item.error = encode(self, ENCODER_FLUSH, SLICE(""));
    }
    if (item.error || event == STREAM_END)
        finish(self, item.error);
    return event == STREAM_DATA && !item.error;
}

static void run(struct task *task)
{
    while (step(CONTAINER_OF(task, struct compression, task)))
        continue;
}

static void abort_compression(struct background *background)
{
    finish(CONTAINER_OF(background, struct compression, background), HTTP_ERROR_TERMINATED);
}

static struct compression *begin(struct body *original, enum encoding encoding)
{
    bool affordable =
        background_has_room() && budget_has_room(encoder_usual_bytes(encoding, ENCODER_FULL), BUDGET_BUSY);
    struct compression *self = affordable ? memory_take(sizeof *self) : NULL;

    if (!self)
        return NULL;
    *self = (struct compression){.task.run = run, .original = body_hold(original)};
    background_begin(&self->background, abort_compression);
    if (!body_reader_open(&self->reader, original, (struct byte_range){0, UNLIMITED}, &self->task) ||
        !body_writer_open(&self->writer, BODY_UNKNOWN, &self->task) ||
        !encoder_open(&self->encoder, encoding, ENCODER_FULL)) {
        finish(self, HTTP_ERROR_OVERLOADED);
        return NULL;
    }
    self->writer.body->encoding = (uint8_t)encoding;
    task_wake(&self->task);
    return self;
}

/* Copies are only added, at the end of the chain. Of two workers that make one at once, one gives way. */
struct body *compressed_copy(struct body *original, enum encoding encoding)
{
    struct compression *own = NULL;
    struct body *last = original, *next;

    do {
        next = last->encoded;
        if (!next && !own && (body_facts(original).shedding || !(own = begin(original, encoding))))
            return NULL;
        if (!next && atomic_compare_exchange_strong(&last->encoded, &next, own->writer.body))
            return body_hold(own->writer.body);
    } while ((last = next)->encoding != encoding);
    if (own)
        finish(own, HTTP_ERROR_TERMINATED);
    return last;
}
