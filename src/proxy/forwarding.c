#include "proxy/forwarding.h"

#include "client/client.h"

enum { MOST_HOPS = 64, MOST_ID_BYTES = 128 };

const struct cidr_set *forwarding_compile(struct arena *arena, const struct listener_config *listener,
                                          struct report *report)
{
    if (!listener->trusted_proxies) {
        if (listener->proxy_protocol)
            report_error(report, config_origin(&listener->section, &listener->proxy_protocol),
                         "proxy_protocol would let anybody claim any address; add trusted_proxies, with the "
                         "addresses of your load balancers");
        return NULL;
    }
    struct cidr_set *trusted = ARENA_NEW(arena, struct cidr_set);
    SETTING_EACH(range, listener->trusted_proxies)
        cidr_set_add(trusted, arena, range->text, range->origin, report);
    return trusted;
}

static bool is_port_or_nothing(struct slice text)
{
    uint64_t port;

    return !text.length ||
           (text.data[0] == ':' && slice_to_number(slice_skip(text, 1), &port) && port <= UINT16_MAX);
}

/* ADDRESS, IPV4:PORT, [IPV6] or [IPV6]:PORT. */
static bool read_hop(struct ip *ip, struct slice text)
{
    bool bracketed = text.data[0] == '[';
    const char *end = slice_find(text, bracketed ? ']' : ':');

    if (ip_parse(ip, text))
        return true;
    return end && is_port_or_nothing(slice_between(end + bracketed, slice_end(text))) &&
           ip_parse(ip, slice_between(text.data + bracketed, end));
}

static struct slice cut_last_element(struct slice *list)
{
    const char *comma = memrchr(list->data, ',', list->length);
    struct slice element = slice_between(comma ? comma + 1 : list->data, slice_end(*list));

    list->length -= element.length + (comma != NULL);
    return slice_trim(element);
}

/* Each trusted hop vouches for the one on its left. Past garbage nobody vouches for anything. */
static void follow_chain(struct ip *ip, const struct head *head, const struct cidr_set *trusted)
{
    unsigned hops = 0;

    for (size_t i = head->field_count; i-- > 0;) {
        const struct field *field = &head->fields[i];
        if (field->id != FIELD_X_FORWARDED_FOR || field->dropped)
            continue;
        for (struct slice list = field_value(field); list.length;) {
            struct slice hop = cut_last_element(&list);
            if (hops++ == MOST_HOPS)
                return;
            if (hop.length && (!read_hop(ip, hop) || cidr_set_match(trusted, ip) == CIDR_NO_MATCH))
                return;
        }
    }
}

static bool is_fit_for_id(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!ascii_is_letter(text.data[i]) && !ascii_is_digit(text.data[i]) &&
            !slice_find(SLICE("-_.:=+/@"), text.data[i]))
            return false;
    return text.length && text.length <= MOST_ID_BYTES;
}

static bool has_one_good_id(const struct head *head)
{
    size_t count = 0;

    HEAD_EACH(field, head)
        count += slice_equal_nocase(field_name(field), REQUEST_ID_FIELD);
    return count == 1 && is_fit_for_id(head_get_named(head, REQUEST_ID_FIELD));
}

void forwarding_believe(struct request *request, const struct cidr_set *trusted)
{
    struct head *head = request->head;
    char room[IP_TEXT_BYTES];

    if (!trusted || cidr_set_match(trusted, &request->ip) == CIDR_NO_MATCH) {
        head_drop_all(head, fields_with(TRAIT_FORWARDING));
        return;
    }
    request->peer_trusted = true;
    request->id_given = has_one_good_id(head);
    follow_chain(&request->ip, head, trusted);
    request->ip_text = head_copy(head, ip_format(&request->ip, room));

    /* Where proxies have made a list of it, the first met the client. */
    struct slice schemes = head_get(head, FIELD_X_FORWARDED_PROTO), scheme;
    if (token_list_next(&schemes, &scheme) && slice_equal_nocase(scheme, SLICE("https")))
        request->secure = true;
}

/* As one field, since many backends read only the first or the last. */
static void extend_chain(const struct request *request)
{
    struct head *head = request->head;
    struct buffer chain = {0};
    char room[IP_TEXT_BYTES];

    HEAD_EACH(field, head) {
        if (field->id == FIELD_X_FORWARDED_FOR && field->value_length) {
            buffer_append(&chain, field_value(field));
            buffer_append(&chain, SLICE(", "));
        }
    }
    buffer_append(&chain, ip_format(request->client ? client_ip(request->client) : &ip_loopback, room));
    head_drop_all(head, FIELD_BIT(FIELD_X_FORWARDED_FOR) | FIELD_BIT(FIELD_X_REAL_IP));
    head_add_known(head, FIELD_X_FORWARDED_FOR, head_keep(head, &chain));
}

void forwarding_fields_set(struct request *request)
{
    struct head *head = request->head;

    if (request->peer_trusted)
        extend_chain(request);
    else
        head_add_known(head, FIELD_X_FORWARDED_FOR, request->ip_text);
    if (!head_has(head, FIELD_X_FORWARDED_PROTO))
        head_add_known(head, FIELD_X_FORWARDED_PROTO, request_scheme(request));
    if (request->authority.data && !head_has(head, FIELD_X_FORWARDED_HOST))
        head_add_known(head, FIELD_X_FORWARDED_HOST, request->authority);
    head_add_known(head, FIELD_X_REAL_IP, request->ip_text);
}
