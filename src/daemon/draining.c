#include "daemon/draining.h"

#include "daemon/serving.h"
#include "process/handover.h"
#include "upstream/drain.h"
#include "upstream/state.h"

enum { MOST_SERVERS_LISTED = 20 };

static void refuse_address(const char *name, const char *address, const struct server_set *set,
                           struct buffer *text)
{
    size_t count = set ? set->count : 0;

    buffer_printf(text, "upstream \"%s\" has no server \"%s\"", name, address);
    for (size_t i = 0; i < LESSER(count, MOST_SERVERS_LISTED); i++)
        buffer_printf(text, "%s%s", i ? ", " : "; it has ", set->entries[i].server->label);
    buffer_printf(text, "%s\n", count > MOST_SERVERS_LISTED ? " and more" : "");
}

bool draining_set(const char *upstream_name, const char *address, bool drained, struct buffer *text)
{
    const struct upstream *upstream =
        table_get(&serving_current()->runtime->upstreams_by_name, slice_from(upstream_name));
    const struct server_set *set = upstream ? upstream->state->servers : NULL;
    struct address_text label = {""};
    struct endpoint endpoint;

    if (!endpoint_parse(&endpoint, slice_from(address), ENDPOINT_CONNECT, NULL) && endpoint.address.length)
        label = address_format(&endpoint.address);

    const struct server_entry *entry = server_set_find(set, label.text);
    if (!entry && !drain_is_marked(upstream_name, label.text)) {
        if (upstream)
            refuse_address(upstream_name, address, set, text);
        else
            buffer_printf(text, "unknown upstream \"%s\"; headrace status lists them\n", upstream_name);
        return false;
    }
    if (!drained) {
        drain_unmark(upstream_name, label.text);
    } else if (!drain_mark(upstream_name, label.text)) {
        buffer_printf(text, "out of memory\n");
        return false;
    }
    if (entry && entry->drain && !drained) {
        buffer_printf(text, "%s is marked \"drain\" in the config; remove that word and reload\n",
                      label.text);
        return false;
    }
    if (entry)
        entry->server->draining = drained;
    buffer_printf(text, "upstream %s: %s %s\n", upstream_name, label.text,
                  drained ? "is draining" : "takes requests again");
    return true;
}

/* A record holds the address and the upstream's name, each ended by a NUL. */
static void save(struct handover *handover)
{
    for (const struct drain *drain = drains_first(); drain; drain = drain->next) {
        struct buffer value = {0};
        buffer_printf(&value, "%s%c%s%c", drain->label, '\0', drain->upstream_name, '\0');
        handover_add(handover, -1, buffer_slice(&value));
        if (value.failed)
            handover_fail(handover);
        buffer_clear(&value);
    }
}

static void restore(struct handover_record record, struct report *report)
{
    struct slice rest = record.value;
    const char *label = slice_cut(&rest, '\0').data;

    if (!slice_find(rest, '\0') || !drain_mark(rest.data, label))
        report_error(report, (struct origin){0}, "cannot take over a drained server; restart instead");
}

HANDOVER_KIND(drain_kind, .name = "drain", .rank = 6, .save = save, .restore = restore)
