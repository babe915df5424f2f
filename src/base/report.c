#include "base/report.h"

#include "base/escape.h"
#include "base/log.h"

#define WARNING_LABEL "warning: "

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

    if (report->errors >= REPORT_MOST_LINES) {
        if (report->errors++ == REPORT_MOST_LINES)
            buffer_printf(&report->text, "more errors follow; mend these %d first\n", REPORT_MOST_LINES);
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
    if (report->warnings >= REPORT_MOST_LINES || add(report, origin, WARNING_LABEL, format, arguments))
        report->warnings++;
    va_end(arguments);
}

/* A warning's label starts its line, or follows the origin. */
static void log_line(struct slice line)
{
    const char *colon = memmem(line.data, line.length, ": ", 2);
    bool has_origin = colon && !slice_starts_with(line, SLICE(WARNING_LABEL));
    struct slice origin = slice_between(line.data, has_origin ? colon + 2 : line.data);
    struct slice rest = slice_skip(line, origin.length);
    bool warns = slice_starts_with(rest, SLICE(WARNING_LABEL));

    rest = slice_skip(rest, warns ? strlen(WARNING_LABEL) : 0);
    log_write(warns ? LEVEL_WARN : LEVEL_ERROR, "%.*s%.*s", SLICE_ARGUMENTS(origin), SLICE_ARGUMENTS(rest));
}

void report_log(const struct report *report)
{
    for (struct slice rest = buffer_slice(&report->text); rest.length;)
        log_line(slice_cut(&rest, '\n'));
}

void report_free(struct report *report)
{
    buffer_clear(&report->text);
    *report = (struct report){0};
}
