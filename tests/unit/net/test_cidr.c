#include "net/cidr.h"
#include "unit.h"

static struct ip ip_of(const char *text)
{
    struct address address;

    ck_assert(address_from_host(&address, text, 0));
    return ip_from_address(&address);
}

static const char *const ranges[] = {"10.0.0.0/8", "10.1.2.3/23",     "10.1.2.7",
                                     "::/0",       "[2001:db8::]/33", "::1"};
static const struct {
    const char *ip;
    int bits;
} matches[] = {
    {"10.255.255.255", 96 + 8}, {"10.1.3.255", 96 + 23},  {"10.1.4.0", 96 + 8},
    {"10.1.2.7", 128},          {"::ffff:10.1.2.7", 128}, {"11.0.0.0", CIDR_NO_MATCH},
    {"2001:db8:7fff::1", 33},   {"2001:db8:8000::", 0},   {"::1", 128},
};

TEST_EACH(the_narrowest_range_of_the_same_family_matches, i, COUNT_OF(matches))
{
    struct arena arena = {0};
    struct report report = {0};
    struct cidr_set set = {0};
    struct ip ip = ip_of(matches[i].ip);

    for (size_t range = 0; range < COUNT_OF(ranges); range++)
        cidr_set_add(&set, &arena, ranges[range], (struct origin){0}, &report);
    ck_assert_uint_eq(report.errors, 0);
    ck_assert_int_eq(cidr_set_match(&set, &ip), matches[i].bits);
    arena_free(&arena);
}

static const char *const bad[] = {
    "", "all", "10.0.0/8", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/-1", "::/129", "10.0.0.0/8/8"};

TEST_EACH(a_bad_range_is_reported_and_holds_nothing, i, COUNT_OF(bad))
{
    struct arena arena = {0};
    struct report report = {0};
    struct cidr_set set = {0};
    struct ip ip = ip_of("10.0.0.0");

    cidr_set_add(&set, &arena, bad[i], (struct origin){0}, &report);
    ck_assert_uint_eq(report.errors, 1);
    ck_assert_int_eq(cidr_set_match(&set, &ip), CIDR_NO_MATCH);
    report_free(&report);
    arena_free(&arena);
}

static bool are_one_client(const char *a, const char *b)
{
    struct ip first = ip_of_one_client(ip_of(a)), second = ip_of_one_client(ip_of(b));

    return memcmp(&first, &second, sizeof first) == 0;
}

TEST(a_client_is_an_ipv4_address_or_an_ipv6_network)
{
    ck_assert(are_one_client("2001:db8::1", "2001:db8::ffff:0:0:2"));
    ck_assert(!are_one_client("2001:db8::1", "2001:db8:0:1::1"));
    ck_assert(!are_one_client("10.0.0.1", "10.0.0.2"));
}
