/* gzip, brotli and zstd behind one interface, set up to be cheap in time and memory rather than thorough. */
#pragma once

#include "base/buffer.h"
#include "http/encoding.h"
#include "http/stored.h"

struct task;

enum encoder_step {
    ENCODER_FEED,   /* output may be held back */
    ENCODER_FLUSH,  /* all input so far can be decoded from the output */
    ENCODER_FINISH, /* and the stream is marked whole */
};

enum encoder_effort {
    ENCODER_FULL,
    ENCODER_LEAN, /* with a small window, in a sixth of the memory or less */
};

/* What the library allocates is charged to the budget. */
struct encoder {
    const struct encoder_library *library; /* NULL unless it is open and has not been shed */
    void *state;
    size_t least_bytes, charged_bytes;
    struct stored stored;
    struct buffer last_output; /* of a library that was shed, until the next run */
};

/* What such an encoder is charged from the start, since some libraries allocate only once they are fed. */
size_t encoder_usual_bytes(enum encoding encoding, enum encoder_effort effort);

/* Not for identity. False if memory ran out. */
bool encoder_open(struct encoder *encoder, enum encoding encoding, enum encoder_effort effort);

/* Pays from the turn's budget for feeding the start of the input, and returns that. If it returns nothing,
 * the task has been lined up. `fed_bytes` came before without a break: what stays short passes the line. */
struct slice encoder_afford(struct task *task, struct slice input, uint64_t fed_bytes);

/* Takes all the input, and appends to `out`. False if memory ran out. */
bool encoder_run(struct encoder *encoder, enum encoder_step step, struct slice input, struct buffer *out);

/* Frees the library's memory. The same stream goes on, with the rest of the input stored in it as it is. */
void encoder_shed(struct encoder *encoder);

/* Does nothing unless it is open. */
void encoder_close(struct encoder *encoder);
