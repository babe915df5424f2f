#include "http2/frames.h"

#include "http2/receive.h"
#include "http2/send.h"

enum {
    /* A few bytes can unfold into very many, so a head that is too large is decoded only this much more. */
    TOLERATED_EXCESS_BYTES = 512 * 1024,
};

static struct http2_stream *stream_at(const struct http2_session *session, int32_t id)
{
    return id ? nghttp2_session_get_stream_user_data(session->engine, id) : NULL;
}

static struct slice slice_of(const uint8_t *bytes, size_t length)
{
    return length ? (struct slice){(const char *)bytes, length} : SLICE("");
}

static bool ends_stream(const nghttp2_frame_hd *header)
{
    return (header->type == NGHTTP2_DATA || header->type == NGHTTP2_HEADERS) &&
           header->flags & NGHTTP2_FLAG_END_STREAM;
}

static void forget_block(struct http2_session *session)
{
    session->block_stream_id = 0;
    field_section_clear(&session->block);
}

static int32_t cost_of(const nghttp2_frame_hd *header)
{
    if (header->type == NGHTTP2_HEADERS || header->type == NGHTTP2_CONTINUATION ||
        header->type == NGHTTP2_DATA)
        return 0;
    return header->type == NGHTTP2_RST_STREAM ? COST_OF_RESET : COST_OF_FRAME;
}

/* For a head that opens no stream. Its sender has yet to learn that, so the body may still follow. */
static void credit_body(struct http2_session *session, const nghttp2_frame_hd *header)
{
    if (!ends_stream(header))
        allowance_credit_window(&session->allowance, NGHTTP2_INITIAL_WINDOW_SIZE);
}

static int32_t initial_window_bytes(const struct http2_session *session)
{
    return (int32_t)nghttp2_session_get_remote_settings(session->engine,
                                                        NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE);
}

static int32_t measure_most_credit(struct http2_session *session)
{
    int32_t initial = initial_window_bytes(session), widest = initial;

    LIST_EACH(link, &session->streams) {
        int32_t id = CONTAINER_OF(link, struct http2_stream, link)->id;
        int32_t window = nghttp2_session_get_stream_remote_window_size(session->engine, id);
        widest = GREATER(widest, window);
    }
    return widest - initial;
}

/* SETTINGS that make a window overflow are a connection error. nghttp2 would only reset the stream. */
static void check_windows(struct http2_session *session)
{
    if (session->most_credit > NGHTTP2_MAX_WINDOW_SIZE - initial_window_bytes(session))
        http2_session_fail(session, NGHTTP2_FLOW_CONTROL_ERROR);
}

static void charge_reset(struct http2_session *session, const struct http2_stream *stream)
{
    if (stream && session->role->serves)
        allowance_waste_request(&session->allowance);
}

static int on_frame_begin(nghttp2_session *engine, const nghttp2_frame_hd *header, void *context)
{
    struct http2_session *session = context;
    int32_t cost = cost_of(header);

    (void)engine;
    if (UNLIKELY(session->offline))
        return 0;
    allowance_explain(&session->allowance, HTTP2_FRAME_HEADER_BYTES + header->length);
    /* nghttp2 skips such a request without a reset, so it is paid for here. */
    if (session->sent_goaway && header->type == NGHTTP2_HEADERS && !stream_at(session, header->stream_id)) {
        credit_body(session, header);
        cost = COST_OF_RESET;
    }
    if (cost)
        allowance_spend(&session->allowance, cost);
    if (header->type == NGHTTP2_RST_STREAM)
        charge_reset(session, stream_at(session, header->stream_id));
    else if (header->type == NGHTTP2_SETTINGS)
        session->most_credit = measure_most_credit(session);
    session->continuations = header->type == NGHTTP2_CONTINUATION ? session->continuations + 1 : 0;
    if (allowance_is_overdrawn(&session->allowance) ||
        session->continuations > http2_most_continuations(session))
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    return 0;
}

