/* gzip, brotli and zstd behind one interface, set up to be cheap in time and memory rather than thorough. */
#pragma once

#include "base/buffer.h"
#include "http/encoding.h"

enum encoder_step {
    ENCODER_FEED,   /* output may be held back */
    ENCODER_FLUSH,  /* all input so far can be decoded from the output */
    ENCODER_FINISH, /* and the stream is marked whole */
};

struct encoder {
    const struct encoder_library *library; /* NULL unless open */
    void *state;
};

/* Not for identity. False if memory ran out. */
bool encoder_open(struct encoder *encoder, enum encoding encoding);

/* Takes all the input, and appends to `out`. False if memory ran out. */
bool encoder_run(struct encoder *encoder, enum encoder_step step, struct slice input, struct buffer *out);

/* Does nothing unless it is open. */
void encoder_close(struct encoder *encoder);
