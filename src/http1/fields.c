#include "http1/fields.h"

#include <llhttp.h>

#include "base/memory.h"

struct field_parser {
    llhttp_t llhttp; /* its `data` is the head being filled */
};

static int on_name(llhttp_t *llhttp, const char *at, size_t length)
{
    struct head *head = llhttp->data;

    if (length == 0 || at[length] != ':')
        return HPE_USER;
    head_add(head, (struct slice){at, length}, SLICE(""));
    return head->failed ? HPE_USER : HPE_OK;
}

static int on_value(llhttp_t *llhttp, const char *at, size_t length)
{
    struct head *head = llhttp->data;
    struct slice value = slice_trim((struct slice){at, length});

    if (!head->field_count || head->fields[head->field_count - 1].value_length)
        return HPE_USER;

    struct field *field = &head->fields[head->field_count - 1];
    field->value = value.data;
    field->value_length = (uint32_t)value.length;
    return HPE_OK;
}

/* Any other body needs no parser. */
static int on_fields_end(llhttp_t *llhttp)
{
    return llhttp->flags & F_CHUNKED ? HPE_OK : HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_fields_end,
};

/* Has read the stand-in start line. Copying it is cheaper than reading that again. */
static struct field_parser primed;

__attribute__((constructor)) static void prime(void)
{
    llhttp_init(&primed.llhttp, HTTP_REQUEST, &settings);
    ASSERT(field_parser_feed(&primed, SLICE("PUT / HTTP/1.1\r\n")));
}

struct field_parser *field_parser_take(bool bodiless)
{
    struct field_parser *parser = memory_take(sizeof *parser);

    if (!parser)
        return NULL;
    *parser = primed;
    if (bodiless)
        llhttp_set_lenient_chunked_length(&parser->llhttp, true);
    return parser;
}

void field_parser_give(struct field_parser *parser)
{
    memory_give(parser, sizeof *parser);
}

enum http_error field_parser_read(struct field_parser *parser, struct slice block, size_t count,
                                  struct head *head)
{
    parser->llhttp.data = head;

    llhttp_errno_t result = llhttp_execute(&parser->llhttp, block.data, block.length);
    if (result == HPE_OK || result == HPE_PAUSED || result == HPE_PAUSED_UPGRADE)
        return head->field_count == count ? HTTP_OK : HTTP_ERROR_BAD_FIELD;
    if (result == HPE_UNEXPECTED_CONTENT_LENGTH || result == HPE_INVALID_CONTENT_LENGTH ||
        result == HPE_INVALID_TRANSFER_ENCODING)
        return HTTP_ERROR_BAD_FRAMING;
    return head->failed ? HTTP_ERROR_HEAD_TOO_LARGE : HTTP_ERROR_BAD_FIELD;
}

bool field_parser_is_chunked(const struct field_parser *parser)
{
    return parser->llhttp.flags & F_CHUNKED;
}

bool field_parser_feed(struct field_parser *parser, struct slice bytes)
{
    return llhttp_execute(&parser->llhttp, bytes.data, bytes.length) == HPE_OK;
}

uint64_t field_parser_chunk_size(const struct field_parser *parser)
{
    return parser->llhttp.content_length;
}
