/*
 * Without streams, the state of a connection is the two sides' settings, windows and HPACK tables, and the
 * last stream id. nghttp2 has getters for most of that and setters for none. So we play the client to it,
 * with frames that RFC 9113 gives one meaning, and drop what it answers. Meanwhile the session is `offline`.
 *
 *     the client's table  is read with a request for each entry, and written with one block of literals.
 *     our own table       starts empty. Indexes count from the newest entry, so the client need not know.
 *
 * If the client had made its table smaller, ours now keeps entries for longer. No index changes by that.
 */
#include "http2/snapshot.h"

#include "base/memory.h"

enum {
    TABLE_BYTES = NGHTTP2_DEFAULT_HEADER_TABLE_SIZE,
    ENTRY_OVERHEAD_BYTES = 32,
    MOST_ENTRIES = TABLE_BYTES / ENTRY_OVERHEAD_BYTES,
    FIRST_DYNAMIC_INDEX = 62,
    INDEXED_FIELD = 0x80,
    LITERAL_TO_INDEX = 0x40,
    MOST_INTEGER_BYTES = 3,
    SETTING_BYTES = 6,
};

static const nghttp2_settings_id setting_ids[] = {
    NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, /* first, as only a client's first SETTINGS may change it */
    NGHTTP2_SETTINGS_ENABLE_PUSH,           NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
    NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,   NGHTTP2_SETTINGS_MAX_FRAME_SIZE,
    NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE,  NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL,
};

struct http2_snapshot {
    uint32_t settings[COUNT_OF(setting_ids)]; /* the client's */
    uint32_t table_limit_bytes;               /* and its limit on our table */
    int32_t last_id, send_window_bytes, receive_window_bytes;
    uint16_t table_bytes; /* as HPACK counts */
    uint16_t block_bytes;
    char block[]; /* the entries as literals, oldest first */
};

static void write_number(char *bytes, size_t count, uint32_t number)
{
    for (; count--; number >>= 8)
        bytes[count] = (char)number;
}

/* HPACK's integer with a prefix of seven bits. */
static struct slice write_integer(char bytes[MOST_INTEGER_BYTES], uint8_t first_bit, size_t number)
{
    char *end = bytes;

    *end++ = (char)(first_bit | LESSER(number, 127));
    if (number >= 127) {
        for (number -= 127; number >= 128; number >>= 7)
            *end++ = (char)(number | 128);
        *end++ = (char)number;
    }
    return slice_between(bytes, end);
}

static bool feed(nghttp2_session *engine, struct slice bytes)
{
    return !bytes.length || nghttp2_session_mem_recv(engine, (const uint8_t *)bytes.data, bytes.length) ==
                                (ssize_t)bytes.length;
}

static bool drop_output(nghttp2_session *engine)
{
    const uint8_t *bytes;
    ssize_t count;

    while ((count = nghttp2_session_mem_send(engine, &bytes)) > 0)
        continue;
    return count == 0;
}

static bool play(nghttp2_session *engine, uint8_t type, uint8_t flags, int32_t id, struct slice payload)
{
    char header[HTTP2_FRAME_HEADER_BYTES] = {[3] = (char)type, [4] = (char)flags};

    write_number(header, 3, (uint32_t)payload.length);
    write_number(header + 5, 4, (uint32_t)id);
    return feed(engine, (struct slice){header, sizeof header}) && feed(engine, payload) &&
           drop_output(engine);
}

static bool play_head(nghttp2_session *engine, int32_t id, struct slice block)
{
    return play(engine, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, id, block);
}

bool http2_snapshot_is_possible(const struct http2_session *session)
{
    /* nghttp2 shows only valid fields, and a block that it did not show may have put others in the table. */
    return session->got_settings && !session->screened_bytes && !session->unshown_blocks &&
           list_is_empty(&session->streams) && !session->over && !session->got_goaway &&
           !session->sent_goaway && !nghttp2_session_want_write(session->engine) &&
           nghttp2_session_get_last_proc_stream_id(session->engine) < INT32_MAX - 2 * MOST_ENTRIES;
}

