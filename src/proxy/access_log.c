#include "proxy/access_log.h"

#include "base/escape.h"
#include "loop/clock.h"
#include "loop/spool.h"

enum { USUAL_LINE_BYTES = 1000 };

/* In UTC, because finding the local zone reads files. */
static struct slice timestamp(void)
{
    static _Thread_local char room[sizeof "10/Oct/2000:13:55:36 +0000"];
    static _Thread_local size_t length;
    static _Thread_local time_t shown;
    time_t now = (time_t)(clock_calendar_ms() / 1000);
    struct tm parts;

    if (now != shown) {
        shown = now;
        length = strftime(room, sizeof room, "%d/%b/%Y:%H:%M:%S +0000", gmtime_r(&now, &parts));
    }
    return (struct slice){room, length};
}

static void append_field(struct buffer *line, const struct head *head, enum field_id id)
{
    struct slice value = head ? head_get_received(head, id) : NO_SLICE;

    buffer_append(line, SLICE(" \""));
    escape_log(line, value.length ? value : SLICE("-"));
    buffer_append_byte(line, '"');
}

static void append_request_line(struct buffer *line, const struct request *request)
{
    if (!request->target.length) {
        buffer_append_byte(line, '-');
        return;
    }
    buffer_append(line, request->head->method);
    buffer_append_byte(line, ' ');
    escape_log(line, request->target);
    buffer_append_byte(line, ' ');
    buffer_append(line, head_protocol(request->head));
}

void access_log_write(const struct request *request)
{
    struct buffer line = {0};
    char room[IP_TEXT_BYTES];

    buffer_reserve(&line, USUAL_LINE_BYTES);
    buffer_append(&line, request->ip_text.length ? request->ip_text : ip_format(&request->ip, room));
    buffer_append(&line, SLICE(" - - ["));
    buffer_append(&line, timestamp());
    buffer_append(&line, SLICE("] \""));
    append_request_line(&line, request);
    buffer_append(&line, SLICE("\" "));
    buffer_append_number(&line, request->status);
    buffer_append_byte(&line, ' ');
    buffer_append_number(&line, request->bytes_out);
    append_field(&line, request->head, FIELD_REFERER);
    append_field(&line, request->head, FIELD_USER_AGENT);
    buffer_append_byte(&line, '\n');
    spool_add(&line);
    buffer_clear(&line);
}
