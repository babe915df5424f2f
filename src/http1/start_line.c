#include "http1/start_line.h"

#include "http/target.h"

enum { VERSION_BYTES = sizeof "HTTP/1.1" - 1, STATUS_BYTES = 3 };

static enum http_error read_version(struct head *head, struct slice text)
{
    if (text.length != VERSION_BYTES || !slice_starts_with(text, SLICE("HTTP/")) ||
        !ascii_is_digit(text.data[5]) || text.data[6] != '.' || !ascii_is_digit(text.data[7]))
        return HTTP_ERROR_BAD_START_LINE;
    if (text.data[5] != '1')
        return HTTP_ERROR_BAD_VERSION;
    head->version = text.data[7] == '0' ? HTTP_1_0 : HTTP_1_1;
    return HTTP_OK;
}

enum http_error request_line_parse(struct head *head, struct slice line)
{
    size_t method_length = token_length(line);

    if (method_length == 0 || method_length == line.length || line.data[method_length] != ' ')
        return HTTP_ERROR_BAD_START_LINE;
    head_set_method(head, slice_take(line, method_length));
    line = slice_skip(line, method_length + 1);
    head->target = slice_cut(&line, ' ');

    enum http_error error = read_version(head, line);
    if (error)
        return error;
    return target_is_clean(head->target) ? HTTP_OK : HTTP_ERROR_BAD_TARGET;
}

enum http_error status_line_parse(struct head *head, struct slice line)
{
    uint64_t status;

    if (read_version(head, slice_take(line, VERSION_BYTES)) ||
        line.length < VERSION_BYTES + 1 + STATUS_BYTES || line.data[VERSION_BYTES] != ' ')
        return HTTP_ERROR_BAD_START_LINE;
    line = slice_skip(line, VERSION_BYTES + 1);
    if (!slice_to_number(slice_take(line, STATUS_BYTES), &status) || status < 100)
        return HTTP_ERROR_BAD_START_LINE;
    line = slice_skip(line, STATUS_BYTES);
    if (line.length && line.data[0] != ' ')
        return HTTP_ERROR_BAD_START_LINE;
    head->status = (uint16_t)status;
    head->reason = slice_skip(line, line.length > 0);
    return field_value_is_clean(head->reason) ? HTTP_OK : HTTP_ERROR_BAD_START_LINE;
}
