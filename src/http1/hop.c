#include "http1/hop.h"

/* Each option is looked for among all the fields. */
enum { MOST_OPTIONS = 64 };

struct options {
    size_t count;
    bool close, keep_alive, upgrade;
};

static void drop_named(struct head *head, struct slice name)
{
    field_set kept = fields_with(TRAIT_PROTECTED) | fields_with(TRAIT_HOP);

    HEAD_EACH(field, head)
        if (!(kept & FIELD_BIT(field->id)) && slice_equal_nocase(field_name(field), name))
            head_drop(head, field);
}

static void read_options(struct head *head, struct slice list, struct options *options)
{
    for (struct slice option; token_list_next(&list, &option) && ++options->count <= MOST_OPTIONS;) {
        if (slice_equal_nocase(option, SLICE("keep-alive")))
            options->keep_alive = true;
        else if (slice_equal_nocase(option, SLICE("close")))
            options->close = true;
        else if (slice_equal_nocase(option, SLICE("upgrade")))
            options->upgrade = true;
        else
            drop_named(head, option);
    }
}

static struct slice protocol_name(struct slice protocol)
{
    return slice_cut(&protocol, '/');
}

static bool offers(const struct head *head, struct slice name)
{
    HEAD_EACH(field, head) {
        struct slice list = field_value(field), protocol;
        while (field->id == FIELD_UPGRADE && token_list_next(&list, &protocol))
            if (slice_equal_nocase(protocol_name(protocol), name))
                return true;
    }
    return false;
}

/* Through a tunnel that carries HTTP, a client would reach the backend past every route. */
static bool offers_http(const struct head *request)
{
    return offers(request, SLICE("h2c")) || offers(request, SLICE("h2")) || offers(request, SLICE("HTTP")) ||
           offers(request, SLICE("TLS"));
}

static bool relays_upgrade(const struct head *head, const struct options *options)
{
    if (!head_get(head, FIELD_UPGRADE).length)
        return false;
    if (head->status)
        return head->status == 101 || head->status == 426;
    return options->upgrade && head->version == HTTP_1_1 && !offers_http(head);
}

enum http_error hop_fields_take(struct head *head, bool *keep_alive)
{
    struct options options = {0};

    *keep_alive = head->version == HTTP_1_1;
    if (!(head->present & fields_with(TRAIT_HOP)))
        return HTTP_OK;
    HEAD_EACH(field, head) {
        if (field->id == FIELD_CONNECTION)
            read_options(head, field_value(field), &options);
        else if (field->id == FIELD_TE && !head->status)
            head->wants_trailers |= token_list_has(field_value(field), SLICE("trailers"));
    }
    *keep_alive = !options.close && (*keep_alive || options.keep_alive);
    head->upgrades = relays_upgrade(head, &options);
    head_drop_all(head, fields_with(TRAIT_HOP) & ~(head->upgrades ? FIELD_BIT(FIELD_UPGRADE) : 0));
    return options.count <= MOST_OPTIONS ? HTTP_OK : HTTP_ERROR_HEAD_TOO_LARGE;
}

bool hop_upgrade_was_offered(const struct head *request, const struct head *response)
{
    struct slice list = head_get(response, FIELD_UPGRADE);
    size_t count = 0;

    if (!request->upgrades || head_count(response, FIELD_UPGRADE) != 1)
        return false;
    for (struct slice protocol; token_list_next(&list, &protocol);)
        if (++count > MOST_OPTIONS || !offers(request, protocol_name(protocol)))
            return false;
    return count > 0;
}
