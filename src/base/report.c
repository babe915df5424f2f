#include "base/report.h"

#include "base/escape.h"

/* Bounds the search for repeats, and what a file that is no config at all can make us print. */
enum { MOST_LINES = 1000 };

static bool has_line(const struct report *report, struct slice line)
{
    for (struct slice rest = buffer_slice(&report->text); rest.length;)
        if (slice_equal(slice_cut(&rest, '\n'), line))
            return true;
    return false;
}

/* False for a repeat. */
PRINTF_LIKE(4, 0)
static bool add(struct report *report, struct origin origin, const char *label, const char *format,
                va_list arguments)
{
    struct buffer raw = {0}, line = {0};

    if (origin.file && origin.line)
        buffer_printf(&raw, "%s:%u: ", origin.file, origin.line);
    else if (origin.file)
        buffer_printf(&raw, "%s: ", origin.file);
    buffer_append(&raw, slice_from(label));
    buffer_vprintf(&raw, format, arguments);
    escape_controls(&line, buffer_slice(&raw));

    bool fresh = !has_line(report, buffer_slice(&line));
    if (fresh)
        buffer_printf(&report->text, "%s\n", buffer_string(&line));
    buffer_clear(&raw);
    buffer_clear(&line);
    return fresh;
}

void report_error(struct report *report, struct origin origin, const char *format, ...)
{
    va_list arguments;

    if (report->errors >= MOST_LINES) {
        if (report->errors++ == MOST_LINES)
            buffer_printf(&report->text, "more errors follow; mend these %d first\n", MOST_LINES);
        return;
    }
    va_start(arguments, format);
    if (add(report, origin, "", format, arguments) || !report->errors)
        report->errors++;
    va_end(arguments);
}

void report_warning(struct report *report, struct origin origin, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (report->warnings >= MOST_LINES || add(report, origin, "warning: ", format, arguments))
        report->warnings++;
    va_end(arguments);
}

void report_free(struct report *report)
{
    buffer_clear(&report->text);
    *report = (struct report){0};
}
