#include "handler/last_hop.h"

#include "dispatch/fixed.h"

bool last_hop_is_reached(struct head *request)
{
    uint64_t left;

    if ((request->method_id != METHOD_OPTIONS && request->method_id != METHOD_TRACE) ||
        !slice_to_number(head_get(request, FIELD_MAX_FORWARDS), &left))
        return false;
    if (left > 0)
        head_set(request, FIELD_MAX_FORWARDS, head_copy_number(request, left - 1));
    return left == 0;
}

/* A TRACE is shown its request line alone, because any field may be a secret that a script should not see. */
static struct decision open_last_hop(const struct handler *handler, struct filter_context *context)
{
    const struct request *request = context->request;
    struct head *head = fixed_head(200, 0);
    struct buffer body = {0};

    (void)handler;
    if (head && request->head->method_id == METHOD_TRACE) {
        buffer_printf(&body, "TRACE %.*s %s\r\n\r\n", SLICE_ARGUMENTS(request->target),
                      head_protocol(request->head).data);
        head_add_known(head, FIELD_CONTENT_TYPE, SLICE("message/http"));
        head->failed |= body.failed;
    }
    struct stream *stream = fixed_answer(head, buffer_slice(&body));
    buffer_clear(&body);
    return decide_answer(stream);
}

const struct handler last_hop_handler = {.open = open_last_hop};