/* The newest entry comes first, so this is filled from its end. A literal is shorter than its entry. */
struct table {
    size_t missing_bytes; /* as HPACK counts */
    char *start;
    char room[TABLE_BYTES];
};

static void prepend(struct table *table, struct slice bytes)
{
    ASSERT(bytes.length <= (size_t)(table->start - table->room));
    table->start = memcpy(table->start - bytes.length, bytes.data, bytes.length);
}

static void prepend_string(struct table *table, struct slice text)
{
    prepend(table, text);
    prepend(table, write_integer((char[MOST_INTEGER_BYTES]){0}, 0, text.length));
}

static void take_entry(void *context, struct slice name, struct slice value)
{
    struct table *table = context;

    prepend_string(table, value);
    prepend_string(table, name);
    prepend(table, (struct slice){&(char){LITERAL_TO_INDEX}, 1});
    table->missing_bytes -= name.length + value.length + ENTRY_OVERHEAD_BYTES;
}

/* Entries need not make a valid request together, but each is a valid start of one. */
static bool read_table(struct http2_session *session, struct table *table, int32_t id)
{
    session->offline = &(struct http2_offline){take_entry, table};
    for (size_t index = FIRST_DYNAMIC_INDEX; table->missing_bytes; index++) {
        size_t missing_bytes = table->missing_bytes;
        struct slice field = write_integer((char[MOST_INTEGER_BYTES]){0}, INDEXED_FIELD, index);
        if (!play_head(session->engine, id += 2, field) || table->missing_bytes == missing_bytes)
            break;
    }
    session->offline = NULL;
    return !table->missing_bytes;
}

struct http2_snapshot *http2_snapshot_take(struct http2_session *session)
{
    nghttp2_session *engine = session->engine;
    struct http2_snapshot state = {
        .table_limit_bytes = nghttp2_session_get_remote_settings(engine, NGHTTP2_SETTINGS_HEADER_TABLE_SIZE),
        .last_id = nghttp2_session_get_last_proc_stream_id(engine),
        .send_window_bytes = nghttp2_session_get_remote_window_size(engine),
        .receive_window_bytes = nghttp2_session_get_local_window_size(engine),
        .table_bytes = (uint16_t)nghttp2_session_get_hd_inflate_dynamic_table_size(engine)};
    struct table table;

    for (size_t i = 0; i < COUNT_OF(setting_ids); i++)
        state.settings[i] = nghttp2_session_get_remote_settings(engine, setting_ids[i]);
    table.missing_bytes = state.table_bytes;
    table.start = table.room + TABLE_BYTES;
    if (!read_table(session, &table, state.last_id))
        return NULL;
    state.block_bytes = (uint16_t)(table.room + TABLE_BYTES - table.start);

    struct http2_snapshot *snapshot = memory_take(sizeof state + state.block_bytes);
    if (snapshot) {
        *snapshot = state;
        memcpy(snapshot->block, table.start, state.block_bytes);
    }
    return snapshot;
}

static bool play_settings(nghttp2_session *engine, const nghttp2_settings_id *ids, const uint32_t *values,
                          size_t count)
{
    char payload[COUNT_OF(setting_ids) * SETTING_BYTES];

    for (size_t i = 0; i < count; i++) {
        write_number(payload + i * SETTING_BYTES, 2, ids[i]);
        write_number(payload + i * SETTING_BYTES + 2, 4, values[i]);
    }
    return play(engine, NGHTTP2_SETTINGS, NGHTTP2_FLAG_NONE, 0,
                (struct slice){payload, count * SETTING_BYTES});
}

