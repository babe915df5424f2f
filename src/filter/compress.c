/*
 * A compressing stream shows the HEAD as it is, is ENCODING until the inner stream's end, and is then PASSING
 * on what is left of its output and that end. It has FAILED if the encoder ran out of memory.
 */
#include "filter/compress.h"

#include "base/memory.h"
#include "dispatch/stream_wrapper.h"
#include "filter/compress_tags.h"
#include "filter/compressor.h"
#include "http/trailers.h"

enum { SMALLEST_BYTES = 1024, FRUGAL_PIECE_BYTES = 8 * 1024 };

struct compress {
    struct filter filter;
    encoding_set offered;
    const struct setting *types; /* NULL for the usual ones */
};

enum phase { PHASE_HEAD, PHASE_ENCODING, PHASE_PASSING, PHASE_FAILED };

struct compression {
    struct stream_wrapper wrapper;
    struct compressor compressor;
    struct buffer output;
    uint64_t fed_bytes; /* since the inner stream last had nothing */
    enum phase phase;
    bool unflushed;
};

static bool is_compressible_type(struct slice type)
{
    static const char *const endings[] = {
        "+json",
        "+xml",
        "/json",
        "/xml",
        "/javascript",
        "/x-javascript",
        "/x-ndjson",
        "/jsonl",
        "/yaml",
        "/x-yaml",
        "/toml",
        "/wasm",
        "font/ttf",
        "font/otf",
        "image/bmp",
        "/x-icon",
        "/vnd.microsoft.icon",
    };

    if (slice_starts_with_nocase(type, SLICE("text/")))
        return true;
    if (slice_starts_with_nocase(type, SLICE("application/grpc")))
        return false;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (slice_ends_with_nocase(type, slice_from(endings[i])))
            return true;
    return false;
}

static bool is_listed_type(const struct setting *types, struct slice type)
{
    SETTING_EACH(setting, types) {
        struct slice listed = slice_from(setting->text);
        if (slice_ends_with_nocase(listed, SLICE("/*"))
                ? slice_starts_with_nocase(type, slice_take(listed, listed.length - 1))
                : slice_equal_nocase(type, listed))
            return true;
    }
    return false;
}

static bool is_small(const struct head *response)
{
    uint64_t length;

    if (response->body_length >= 0)
        return response->body_length < SMALLEST_BYTES;
    /* Many servers give a 304 the length of its own empty body. */
    return slice_to_number(head_get(response, FIELD_CONTENT_LENGTH), &length) && length < SMALLEST_BYTES &&
           (length || response->status != 304);
}

static bool forbids_transforming(const struct head *head)
{
    HEAD_EACH(field, head)
        if (field->id == FIELD_CACHE_CONTROL && token_list_has(field_value(field), SLICE("no-transform")))
            return true;
    return false;
}

/* Whether some client would get this resource compressed. A 304 need not say what it stands for. */
static bool is_eligible(const struct compress *compress, const struct head *response)
{
    if (response->status < 200 || response->status == 204 || response->status == 205 ||
        head_has(response, FIELD_CONTENT_ENCODING) || forbids_transforming(response))
        return false;
    if (response->status != 206 && is_small(response))
        return false;
    if (!head_has(response, FIELD_CONTENT_TYPE))
        return response->status == 304;
    return compress->types ? is_listed_type(compress->types, head_media_type(response))
                           : is_compressible_type(head_media_type(response));
}

static void forget_original_bytes(struct head *response)
{
    static const char *const digests[] = {"Content-MD5", "Content-Digest", "Repr-Digest", "Digest"};

    head_drop_all(response, FIELD_BIT(FIELD_CONTENT_LENGTH));
    head_drop_alike(response, SLICE("Accept-Ranges"));
    for (size_t i = 0; i < COUNT_OF(digests); i++)
        trailers_bar(response, slice_from(digests[i]));
}

static struct compression *compression_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct compression, wrapper.stream);
}

