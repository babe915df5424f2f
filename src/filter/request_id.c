#include "filter/request_id.h"

static void set_id(struct head *head, const struct request *request)
{
    char room[REQUEST_ID_BYTES];

    head_drop_alike(head, REQUEST_ID_FIELD);
    head_add(head, REQUEST_ID_FIELD, head_copy(head, request_id(request, room)));
}

static struct decision on_request(const struct filter *filter, struct filter_context *context)
{
    (void)filter;
    set_id(context->request->head, context->request);
    return decide_pass();
}

static struct decision on_response(const struct filter *filter, struct filter_context *context,
                                   struct head *response)
{
    const struct request *request = context->request;

    (void)filter;
    set_id(response, request);
    return decide_pass();
}

static void describe(const struct filter *filter, struct buffer *out)
{
    (void)filter;
    buffer_append(out, SLICE("sends and returns X-Request-Id"));
}

struct filter *request_id_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {
        .on_request = on_request, .on_response = on_response, .describe = describe};

    if (!source->route->request_id)
        return NULL;

    struct filter *filter = ARENA_NEW(source->arena, struct filter);
    filter->methods = &methods;
    return filter;
}
