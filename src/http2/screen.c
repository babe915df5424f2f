#include "http2/screen.h"

enum { PRIORITY_BYTES = 5 };

struct frame {
    uint32_t length, stream_id;
    uint8_t type, flags;
    const uint8_t *payload;
};

static uint32_t read_number(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static uint32_t read_id(const uint8_t *bytes)
{
    return read_number(bytes) & INT32_MAX;
}

/* A reset would not do, since the stream may be idle. */
static void screen_priority(struct http2_session *session, const struct frame *frame)
{
    if (!frame->stream_id || read_id(frame->payload) == frame->stream_id)
        http2_session_fail(session, NGHTTP2_PROTOCOL_ERROR);
}

/* A client's HEADERS would be a request under a spent id. Anything else spares the other streams. */
static void refuse_late_frame(struct http2_session *session, const struct frame *frame,
                              enum history_state state)
{
    if (frame->type == NGHTTP2_HEADERS && session->role->serves) {
        http2_session_fail(session, state == HISTORY_PASSED ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_STREAM_CLOSED);
        return;
    }
    http2_session_check(session, nghttp2_submit_rst_stream(session->engine, NGHTTP2_FLAG_NONE,
                                                           (int32_t)frame->stream_id, NGHTTP2_STREAM_CLOSED));
    /* One reset answers all that is on its way. */
    history_open(&session->history, frame->stream_id);
}

static void screen_message(struct http2_session *session, const struct frame *frame)
{
    enum history_state state = history_state(&session->history, frame->stream_id);

    /* Noted here, since it holds for a closed stream too. A PING that crossed this frame comes after it. */
    session->recent_pings = session->unanswered_pings;
    switch (state) {
    case HISTORY_IDLE:
        if (frame->type != NGHTTP2_HEADERS || !session->role->serves)
            return;
        history_open(&session->history, frame->stream_id);
        break;
    case HISTORY_SENDING: break;
    case HISTORY_FINISHED:
    case HISTORY_PASSED: refuse_late_frame(session, frame, state); break;
    }
    if (frame->flags & NGHTTP2_FLAG_END_STREAM)
        history_finish(&session->history, frame->stream_id);
}

static void screen_stream(struct http2_session *session, const struct frame *frame)
{
    if (frame->type == NGHTTP2_HEADERS || frame->type == NGHTTP2_DATA)
        screen_message(session, frame);
    else if (frame->type == NGHTTP2_RST_STREAM &&
             history_state(&session->history, frame->stream_id) == HISTORY_SENDING)
        history_finish(&session->history, frame->stream_id);
}

uint32_t http2_screen_frame(struct http2_session *session, struct slice input)
{
    const uint8_t *bytes = (const uint8_t *)input.data;

    if (input.length < HTTP2_FRAME_HEADER_BYTES)
        return 0;

    struct frame frame = {.length = read_number(bytes) >> 8,
                          .type = bytes[3],
                          .flags = bytes[4],
                          .stream_id = read_id(bytes + 5),
                          .payload = bytes + HTTP2_FRAME_HEADER_BYTES};
    uint32_t whole_bytes = HTTP2_FRAME_HEADER_BYTES + frame.length;

    session->unshown_blocks += frame.type == NGHTTP2_HEADERS;
    /* Within a header block, nghttp2 refuses all that is judged here. */
    if (session->block_stream_id)
        return whole_bytes;
    if (frame.type == NGHTTP2_PRIORITY && frame.length == PRIORITY_BYTES) {
        if (input.length < whole_bytes)
            return 0;
        screen_priority(session, &frame);
    } else if (frame.stream_id % 2) {
        screen_stream(session, &frame);
    }
    return whole_bytes;
}