static void encode(struct compression *self, enum encoder_step step, struct slice input)
{
    self->unflushed = step == ENCODER_FEED;
    if (!encoder_run(&self->compressor.encoder, step, input, &self->output)) {
        self->phase = PHASE_FAILED;
    } else if (step == ENCODER_FINISH) {
        compressor_close(&self->compressor);
        self->phase = PHASE_PASSING;
    }
}

/* False if it has to wait in line. */
static bool feed(struct compression *self, struct slice input)
{
    if (self->compressor.frugal)
        input = slice_take(input, FRUGAL_PIECE_BYTES);
    input = encoder_afford(self->wrapper.stream.owner, input, self->fed_bytes);
    if (!input.length)
        return false;
    encode(self, ENCODER_FEED, input);
    self->fed_bytes += input.length;
    stream_consume(self->wrapper.inner, input.length);
    return true;
}

/* False if there is nothing to do for now, or for good if `item` has an error. */
static bool produce(struct compression *self, struct stream_item *item)
{
    struct stream_item source = {0};
    enum stream_event event = wrapper_peek(&self->wrapper.stream, &source);

    item->progress |= source.progress || event == STREAM_DATA;
    if (event == STREAM_DATA)
        return feed(self, source.data);
    if (event == STREAM_END) {
        encode(self, ENCODER_FINISH, SLICE(""));
    } else if (self->unflushed) {
        encode(self, ENCODER_FLUSH, SLICE(""));
    } else {
        self->fed_bytes = 0;
        buffer_clear(&self->output);
        item->error = source.error;
        return false;
    }
    return true;
}

static enum stream_event peek(struct stream *stream, struct stream_item *item)
{
    struct compression *self = compression_of(stream);

    while (self->phase == PHASE_ENCODING && !buffer_length(&self->output))
        if (!produce(self, item))
            return item->error ? STREAM_FAILED : STREAM_WAIT;
    if (self->phase == PHASE_FAILED)
        return stream_failure(item, HTTP_ERROR_OVERLOADED);
    if (buffer_length(&self->output)) {
        item->data = buffer_slice(&self->output);
        return STREAM_DATA;
    }
    return wrapper_peek(stream, item);
}

static void consume(struct stream *stream, size_t count)
{
    struct compression *self = compression_of(stream);

    if (buffer_length(&self->output)) {
        buffer_consume(&self->output, count);
        return;
    }
    if (self->phase == PHASE_HEAD)
        self->phase = PHASE_ENCODING;
    wrapper_consume(stream, count);
}

static void release(struct stream *stream, enum http_error why)
{
    struct compression *self = compression_of(stream);

    stream_release(self->wrapper.inner, why);
    compressor_close(&self->compressor);
    buffer_clear(&self->output);
    memory_give(self, sizeof *self);
}

static encoding_set offered_by(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct compress, filter)->offered;
}

/* NULL if memory is short. */
static struct compression *open_compression(enum encoding encoding)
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
    struct compression *self = memory_take(sizeof *self);

    if (!self)
        return NULL;
    *self = (struct compression){.wrapper.stream.methods = &methods};
    if (compressor_open(&self->compressor, encoding))
        return self;
    memory_give(self, sizeof *self);
    return NULL;
}

/* For a response that is eligible. Those who ask with HEAD want the length, which only the original has. */
static enum encoding choose_encoding(const struct filter *filter, const struct head *request,
                                     const struct head *response)
{
    enum encoding encoding = encoding_choose(request, offered_by(filter));

    if (encoding == ENCODING_IDENTITY || request->method_id == METHOD_HEAD || forbids_transforming(request) ||
        response->status == 206 || head_has(response, FIELD_CONTENT_RANGE))
        return ENCODING_IDENTITY;
    return encoding;
}

/* Without the memory to compress it, a response goes as it is. */
static struct decision encode_response(struct stream *answer, struct head *response, enum encoding encoding)
{
    int64_t length = BODY_UNKNOWN;
    bool encoded = stream_encode(answer, encoding, &length);
    struct compression *self = encoded ? NULL : open_compression(encoding);

