#include "http1/hop.h"

#include "base/hash.h"

enum { MOST_OPTIONS = 64, NAME_SLOTS = 256 };

struct options {
    size_t count, name_count;
    bool close, keep_alive, upgrade;
    struct slice *names; /* of fields; room for MOST_OPTIONS */
};

/* A slot holds an index plus one. Names that are made to collide cost no more than comparing with each. */
static uint8_t *slot_for(uint8_t slots[NAME_SLOTS], const struct slice *names, struct slice name)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < name.length; i++)
        hash = hash * 31 + (uint8_t)ascii_lower(name.data[i]);
    for (hash = hash_mix(hash);; hash++) {
        uint8_t *slot = &slots[hash % NAME_SLOTS];
        if (!*slot || slice_equal_nocase(names[*slot - 1], name))
            return slot;
    }
}

static void drop_named(struct head *head, const struct options *options)
{
    field_set kept = fields_with(TRAIT_PROTECTED) | fields_with(TRAIT_HOP);
    uint8_t slots[NAME_SLOTS] = {0};

    for (size_t i = 0; i < options->name_count; i++)
        *slot_for(slots, options->names, options->names[i]) = (uint8_t)(i + 1);
    HEAD_EACH(field, head)
        if (!(kept & FIELD_BIT(field->id)) && *slot_for(slots, options->names, field_name(field)))
            head_drop(head, field);
}

static void read_options(struct slice list, struct options *options)
{
    for (struct slice option; token_list_next(&list, &option) && ++options->count <= MOST_OPTIONS;) {
        if (slice_equal_nocase(option, SLICE("keep-alive")))
            options->keep_alive = true;
        else if (slice_equal_nocase(option, SLICE("close")))
            options->close = true;
        else if (slice_equal_nocase(option, SLICE("upgrade")))
            options->upgrade = true;
        else
            options->names[options->name_count++] = option;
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

static bool forwards_upgrade(const struct head *head, const struct options *options)
{
    if (!head_get(head, FIELD_UPGRADE).length)
        return false;
    if (head->status)
        return head->status == 101 || head->status == 426;
    return options->upgrade && head->version == HTTP_1_1 && !offers_http(head);
}

enum http_error hop_fields_take(struct head *head, bool *keep_alive)
{
    struct slice names[MOST_OPTIONS];
    struct options options = {.names = names};

    *keep_alive = head->version == HTTP_1_1;
    if (!(head->present & fields_with(TRAIT_HOP)))
        return HTTP_OK;
    HEAD_EACH(field, head) {
        if (field->id == FIELD_CONNECTION)
            read_options(field_value(field), &options);
        else if (field->id == FIELD_TE && !head->status)
            head->wants_trailers |= token_list_has(field_value(field), SLICE("trailers"));
    }
    if (options.name_count)
        drop_named(head, &options);
    *keep_alive = !options.close && (*keep_alive || options.keep_alive);
    head->upgrades = forwards_upgrade(head, &options);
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