static bool play_preface(const struct http2_snapshot *snapshot, const struct http2_session *session)
{
    nghttp2_session *engine = session->engine;

    return !nghttp2_session_set_local_window_size(engine, NGHTTP2_FLAG_NONE, 0,
                                                  snapshot->receive_window_bytes) &&
           feed(engine, SLICE(NGHTTP2_CLIENT_MAGIC)) &&
           play_settings(engine, setting_ids, snapshot->settings, 1) &&
           (!session->settings_answered || play(engine, NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, NO_SLICE));
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static ssize_t measure_filler(nghttp2_session *engine, int32_t id, uint8_t *unused, size_t room,
                              uint32_t *flags, nghttp2_data_source *source, void *context)
{
    const struct http2_snapshot *snapshot = source->ptr;
    size_t excess = (size_t)(nghttp2_session_get_remote_window_size(engine) - snapshot->send_window_bytes);

    (void)id, (void)unused, (void)context;
    *flags = excess <= room ? NGHTTP2_DATA_FLAG_EOF : 0;
    return (ssize_t)LESSER(excess, room);
}

/* An update widens it, but only a response narrows it. */
static bool restore_send_window(const struct http2_snapshot *snapshot, nghttp2_session *engine)
{
    int32_t growth = snapshot->send_window_bytes - NGHTTP2_INITIAL_CONNECTION_WINDOW_SIZE;
    nghttp2_nv status = {(uint8_t *)":status", (uint8_t *)"200", sizeof ":status" - 1, sizeof "200" - 1, 0};
    nghttp2_data_provider filler = {.source.ptr = (void *)snapshot, .read_callback = measure_filler};
    char increment[4];

    if (growth < 0)
        return !nghttp2_submit_response(engine, snapshot->last_id, &status, 1, &filler) &&
               drop_output(engine);
    write_number(increment, sizeof increment, (uint32_t)growth);
    return !growth || play(engine, NGHTTP2_WINDOW_UPDATE, NGHTTP2_FLAG_NONE, 0,
                           (struct slice){increment, sizeof increment});
}

/* A block that follows our reset of its stream is not judged, but still has to be decoded. */
static bool play_last_stream(const struct http2_snapshot *snapshot, nghttp2_session *engine)
{
    int32_t id = snapshot->last_id;

    /* GET https://a/ */
    return (!id || play_head(engine, id, SLICE("\x82\x87\x84\x01\x01\x61"))) &&
           restore_send_window(snapshot, engine) &&
           (!id || (!nghttp2_submit_rst_stream(engine, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR) &&
                    drop_output(engine) &&
                    play_head(engine, id, (struct slice){snapshot->block, snapshot->block_bytes})));
}

/* The client may be owed word of the lowest limit that it set (RFC 7541, section 4.2). None is below 0. */
static bool play_table_limit(const struct http2_snapshot *snapshot, nghttp2_session *engine)
{
    nghttp2_settings_id ids[] = {NGHTTP2_SETTINGS_HEADER_TABLE_SIZE, NGHTTP2_SETTINGS_HEADER_TABLE_SIZE};

    return play_settings(engine, ids, (uint32_t[]){0, snapshot->table_limit_bytes}, COUNT_OF(ids));
}

static bool matches(const struct http2_snapshot *snapshot, nghttp2_session *engine)
{
    return nghttp2_session_get_last_proc_stream_id(engine) == snapshot->last_id &&
           nghttp2_session_get_remote_window_size(engine) == snapshot->send_window_bytes &&
           nghttp2_session_get_hd_inflate_dynamic_table_size(engine) == snapshot->table_bytes;
}

bool http2_snapshot_restore(const struct http2_snapshot *snapshot, struct http2_session *session)
{
    nghttp2_session *engine = session->engine;

    session->offline = &(struct http2_offline){0};
    /* The settings come last, or they could hold the filler up, and its head would announce the table. */
    bool played = play_preface(snapshot, session) && play_last_stream(snapshot, engine) &&
                  play_settings(engine, setting_ids, snapshot->settings, COUNT_OF(setting_ids)) &&
                  (!session->narrowed_table || play_table_limit(snapshot, engine));
    session->offline = NULL;
    return played && matches(snapshot, engine);
}

void http2_snapshot_free(struct http2_snapshot *snapshot)
{
    if (snapshot)
        memory_give(snapshot, sizeof *snapshot + snapshot->block_bytes);
}
