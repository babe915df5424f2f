/* Prometheus's text format, version 0.0.4. */
#pragma once

#include "base/buffer.h"
#include "metrics/histogram.h"

/* One metric being written. Zeroed but for `out`; exposition_end frees what it holds. */
struct exposition {
    struct buffer *out;
    const char *name;
    struct buffer labels; /* of the samples that follow */
};

/* Starts a metric. Keeps `name`. */
void exposition_begin(struct exposition *text, const char *name, const char *type, const char *help);
void exposition_end(struct exposition *text);

/* The value may be any bytes. */
void exposition_add_label(struct exposition *text, const char *label, const char *value);
void exposition_clear_labels(struct exposition *text);

void exposition_sample(struct exposition *text, uint64_t value);

/* With one more label, for this sample alone, whose value needs no escaping. */
void exposition_sample_by(struct exposition *text, const char *label, const char *word, uint64_t value);

/* In seconds. */
void exposition_histogram(struct exposition *text, const struct histogram *histogram);
