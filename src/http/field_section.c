#include "http/field_section.h"

#include "base/budget.h"
#include "http/target.h"
#include "http/websocket.h"

enum {
    /* What forwarding adds to a head without a second block. */
    SPARE_FIELDS = 5,
    SPARE_BYTES = 16,
    /* Enough for most sections, which would otherwise be moved three times as they grow. */
    FIRST_BYTES = 1024,
};

/* Precedes each name and value in the buffer. */
struct lengths {
    uint32_t name, value;
};

static bool is_pseudo(struct slice name)
{
    return name.length && name.data[0] == ':';
}

void field_section_add(struct field_section *section, struct slice name, struct slice value, size_t limit)
{
    struct lengths lengths = {(uint32_t)name.length, (uint32_t)value.length};
    bool cookie = slice_equal(name, SLICE("cookie"));

    section->size += name.length + value.length + FIELD_PUNCTUATION;
    section->count += !is_pseudo(name) && !(cookie && section->cookie_bytes);
    section->too_large |= section->size > limit || section->count > HEAD_MOST_FIELDS;
    if (section->too_large)
        return;
    if (cookie)
        section->cookie_bytes += lengths.value + sizeof "; " - 1;

    size_t length = sizeof lengths + name.length + value.length;
    char *end =
        buffer_reserve(&section->fields, section->fields.data ? length : GREATER(length, FIRST_BYTES));
    if (!end)
        return;
    memcpy(end, &lengths, sizeof lengths);
    memcpy(end + sizeof lengths, name.data, name.length);
    memcpy(end + sizeof lengths + name.length, value.data, value.length);
    buffer_commit(&section->fields, length);
}

void field_section_clear(struct field_section *section)
{
    buffer_clear(&section->fields);
    *section = (struct field_section){0};
}

static bool next_field(struct slice *rest, struct slice *name, struct slice *value)
{
    struct lengths lengths;

    if (!rest->length)
        return false;
    memcpy(&lengths, rest->data, sizeof lengths);
    *name = (struct slice){rest->data + sizeof lengths, lengths.name};
    *value = slice_trim((struct slice){slice_end(*name), lengths.value});
    *rest = slice_skip(*rest, sizeof lengths + lengths.name + lengths.value);
    return true;
}

struct reading {
    const struct field_section *section;
    struct head *head;
    enum field_section_kind kind;
    struct slice scheme, protocol;
    char *cookies;
    size_t cookie_index;
};

/* The codec's library has seen to it that each comes once, first, and in the right kind of section. */
static void read_pseudo_field(struct reading *reading, struct slice name, struct slice value)
{
    struct head *head = reading->head;
    uint64_t status;

    if (slice_equal(name, SLICE(":method"))) {
        head_set_method(head, head_copy(head, value));
    } else if (slice_equal(name, SLICE(":path"))) {
        head->target = head_copy(head, value);
    } else if (slice_equal(name, SLICE(":scheme"))) {
        reading->scheme = value;
    } else if (slice_equal(name, SLICE(":authority"))) {
        head_add_known(head, FIELD_HOST, head_copy(head, value));
    } else if (slice_equal(name, SLICE(":protocol"))) {
        reading->protocol = value;
    } else if (slice_equal(name, SLICE(":status")) && slice_to_number(value, &status)) {
        head->status = (uint16_t)status;
        head->reason = slice_from(http_status_reason(head->status));
    }
}

static void join_cookie(struct reading *reading, struct slice crumb)
{
    struct head *head = reading->head;

    if (!reading->cookies) {
        if (!(reading->cookies = head_alloc(head, reading->section->cookie_bytes)))
            return;
        reading->cookie_index = head->field_count;
        head_add_known(head, FIELD_COOKIE, (struct slice){reading->cookies, 0});
    }
    if (head->failed || !crumb.length)
        return;

    uint32_t *length = &head->fields[reading->cookie_index].value_length;
    if (*length) {
        reading->cookies[(*length)++] = ';';
        reading->cookies[(*length)++] = ' ';
    }
    memcpy(reading->cookies + *length, crumb.data, crumb.length);
    *length += (uint32_t)crumb.length;
}

static struct slice without_default_port(struct slice authority, struct slice scheme)
{
    struct slice port = slice_equal_nocase(scheme, SLICE("https")) ? SLICE(":443") : SLICE(":80");
    size_t rest = authority.length - LESSER(port.length, authority.length);

    return slice_equal(slice_skip(authority, rest), port) ? slice_take(authority, rest) : authority;
}

static bool repeats_authority(const struct reading *reading, struct slice host)
{
    return slice_equal_nocase(without_default_port(host, reading->scheme),
                              without_default_port(head_get(reading->head, FIELD_HOST), reading->scheme));
}

/* Some HTTP/1 programs know a name only in its usual letter case. Towards HTTP/2 it is lowered again. */
static enum http_error read_field(struct reading *reading, struct slice name, struct slice value)
{
    struct head *head = reading->head;
    bool request = reading->kind == FIELDS_OF_REQUEST;
    enum field_id id = FIELD_OTHER;
    struct slice usual = field_recognize_lower(name, &id);

