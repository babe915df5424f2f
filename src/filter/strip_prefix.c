#include "filter/rewrite.h"

#include "base/escape.h"
#include "http/target.h"

/* With its slashes merged and no backslash, since a Location that starts with two of either names another
 * host. */
static void append_prefix(struct buffer *out, const struct request *request)
{
    struct slice prefix = slice_take(request->path, request->prefix_length), segment;

    while (path_next_segment(&prefix, &segment)) {
        buffer_append_byte(out, '/');
        escape_url(out, segment, URL_ENCODED_PATH);
    }
}

static struct decision on_request(const struct filter *filter, struct filter_context *context)
{
    struct request *request = context->request;
    struct head *head = request->head;
    struct slice rest = slice_skip(head->target, request->prefix_length);
    struct buffer text = {0};

    (void)filter;
    if (!request->prefix_length)
        return decide_pass();
    append_prefix(&text, request);
    head_drop_alike(head, SLICE("X-Forwarded-Prefix"));
    head_add(head, SLICE("X-Forwarded-Prefix"), head_keep(head, &text));
    if (!slice_starts_with(rest, SLICE("/"))) {
        buffer_append_byte(&text, '/');
        buffer_append(&text, rest);
        rest = head_keep(head, &text);
    }
    head->target = rest;
    return decide_pass();
}

/* The path and all after it, if the location is on the host that the client asked for; or NO_SLICE. */
static struct slice local_part(struct slice location, const struct request *request)
{
    struct slice authority, rest, host;

    if (!target_split_absolute(location, &authority, &rest))
        return slice_starts_with(location, SLICE("/")) && !slice_starts_with(location, SLICE("//"))
                   ? location
                   : NO_SLICE;

    /* Backends often leave the port out. One that names another port means another service. */
    bool portless = authority_host(authority, &host) && host.length == authority.length;
    return slice_equal_nocase(authority, request->authority) ||
                   (portless && slice_equal_nocase(host, request->host))
               ? rest
               : NO_SLICE;
}

static bool starts_with_segments(struct slice path, struct slice prefix)
{
    return slice_starts_with(path, prefix) &&
           (path.length == prefix.length || slice_find(SLICE("/?#"), path.data[prefix.length]));
}

static struct decision on_response(const struct filter *filter, struct filter_context *context,
                                   struct head *response)
{
    const struct request *request = context->request;
    struct slice location = head_get(response, FIELD_LOCATION), rest = local_part(location, request);
    struct buffer text = {0};

    (void)filter;
    /* An earlier filter that answered saw the whole path. */
    if (!context->reached || !rest.data || !request->prefix_length)
        return decide_pass();

    size_t origin_length = location.length - rest.length;
    buffer_append(&text, slice_take(location, origin_length));
    append_prefix(&text, request);
    if (text.failed || !starts_with_segments(rest, slice_skip(buffer_slice(&text), origin_length))) {
        buffer_append(&text, rest);
        head_set(response, FIELD_LOCATION, head_keep(response, &text));
    }
    buffer_clear(&text);
    return decide_pass();
}

static void describe(const struct filter *filter, struct buffer *out)
{
    (void)filter;
    buffer_append(out, SLICE("strips the matched prefix, and puts it back in a Location"));
}

struct filter *strip_prefix_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {
        .on_request = on_request, .on_response = on_response, .describe = describe};
    const struct route_config *route = source->route;

    /* A redirect of the route's own says where it means. */
    if (!route->strip_prefix || !route->path || route->redirect)
        return NULL;

    struct filter *filter = ARENA_NEW(source->arena, struct filter);
    filter->methods = &methods;
    return filter;
}
