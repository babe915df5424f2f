#include "http/sample.h"

#include "base/arena.h"
#include "base/buffer.h"

static struct arena arena;

static void release_head(void *head)
{
    head_free(head);
}

static struct head *make_head(const char *fields)
{
    struct head *head = arena_defer(&arena, release_head, head_create(0, 0));

    for (struct slice rest = slice_from(fields); rest.length;) {
        struct slice line = slice_cut(&rest, '\n');
        struct slice name = slice_cut(&line, ':');
        head_add(head, name, slice_trim(line));
    }
    return head;
}

struct head *sample_request_head(const char *method, const char *target, const char *fields)
{
    struct head *head = make_head(fields);

    head_set_method(head, slice_from(method));
    head->target = slice_from(target);
    return head;
}

struct head *sample_response_head(unsigned status, const char *fields)
{
    struct head *head = make_head(fields);

    head->status = (uint16_t)status;
    head->reason = slice_from(http_status_reason(status));
    return head;
}

struct request sample_request(const char *target, const char *fields)
{
    struct request request = {.head = sample_request_head("GET", target, fields)};

    ck_assert_int_eq(request_examine(&request), HTTP_OK);
    return request;
}

const char *sample_fields(const struct head *head)
{
    const char *text = "";

    HEAD_EACH(field, head)
        text = arena_printf(&arena, "%s%s%s: %s", text, *text ? "\n" : "", sample_string(field_name(field)),
                            sample_string(field_value(field)));
    return text;
}

const char *sample_string(struct slice text)
{
    return text.data ? arena_copy(&arena, text) : "(absent)";
}