static int on_block_begin(nghttp2_session *engine, const nghttp2_frame *frame, void *context)
{
    struct http2_session *session = context;
    int32_t id = frame->hd.stream_id;

    if (UNLIKELY(session->offline))
        return 0;
    forget_block(session);
    if (frame->hd.type != NGHTTP2_HEADERS)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        struct http2_stream *stream = session->role->accept(session);
        if (!stream) {
            credit_body(session, &frame->hd);
            http2_session_check(
                session, nghttp2_submit_rst_stream(engine, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM));
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        }
        stream->id = id;
        nghttp2_session_set_stream_user_data(engine, id, stream);
    } else if (frame->headers.cat == NGHTTP2_HCAT_RESPONSE && stream_at(session, id)) {
        /* Even if the head proves malformed, the server can no longer deny the request. */
        stream_at(session, id)->got_response = true;
    }
    session->block_stream_id = id;
    return 0;
}

static int show_offline(const struct http2_offline *offline, struct slice name, struct slice value)
{
    if (!offline->take_field)
        return 0;
    offline->take_field(offline->context, name, value);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_field(nghttp2_session *engine, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                    void *context)
{
    struct http2_session *session = context;

    (void)engine, (void)frame, (void)flags;
    if (UNLIKELY(session->offline))
        return show_offline(session->offline, slice_of(name, name_length), slice_of(value, value_length));
    field_section_add(&session->block, slice_of(name, name_length), slice_of(value, value_length),
                      session->head_limit);
    return session->block.size > session->head_limit + TOLERATED_EXCESS_BYTES ? NGHTTP2_ERR_CALLBACK_FAILURE
                                                                              : 0;
}

/* Some versions would drop the field and carry on. */
static int on_invalid_field(nghttp2_session *engine, const nghttp2_frame *frame, const uint8_t *name,
                            size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                            void *context)
{
    (void)engine, (void)frame, (void)name, (void)name_length, (void)value, (void)value_length, (void)flags,
        (void)context;
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_invalid_frame(nghttp2_session *engine, const nghttp2_frame *frame, int error, void *context)
{
    (void)engine;
    if (error == NGHTTP2_ERR_REFUSED_STREAM)
        credit_body(context, &frame->hd);
    forget_block(context);
    return 0;
}

static int on_data(nghttp2_session *engine, uint8_t flags, int32_t id, const uint8_t *data, size_t length,
                   void *context)
{
    struct http2_session *session = context;
    struct http2_stream *stream = stream_at(session, id);

    (void)flags;
    http2_session_check(session, nghttp2_session_consume_connection(engine, length));
    if (stream)
        http2_receive_data(stream, slice_of(data, length));
    return 0;
}

static void finish_message_frame(struct http2_session *session, const nghttp2_frame *frame)
{
    struct http2_stream *stream = stream_at(session, frame->hd.stream_id);
    bool ends = ends_stream(&frame->hd);

    if (frame->hd.type == NGHTTP2_DATA) {
        if (stream && frame->hd.length <= frame->data.padlen && !ends)
            allowance_spend(&session->allowance, COST_OF_FRAME);
        else if (stream && !ends)
            allowance_earn(&session->allowance, 0);
        else if (stream)
            http2_receive_end(stream);
        return;
    }
    session->unshown_blocks--;
    if (session->block.too_large)
        allowance_spend(&session->allowance, COST_OF_LARGE_HEAD);
    if (stream && session->block_stream_id == stream->id)
        http2_receive_block(stream, &session->block, ends);
    forget_block(session);
}

static void note_settings(struct http2_session *session, const nghttp2_settings *settings)
{
    check_windows(session);
    for (size_t i = 0; i < settings->niv; i++)
        session->narrowed_table |= settings->iv[i].settings_id == NGHTTP2_SETTINGS_HEADER_TABLE_SIZE &&
                                   settings->iv[i].value < NGHTTP2_DEFAULT_HEADER_TABLE_SIZE;
}

static void note_ping_answer(struct http2_session *session)
{
    session->ping_answered = true;
    if (session->unanswered_pings)
        session->unanswered_pings--;
}

static int on_frame_received(nghttp2_session *engine, const nghttp2_frame *frame, void *context)
{
    struct http2_session *session = context;
    uint8_t type = frame->hd.type;

    (void)engine;
    if (UNLIKELY(session->offline))
        return 0;
    if (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA)
        finish_message_frame(session, frame);
    else if (type == NGHTTP2_SETTINGS)
        note_settings(session, &frame->settings);
    else if (type == NGHTTP2_PING && frame->hd.flags & NGHTTP2_FLAG_ACK)
        note_ping_answer(session);
    session->got_settings |= type == NGHTTP2_SETTINGS;
    session->settings_answered |= type == NGHTTP2_SETTINGS && frame->hd.flags & NGHTTP2_FLAG_ACK;
    session->got_goaway |= type == NGHTTP2_GOAWAY;
    return 0;
}

static bool blames_peer(uint32_t code)
{
    return code != NGHTTP2_NO_ERROR && code != NGHTTP2_CANCEL && code != NGHTTP2_INTERNAL_ERROR;
}

static void note_first_head(struct http2_session *session, const struct http2_stream *stream)
{
    if (session->role->serves)
        allowance_answer_request(&session->allowance);
    else
        history_open(&session->history, (uint32_t)stream->id);
}

static int on_frame_sent(nghttp2_session *engine, const nghttp2_frame *frame, void *context)
{
    struct http2_session *session = context;
    struct http2_stream *stream = stream_at(session, frame->hd.stream_id);
    uint8_t type = frame->hd.type;

    (void)engine;
    if (UNLIKELY(session->offline))
        return 0;
    if (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA) {
        allowance_earn(&session->allowance, frame->hd.length);
        if (stream && !stream->sent_head)
            note_first_head(session, stream);
        if (stream)
            http2_stream_note_sent(stream, type == NGHTTP2_HEADERS, ends_stream(&frame->hd));
    } else if (type == NGHTTP2_RST_STREAM && blames_peer(frame->rst_stream.error_code)) {
        allowance_spend(&session->allowance, COST_OF_RESET);
        charge_reset(session, stream);
        if (stream)
            stream->peer_erred = true;
    } else if (type == NGHTTP2_GOAWAY) {
        session->sent_goaway |= frame->goaway.last_stream_id != INT32_MAX;
        session->peer_erred |= blames_peer(frame->goaway.error_code);
    }
    return 0;
}

/* nghttp2 closes the stream of a request that it could not send, but would leave any other hanging. */
static int on_frame_unsent(nghttp2_session *engine, const nghttp2_frame *frame, int error, void *context)
{
    struct http2_stream *stream = stream_at(context, frame->hd.stream_id);

    (void)engine;
    if (stream && frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST &&
        error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
        http2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

static int put_data_frame(nghttp2_session *engine, nghttp2_frame *frame, const uint8_t *header, size_t length,
                          nghttp2_data_source *source, void *context)
{
    (void)engine, (void)frame;
    http2_session_put(context, slice_of(header, HTTP2_FRAME_HEADER_BYTES));
    http2_send_payload(source->ptr, length);
    return http2_session_has_room(context) ? 0 : NGHTTP2_ERR_PAUSE;
}

static int on_stream_close(nghttp2_session *engine, int32_t id, uint32_t code, void *context)
{
    struct http2_session *session = context;
    struct http2_stream *stream = stream_at(session, id);

    (void)engine;
    if (session->block_stream_id == id)
        forget_block(session);
    if (stream)
        http2_stream_note_close(stream, code);
    return 0;
}

void http2_frames_listen(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_frame_begin);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_block_begin);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_field);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_unsent);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, put_data_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
}
