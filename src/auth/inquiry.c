#include "auth/inquiry.h"

#include "loop/task.h"
#include "upstream/request.h"

struct head *inquiry_head(const char *target, size_t field_count, size_t bytes)
{
    struct head *head = head_create(field_count, bytes);

    if (head) {
        head_set_method(head, SLICE("GET"));
        head->target = slice_from(target);
        head->body_length = BODY_NONE;
    }
    return head;
}

static void on_timeout(struct timer *timer)
{
    struct inquiry *inquiry = CONTAINER_OF(timer, struct inquiry, timer);

    inquiry->expired = true;
    task_wake(inquiry->call->owner);
}

bool inquiry_open(struct inquiry *inquiry, const struct upstream *upstream, struct head *head,
                  struct task *owner, uint64_t timeout_ms)
{
    inquiry->request.head = head;
    inquiry->request.trace = (struct trace){0};
    if (!head || head->failed || !(inquiry->call = upstream_request_open(upstream, &inquiry->request, owner)))
        return false;
    inquiry->timer.expire = on_timeout;
    timer_start(&inquiry->timer, timeout_ms);
    stream_send_head(inquiry->call, head);
    return true;
}

enum stream_event inquiry_peek(struct inquiry *inquiry, struct stream_item *item)
{
    if (inquiry->expired)
        return stream_failure(item, HTTP_ERROR_RESPONSE_TIMEOUT);
    inquiry->sent = inquiry->sent || stream_send_end(inquiry->call, NULL);
    for (;;) {
        *item = (struct stream_item){0};
        enum stream_event event = stream_peek(inquiry->call, item);
        if (event != STREAM_HEAD || !head_is_interim(item->head))
            return event;
        stream_consume(inquiry->call, 0);
    }
}

void inquiry_close(struct inquiry *inquiry, enum http_error why)
{
    if (inquiry->call)
        stream_release(inquiry->call, why);
    timer_stop(&inquiry->timer);
    head_free(inquiry->request.head);
    *inquiry = (struct inquiry){0};
}