    if ((!usual.length && !is_token(name)) || !field_value_is_clean(value))
        return HTTP_ERROR_BAD_FIELD;
    if (request && id == FIELD_HOST && head_has(head, FIELD_HOST))
        return repeats_authority(reading, value) ? HTTP_OK : HTTP_ERROR_BAD_HOST;
    if (request && id == FIELD_COOKIE)
        join_cookie(reading, value);
    else if (usual.length)
        head_add_identified(head, id, usual, head_copy(head, value));
    else
        head_add(head, head_copy(head, name), head_copy(head, value));
    return HTTP_OK;
}

static enum http_error read_length(struct head *head)
{
    head->body_length = BODY_UNKNOWN;
    return !head_has(head, FIELD_CONTENT_LENGTH) || head_read_length(head) ? HTTP_OK : HTTP_ERROR_BAD_FRAMING;
}

/* A path in absolute form would name a second authority. */
static enum http_error check_request(struct head *head, bool websocket)
{
    if (!is_token(head->method))
        return HTTP_ERROR_BAD_START_LINE;
    /* Only some versions of nghttp2 refuse userinfo. */
    if (head_has(head, FIELD_HOST) && slice_find(head_get(head, FIELD_HOST), '@'))
        return HTTP_ERROR_BAD_HOST;
    if (head->method_id == METHOD_CONNECT && !websocket)
        head->target = head_get(head, FIELD_HOST);
    else if (!slice_starts_with(head->target, SLICE("/")) && !slice_equal(head->target, SLICE("*")))
        return HTTP_ERROR_BAD_TARGET;
    head->wants_trailers = head_has(head, FIELD_TE);
    return target_is_clean(head->target) ? HTTP_OK : HTTP_ERROR_BAD_TARGET;
}

static enum http_error finish_head(const struct reading *reading)
{
    struct head *head = reading->head;
    bool request = reading->kind == FIELDS_OF_REQUEST;
    bool websocket = request && head->method_id == METHOD_CONNECT &&
                     slice_equal_nocase(reading->protocol, SLICE("websocket"));
    enum http_error error = request ? check_request(head, websocket) : HTTP_OK;

    head_drop_all(head, fields_with(reading->kind == FIELDS_OF_TRAILERS ? TRAIT_NO_TRAILER : TRAIT_HOP));
    if (error || !websocket)
        return error ? error : read_length(head);
    websocket_translate_request(head);
    return HTTP_OK;
}

enum http_error field_section_read(const struct field_section *section, enum field_section_kind kind,
                                   struct head **head)
{
    struct slice rest = buffer_slice(&section->fields), name, value;
    struct reading reading = {.section = section, .kind = kind};
    enum http_error error = HTTP_OK;

    *head = NULL;
    if (!budget_allows_growth((int64_t)rest.length))
        return HTTP_ERROR_OVERLOADED;
    *head = reading.head = (kind == FIELDS_OF_REQUEST ? head_create_request : head_create)(
        LESSER(section->count, HEAD_MOST_FIELDS) + SPARE_FIELDS, rest.length + SPARE_BYTES);
    if (!*head)
        return HTTP_ERROR_OVERLOADED;
    reading.head->version = section->http3 ? HTTP_3 : HTTP_2;
    while (!error && next_field(&rest, &name, &value)) {
        if (is_pseudo(name))
            read_pseudo_field(&reading, name, value);
        else
            error = read_field(&reading, name, value);
    }
    if (!error && section->too_large)
        error = kind == FIELDS_OF_REQUEST && !section->count ? HTTP_ERROR_TARGET_TOO_LARGE
                                                             : HTTP_ERROR_HEAD_TOO_LARGE;
    if (!error)
        error = finish_head(&reading);
    return section->fields.failed || reading.head->failed ? HTTP_ERROR_OVERLOADED : error;
}

bool field_section_deserves_response(enum http_error error)
{
    return !error || error == HTTP_ERROR_HEAD_TOO_LARGE || error == HTTP_ERROR_TARGET_TOO_LARGE;
}

bool field_section_may_turn_out_empty(const struct head *request)
{
    return request->body_length == BODY_UNKNOWN && request->method_id != METHOD_CONNECT &&
           !head_has(request, FIELD_EXPECT) && !head_is_grpc(request);
}

/* HTTP/1 servers answer a POST without a length with 411, and some refuse a GET that has one. */
static int64_t empty_body_length(const struct head *head)
{
    bool has_length = head->status || head->method_id == METHOD_PUT ||
                      slice_equal(head->method, SLICE("POST")) || slice_equal(head->method, SLICE("PATCH"));

    return has_length ? 0 : BODY_NONE;
}

/* Trailers need chunks to carry them, and gRPC wants a call ended by a DATA frame. */
void field_section_note_empty_body(struct head *head, const struct head *trailers)
{
    if (head->body_length == BODY_UNKNOWN && !(trailers && trailers->present) && !head_is_grpc(head))
        head->body_length = empty_body_length(head);
}
