#include "http/sample.h"
#include "net/ip.h"

static const char *const cases[][2] = {
    {"0.10.100.255:1", "0.10.100.255"},
    {"[::ffff:192.0.2.1]:1", "192.0.2.1"},
    {"[2001:DB8:0:0::1]:1", "2001:db8::1"},
    {"[::1]:1", "::1"},
    {"unix:/a", "127.0.0.1"},
};

TEST_EACH(a_peer_is_written_in_its_usual_form, i, COUNT_OF(cases))
{
    struct endpoint endpoint;
    char room[IP_TEXT_BYTES];

    ck_assert_ptr_null(endpoint_parse(&endpoint, slice_from(cases[i][0]), ENDPOINT_BIND, NULL));

    struct ip ip = ip_from_address(&endpoint.address);
    ASSERT_TEXT(ip_format(&ip, room), cases[i][1]);
    ck_assert_int_eq(ip_is_v4(&ip), !strchr(cases[i][1], ':'));
}
