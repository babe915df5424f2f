#include "dns/draft.h"

#include <stdlib.h>

#include "dns/limits.h"
#include "loop/clock.h"

static int compare_addresses(const struct address *a, const struct address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return a->any.sa_family - b->any.sa_family;
    int order = a->any.sa_family == AF_INET
                    ? memcmp(&a->ipv4.sin_addr, &b->ipv4.sin_addr, sizeof a->ipv4.sin_addr)
                    : memcmp(&a->ipv6.sin6_addr, &b->ipv6.sin6_addr, sizeof a->ipv6.sin6_addr);
    return order ? order : address_port(a) - address_port(b);
}

/* Of two records for one address, the one that gives it more work comes first. */
static int by_address(const void *left, const void *right)
{
    const struct discovered *a = left, *b = right;
    int order = compare_addresses(&a->address, &b->address);

    if (!order)
        order = a->backup != b->backup ? a->backup - b->backup : b->weight - a->weight;
    return order ? order : strcmp(a->host, b->host);
}

static int primaries_first(const void *left, const void *right)
{
    const struct discovered *a = left, *b = right;

    return a->backup != b->backup ? a->backup - b->backup : by_address(a, b);
}

/* Sorting comes before cutting, so that what is kept does not depend on the order of the records. */
void draft_sort_and_cut(struct draft *draft)
{
    struct discovered *entries = draft->entries;
    size_t kept = 0;

    qsort(entries, draft->count, sizeof *entries, by_address);
    for (size_t i = 0; i < draft->count; i++)
        if (!kept || compare_addresses(&entries[kept - 1].address, &entries[i].address) != 0)
            entries[kept++] = entries[i];
    qsort(entries, kept, sizeof *entries, primaries_first);
    draft->cut |= kept > MOST_ADDRESSES;
    draft->count = LESSER(kept, MOST_ADDRESSES);
}

static void draft_add(struct draft *draft, struct discovered entry, const struct address *address)
{
    if (draft->count == 2 * (size_t)MOST_ADDRESSES)
        draft_sort_and_cut(draft);
    entry.address = *address;
    draft->entries[draft->count++] = entry;
}

/* For an old address about which a lookup has brought no news, or a denial. */
static void draft_keep(struct draft *draft, struct discovered entry, const struct discovered *old,
                       bool denied)
{
    entry.denied_ms = denied && !old->denied_ms ? clock_now_ms() : old->denied_ms;
    if (denied && clock_now_ms() - entry.denied_ms >= CONFIRMATION_MS) {
        draft->withdrew = true;
        return;
    }
    draft->unconfirmed |= denied;
    draft->kept = true;
    draft_add(draft, entry, &old->address);
}

static void draft_note_lookup(struct draft *draft, const struct lookup *lookup)
{
    draft->ttl_ms = LESSER(draft->ttl_ms, lookup->records.ttl_ms);
    if (lookup->state != LOOKUP_FOUND && !draft->failed)
        draft->why = lookup->why;
    draft->failed |= lookup->state == LOOKUP_FAILED;
}

static void draft_add_host(struct draft *draft, const struct draft_source *source,
                           const struct lookup *lookup, struct discovered entry, uint16_t port)
{
    for (size_t i = 0; i < lookup->records.count; i++)
        draft_add(draft, entry, &lookup->records.addresses[i]);
    for (size_t i = 0; i < source->old_count; i++) {
        const struct discovered *old = &source->old[i];
        if (address_port(&old->address) != port ||
            !slice_equal_nocase(slice_from(old->host), slice_from(entry.host)))
            continue;
        if (lookup->state != LOOKUP_FOUND)
            draft_keep(draft, entry, old, lookup->state == LOOKUP_ABSENT);
        else if (old->address.any.sa_family == lookup->failed_family)
            draft_add(draft, entry, &old->address);
    }
}

/* If the records, or their targets, bring no address at all, the old answer stands or falls as a whole. */
static void draft_add_targets(struct draft *draft, const struct draft_source *source)
{
    const struct round *round = source->round;
    const struct service *services = round->name->records.services;

    for (size_t i = 0; i < round->target_count; i++) {
        struct discovered entry = {.host = services[i].target,
                                   .weight = services[i].weight,
                                   .backup = services[i].priority != services[0].priority};
        draft_note_lookup(draft, round->targets[i]);
        draft_add_host(draft, source, round->targets[i], entry, services[i].port);
    }
    if (!draft->count && !draft->withdrew)
        for (size_t i = 0; i < source->old_count; i++)
            draft_keep(draft, source->old[i], &source->old[i], !draft->failed);
}

bool draft_fill(struct draft *draft, const struct draft_source *source)
{
    const struct lookup *name = source->round->name;

    if (!(draft->entries = malloc(sizeof *draft->entries * 2 * MOST_ADDRESSES)))
        return false;
    draft->cut = name->records.count > MOST_ADDRESSES;
    draft_note_lookup(draft, name);
    if (source->srv)
        draft_add_targets(draft, source);
    else
        draft_add_host(draft, source, name, (struct discovered){.host = source->host}, source->port);
    draft_sort_and_cut(draft);
    return true;
}

bool draft_differs(const struct draft *draft, const struct draft_source *source)
{
    if (draft->count != source->old_count)
        return true;
    for (size_t i = 0; i < draft->count; i++)
        if (by_address(&draft->entries[i], &source->old[i]) != 0)
            return true;
    return false;
}