    if (!encoded && !self)
        return decide_pass();
    forget_original_bytes(response);
    compress_tags_mark(response, encoding);
    head_add_known(response, FIELD_CONTENT_ENCODING, encoding_name(encoding));
    if (response->body_length != BODY_NONE)
        response->body_length = length;
    return encoded ? decide_pass() : decide_wrap(&self->wrapper);
}

/* A 304 describes the client's copy. If its tag does not say which that is, it is what a 200 would bring. */
static void confirm_copy(const struct request *request, struct head *response, enum encoding encoding)
{
    enum held_copy held = compress_tags_confirm(request->received, response);

    if (held == HELD_ORIGINAL || (held == HELD_UNKNOWN && encoding == ENCODING_IDENTITY))
        return;
    forget_original_bytes(response);
    compress_tags_mark(response, encoding);
    encoding_add_vary(response);
}

static struct decision on_request(const struct filter *filter, struct filter_context *context)
{
    (void)filter;
    compress_tags_unmark(context->request->head);
    return decide_pass();
}

/* It comes after the header rules, so it heeds what they set, and none of them can replace its Vary. */
static struct decision on_response(const struct filter *filter, struct filter_context *context,
                                   struct head *response)
{
    const struct request *request = context->request;
    bool eligible = is_eligible(CONTAINER_OF(filter, struct compress, filter), response);
    enum encoding encoding = eligible ? choose_encoding(filter, request->head, response) : ENCODING_IDENTITY;
    struct decision decision = decide_pass();

    if (response->status == 304)
        confirm_copy(request, response, encoding);
    else if (encoding != ENCODING_IDENTITY)
        decision = encode_response(context->answer, response, encoding);
    if (eligible || head_has(response, FIELD_CONTENT_ENCODING))
        encoding_add_vary(response);
    return decision;
}

static void describe(const struct filter *filter, struct buffer *out)
{
    buffer_append(out, SLICE("compresses text with:"));
    for (int encoding = ENCODINGS - 1; encoding > ENCODING_IDENTITY; encoding--)
        if (offered_by(filter) & ENCODING_BIT(encoding))
            buffer_printf(out, " %.*s", SLICE_ARGUMENTS(encoding_name(encoding)));
}

static encoding_set read_setting(const struct setting *setting, struct report *report)
{
    struct slice word = slice_from(setting->text);
    enum encoding encoding;

    if (token_list_has(SLICE("on, yes, true, 1"), word))
        return ENCODINGS_ALL;
    if (encoding_from_name(word, &encoding) && encoding != ENCODING_IDENTITY)
        return ENCODING_BIT(encoding);
    if (!token_list_has(SLICE("no, false, 0"), word))
        report_error(report, setting->origin,
                     "compress: \"%s\" is not a known encoding; write on, off, or some of zstd, br and gzip",
                     setting->text);
    return 0;
}

static void check_type(const struct setting *setting, struct report *report)
{
    struct slice subtype = slice_from(setting->text), type = slice_cut(&subtype, '/');

    if (!is_token(type) || !is_token(subtype) || slice_find(type, '*') ||
        (slice_find(subtype, '*') && subtype.length > 1))
        report_error(report, setting->origin,
                     "\"%s\" is not a media type; write one such as text/html, or text/*", setting->text);
    else if (slice_starts_with_nocase(slice_from(setting->text), SLICE("application/grpc")) ||
             slice_equal_nocase(slice_from(setting->text), SLICE("application/*")))
        report_error(report, setting->origin,
                     "\"%s\" would compress gRPC, which its clients cannot read; name other types",
                     setting->text);
}

struct filter *compress_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {
        .on_request = on_request, .on_response = on_response, .describe = describe};
    encoding_set offered = 0;

    SETTING_EACH(setting, source->route->compress)
        offered |= read_setting(setting, source->report);
    SETTING_EACH(type, source->route->compress_types)
        check_type(type, source->report);
    if (!offered)
        return NULL;

    struct compress *compress = ARENA_NEW(source->arena, struct compress);
    *compress = (struct compress){
        .filter.methods = &methods, .offered = offered, .types = source->route->compress_types};
    return &compress->filter;
}
