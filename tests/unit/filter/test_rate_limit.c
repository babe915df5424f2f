#include "config/keys.h"
#include "filter/rate_limit.h"
#include "unit.h"

static bool admits(const struct filter *filter, const char *ip)
{
    struct address address;

    ck_assert(address_from_host(&address, ip, 0));

    struct request request = {.ip = ip_from_address(&address), .ip_text = slice_from(ip)};
    return !filter->methods->on_request(filter, &(struct filter_context){.request = &request}).error;
}

static const char *const lines[] = {"1/h", "1/h key=a/{client_ip}", "1/h key={query}"};

TEST_EACH(an_ipv6_network_is_one_client, i, COUNT_OF(lines))
{
    struct arena arena = {0};
    struct report report = {0};
    struct route_config route = {.section = {.name = "app", .type = &section_types[SECTION_ROUTE]}};
    struct setting setting = {.text = lines[i], .section = &route.section};

    route.rate_limit = &setting;

    const struct filter *filter = rate_limit_compile(&(struct filter_source){
        .arena = &arena, .report = &report, .route = &route, .scope = &(struct template_scope){0}});
    ck_assert(admits(filter, "2001:db8::1"));
    ck_assert(!admits(filter, "2001:db8::ffff:0:0:2"));
    ck_assert(admits(filter, "2001:db8:0:1::1"));
    ck_assert(admits(filter, "192.0.2.1"));
    ck_assert(admits(filter, "192.0.2.2"));
    arena_free(&arena);
}
