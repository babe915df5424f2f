/* HTTP/2 frames, as the peers write and read them. */
#pragma once

#include "base/buffer.h"

struct frame {
    uint8_t type, flags;
    uint32_t stream;
    struct slice payload;
};

void frame_write(struct buffer *out, struct frame frame);

/*
 * Writes the frame that the text spells: type, flags and stream as two hexadecimal digits each, then the
 * payload. That is text for DATA, lines of "name value" for HEADERS and CONTINUATION, and else hexadecimal.
 */
void frame_spell(struct buffer *out, struct slice text);

/* Takes a whole frame off `input`, if there is one. */
bool frame_read(struct slice *input, struct frame *frame);
