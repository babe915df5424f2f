#include "filter/chain.h"

#include "base/memory.h"
#include "dispatch/fixed.h"
#include "dispatch/stream_wrapper.h"
#include "filter/addresses.h"
#include "filter/basic_auth.h"
#include "filter/body_limit.h"
#include "filter/buffer_request.h"
#include "filter/buffer_response.h"
#include "filter/compress.h"
#include "filter/error_page.h"
#include "filter/forward_auth.h"
#include "filter/headers.h"
#include "filter/jwt.h"
#include "filter/rate_limit.h"
#include "filter/request_id.h"
#include "filter/rewrite.h"

/* In the order of work: addresses, rate limit, header removals, authentication, other edits, bodies. */
/* clang-format off */
static filter_compile *const compilers[] = {
    addresses_compile,
    rate_limit_compile,
    header_removals_compile,
    request_id_compile,
    basic_auth_compile,
    jwt_compile,
    forward_auth_compile,
    strip_prefix_compile,
    rewrite_compile,
    request_headers_compile,
    rewrite_location_compile,
    response_headers_compile,
    compress_compile,
    buffer_response_compile,
    buffer_request_compile,
    body_limit_compile,
    error_page_compile,
};
/* clang-format on */

/* How far a request has come. */
struct progress {
    const struct filter *chain, *next;
    const struct handler *handler;
    struct filter_context context;
};

/* Stands in for the answer while a filter waits. */
struct waiting {
    struct stream_wrapper wrapper;
    struct progress progress;
    enum http_error error;
};

const struct filter *chain_compile(const struct filter_source *source)
{
    const struct filter *first = NULL, **end = &first;

    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        struct filter *filter = compilers[i](source);
        if (filter) {
            *end = filter;
            end = &filter->next;
        }
    }
    return first;
}

static struct verdict open_handler(const struct progress *progress)
{
    struct request *request = progress->context.request;
    struct task *owner = progress->context.owner;
    struct stream *stream =
        request->head->failed ? NULL : progress->handler->open(progress->handler, request, owner);

    for (const struct filter *filter = progress->chain; filter && stream; filter = filter->next) {
        struct stream *outer =
            filter->methods->wrap ? filter->methods->wrap(filter, request, stream, owner) : stream;
        if (!outer)
            stream_release(stream, HTTP_ERROR_OVERLOADED);
        stream = outer;
    }
    return (struct verdict){.error = stream ? HTTP_OK : HTTP_ERROR_OVERLOADED, .answer = stream};
}

static struct verdict proceed(struct progress *progress)
{
    for (; progress->next; progress->next = progress->next->next) {
        if (!progress->next->methods->admit)
            continue;
        struct verdict verdict = progress->next->methods->admit(progress->next, &progress->context);
        if (verdict.waits)
            return verdict;
        progress->context.pending = NULL;
        if (verdict.error || verdict.answer)
            return verdict;
    }
    return open_handler(progress);
}

static void cancel(struct progress *progress)
{
    progress->next->methods->cancel(progress->next, &progress->context);
}

static struct waiting *waiting_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct waiting, wrapper.stream);
}

static bool waiting_send_head(struct stream *stream, struct head *head)
{
    struct waiting *waiting = waiting_of(stream);

    if (!waiting->wrapper.inner && !waiting->error) {
        struct verdict verdict = proceed(&waiting->progress);
        waiting->wrapper.inner = verdict.answer;
        waiting->error = verdict.error;
    }
    return waiting->wrapper.inner && wrapper_send_head(stream, head);
}

static enum stream_event waiting_peek(struct stream *stream, struct stream_item *item)
{
    struct waiting *waiting = waiting_of(stream);

    if (waiting->wrapper.inner)
        return wrapper_peek(stream, item);
    return waiting->error ? stream_failure(item, waiting->error) : STREAM_WAIT;
}

static void waiting_release(struct stream *stream, enum http_error why)
{
    struct waiting *waiting = waiting_of(stream);

    if (waiting->wrapper.inner)
        stream_release(waiting->wrapper.inner, why);
    else if (!waiting->error)
        cancel(&waiting->progress);
    memory_give(waiting, sizeof *waiting);
}

static const struct stream_methods waiting_methods = {
    .peek = waiting_peek,
    .consume = wrapper_consume,
    .send_head = waiting_send_head,
    .send_data = wrapper_send_data,
    .send_end = wrapper_send_end,
    .release = waiting_release,
    .direct_io = wrapper_direct_io,
};

struct stream *chain_open(const struct filter *chain, const struct handler *handler, struct request *request,
                          struct task *owner, enum http_error *error)
{
    struct progress progress = {chain, chain, handler, {request, owner, NULL}};
    struct verdict verdict = proceed(&progress);

    *error = verdict.error;
    if (!verdict.waits)
        return verdict.answer;

    struct waiting *waiting = memory_take(sizeof *waiting);
    if (!waiting) {
        cancel(&progress);
        *error = HTTP_ERROR_OVERLOADED;
        return NULL;
    }
    *waiting =
        (struct waiting){.wrapper.stream = {.methods = &waiting_methods, .owner = owner, .preparing = true},
                         .progress = progress};
    return &waiting->wrapper.stream;
}

struct stream *chain_present(const struct filter *chain, enum http_error error)
{
    struct stream *answer = NULL;

    for (const struct filter *filter = chain; filter && !answer; filter = filter->next)
        answer = filter->methods->present ? filter->methods->present(filter, error) : NULL;
    return answer ? answer : fixed_error(error);
}

void chain_amend(const struct filter *chain, const struct request *request, struct head *response)
{
    for (const struct filter *filter = chain; filter; filter = filter->next)
        if (filter->methods->amend)
            filter->methods->amend(filter, request, response);
}

void chain_let_go(const struct filter *chain, struct request *request)
{
    for (const struct filter *filter = chain; filter; filter = filter->next)
        if (filter->methods->let_go)
            filter->methods->let_go(filter, request);
}

enum http_error chain_rehearse(const struct filter *chain, struct request *request)
{
    enum http_error error = HTTP_OK;

    for (const struct filter *filter = chain; filter && !error; filter = filter->next)
        if (filter->methods->admit && !filter->methods->guards)
            error = filter->methods->admit(filter, &(struct filter_context){.request = request}).error;
    return error;
}
