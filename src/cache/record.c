#include "cache/record.h"

enum { FIXED_BYTES = 27, USUAL_FIELDS = 16 };
enum { NEVER_STALE = 1, ASSUMED = 2, NEEDS_COOKIES = 4, ALL_FLAGS = 7 };

/* Far beyond any date, and far from any overflow. */
#define MOST_TIME_MS ((int64_t)1 << 56)

static uint64_t take_number(struct slice *text, size_t bytes)
{
    uint64_t number = 0;

    for (size_t i = 0; i < bytes; i++)
        number |= (uint64_t)(unsigned char)text->data[i] << 8 * i;
    *text = slice_skip(*text, bytes);
    return number;
}

static void put_head(struct buffer *out, const struct entry *entry)
{
    struct head *head = entry_head(entry);

    if (!head) {
        out->failed = true;
        return;
    }
    buffer_printf(out, "%.*s\n", SLICE_ARGUMENTS(head->reason));
    HEAD_EACH(field, head)
        buffer_printf(out, "%.*s:%.*s\n", SLICE_ARGUMENTS(field_name(field)),
                      SLICE_ARGUMENTS(field_value(field)));
    head_free(head);
}

struct disk_label record_label(const struct entry *entry, uint64_t stamp, struct buffer *text)
{
    const struct freshness *freshness = &entry->freshness;

    buffer_append_little_endian(text, (uint64_t)freshness->born_ms, 8);
    buffer_append_little_endian(text, (uint64_t)freshness->expires_ms, 8);
    buffer_append_little_endian(text, freshness->while_revalidate_s, 4);
    buffer_append_little_endian(text, freshness->if_error_s, 4);
    buffer_append_little_endian(text, entry->status, 2);
    buffer_append_little_endian(text,
                                freshness->never_stale * NEVER_STALE | freshness->assumed * ASSUMED |
                                    freshness->needs_cookies * NEEDS_COOKIES,
                                1);
    put_head(text, entry);
    return (struct disk_label){entry_part(entry, PART_NAME), entry_selector(entry), entry_subject(entry),
                               stamp, buffer_slice(text)};
}

static bool is_time(int64_t ms)
{
    return ms > -MOST_TIME_MS && ms < MOST_TIME_MS;
}

static bool read_head(struct head *head, struct slice lines)
{
    head->reason = slice_cut(&lines, '\n');
    while (lines.length && head->field_count < UINT16_MAX / 2) {
        struct slice value = slice_cut(&lines, '\n'), name = slice_cut(&value, ':');
        if (!is_token(name) || !value.data || !field_value_is_clean(value))
            return false;
        head_add(head, name, value);
    }
    return lines.data && !lines.length && field_value_is_clean(head->reason) && !head->failed;
}

struct head *record_read(struct slice record, struct freshness *freshness)
{
    if (record.length < FIXED_BYTES)
        return NULL;
    *freshness = (struct freshness){0};
    freshness->born_ms = (int64_t)take_number(&record, 8);
    freshness->expires_ms = (int64_t)take_number(&record, 8);
    freshness->while_revalidate_s = (uint32_t)take_number(&record, 4);
    freshness->if_error_s = (uint32_t)take_number(&record, 4);

    uint64_t status = take_number(&record, 2), flags = take_number(&record, 1);
    freshness->never_stale = flags & NEVER_STALE;
    freshness->assumed = flags & ASSUMED;
    freshness->needs_cookies = flags & NEEDS_COOKIES;
    if (status < 200 || status > 999 || flags > ALL_FLAGS || !is_time(freshness->born_ms) ||
        !is_time(freshness->expires_ms))
        return NULL;

    struct head *head = head_create(USUAL_FIELDS, 0);
    if (head && read_head(head, record)) {
        head->status = (uint16_t)status;
        return head;
    }
    head_free(head);
    return NULL;
}
