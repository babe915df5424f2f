#include "http/field_list.h"

#include "base/memory.h"
#include "http/websocket.h"

enum { MOST_ADDED_FIELDS = 7, MOST_NUMBERS = 2 };

static bool begin(struct field_list *list, const struct head *head)
{
    size_t capacity = head->field_count + (size_t)MOST_ADDED_FIELDS;
    size_t size = capacity * sizeof *list->fields + (size_t)MOST_NUMBERS * NUMBER_DIGITS;

    HEAD_EACH(field, head)
        size += field->name_length;
    *list = (struct field_list){.fields = memory_take(size), .size = size};
    if (list->fields)
        list->next_byte = (char *)(list->fields + capacity);
    return list->fields != NULL;
}

static void add(struct field_list *list, struct slice name, struct slice value)
{
    list->fields[list->count++] = (struct listed_field){name.data, value.data, name.length, value.length, 0};
}

static void add_number(struct field_list *list, struct slice name, uint64_t number)
{
    list->next_byte += NUMBER_DIGITS;
    add(list, name, number_format(list->next_byte, number, 10));
}

static struct slice keep_lower_case(struct field_list *list, struct slice name)
{
    list->next_byte += name.length;
    return token_lower(name, list->next_byte - name.length);
}

static void add_fields(struct field_list *list, const struct head *head, field_set omitted, bool tunnel)
{
    omitted |= fields_with(TRAIT_HOP) | (tunnel ? FIELD_BIT(FIELD_CONTENT_LENGTH) : 0);
    HEAD_EACH(field, head)
        if (!(omitted & FIELD_BIT(field->id)) && !(tunnel && websocket_is_key_field(field)))
            add(list, keep_lower_case(list, field_name(field)), slice_trim(field_value(field)));
}

/* A head that ended its stream in HTTP/2 or 3 goes on as it came. */
static void add_length(struct field_list *list, const struct head *head)
{
    if (head->body_length >= (head_is_multiplexed(head) ? 1 : 0) && !head_has(head, FIELD_CONTENT_LENGTH))
        add_number(list, SLICE("content-length"), (uint64_t)head->body_length);
}

bool field_list_response(struct field_list *list, const struct head *response)
{
    if (!begin(list, response))
        return false;
    add_number(list, SLICE(":status"), response->tunnel ? 200 : response->status);
    add_fields(list, response, 0, response->tunnel);
    if (!response->tunnel)
        add_length(list, response);
    return true;
}

bool field_list_request(struct field_list *list, const struct head *request, bool secure, bool connects)
{
    struct slice host = head_get(request, FIELD_HOST);

    if (!begin(list, request))
        return false;
    add(list, SLICE(":method"), connects ? SLICE("CONNECT") : request->method);
    if (connects)
        add(list, SLICE(":protocol"), SLICE("websocket"));
    add(list, SLICE(":scheme"), secure ? SLICE("https") : SLICE("http"));
    add(list, SLICE(":authority"), host.length ? host : request->default_host);
    add(list, SLICE(":path"), request->target);
    add_fields(list, request, FIELD_BIT(FIELD_HOST), connects);
    if (request->wants_trailers)
        add(list, SLICE("te"), SLICE("trailers"));
    if (!connects)
        add_length(list, request);
    return true;
}

bool field_list_trailers(struct field_list *list, const struct head *trailers)
{
    if (!begin(list, trailers))
        return false;
    add_fields(list, trailers, 0, false);
    return true;
}

void field_list_free(struct field_list *list)
{
    memory_give(list->fields, list->size);
}
