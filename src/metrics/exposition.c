#include "metrics/exposition.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/escape.h"

enum { MICROSECONDS = 1000000 };

void exposition_begin(struct exposition *text, const char *name, const char *type, const char *help)
{
    text->name = name;
    buffer_printf(text->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void exposition_end(struct exposition *text)
{
    exposition_clear_labels(text);
}

/* As in JSON, but with \u spelt out: the format has none, and one stray byte would fail the whole scrape. */
static void escape_label(struct buffer *out, const char *value)
{
    struct buffer json = {0};

    escape_json(&json, slice_from(value));
    for (const char *next = buffer_string(&json); *next; next++) {
        if (*next == '\\')
            buffer_append(out, *++next == 'u' ? SLICE("\\\\") : SLICE("\\"));
        buffer_append_byte(out, *next);
    }
    out->failed |= json.failed;
    buffer_clear(&json);
}

void exposition_add_label(struct exposition *text, const char *label, const char *value)
{
    buffer_printf(&text->labels, "%s%s=\"", buffer_length(&text->labels) ? "," : "", label);
    escape_label(&text->labels, value);
    buffer_append_byte(&text->labels, '"');
}

void exposition_clear_labels(struct exposition *text)
{
    text->out->failed |= text->labels.failed;
    buffer_clear(&text->labels);
}

static void write_series(struct exposition *text, const char *suffix, const char *label, const char *word)
{
    struct slice labels = buffer_slice(&text->labels);

    if (label)
        buffer_printf(text->out, "%s%s{%.*s%s%s=\"%s\"} ", text->name, suffix, SLICE_ARGUMENTS(labels),
                      labels.length ? "," : "", label, word);
    else if (labels.length)
        buffer_printf(text->out, "%s%s{%.*s} ", text->name, suffix, SLICE_ARGUMENTS(labels));
    else
        buffer_printf(text->out, "%s%s ", text->name, suffix);
}

static void write_value(struct exposition *text, uint64_t value)
{
    buffer_append_number(text->out, value);
    buffer_append_byte(text->out, '\n');
}

void exposition_sample(struct exposition *text, uint64_t value)
{
    exposition_sample_by(text, NULL, NULL, value);
}

void exposition_sample_by(struct exposition *text, const char *label, const char *word, uint64_t value)
{
    write_series(text, "", label, word);
    write_value(text, value);
}

void exposition_histogram(struct exposition *text, const struct histogram *histogram)
{
    uint64_t count = 0;

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (histogram_bounds_us[i] != UNLIMITED)
            snprintf(bound, sizeof bound, "%g", (double)histogram_bounds_us[i] / MICROSECONDS);
        count += histogram->counts[i];
        write_series(text, "_bucket", "le", bound);
        write_value(text, count);
    }
    write_series(text, "_sum", NULL, NULL);
    buffer_printf(text->out, "%" PRIu64 ".%06" PRIu64 "\n", histogram->sum_us / MICROSECONDS,
                  histogram->sum_us % MICROSECONDS);
    write_series(text, "_count", NULL, NULL);
    write_value(text, count);
}
