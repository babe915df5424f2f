#include "http/sample.h"
#include "http1/hop.h"

static const struct {
    const char *fields, *kept;
    enum http_version version;
    bool keep_alive;
} cases[] = {
    {"A: 1", "A: 1", HTTP_1_1, true},
    {"A: 1", "A: 1", HTTP_1_0, false},
    {"Connection: Keep-Alive\nKeep-Alive: 5", "", HTTP_1_0, true},
    {"Connection: keep-alive\nConnection: ,CLOSE", "", HTTP_1_1, false},
    {"A: 1\nConnection: a\nB: 2\na: 3", "B: 2", HTTP_1_1, true},
    {"Connection: host, content-length\nHost: a\nContent-Length: 1", "Host: a\nContent-Length: 1", HTTP_1_1,
     true},
    {"Connection: upgrade\nUpgrade: websocket", "Upgrade: websocket", HTTP_1_1, true},
    {"Connection: upgrade\nUpgrade: websocket", "", HTTP_1_0, false},
    {"Connection: upgrade\nUpgrade: websocket, h2c", "", HTTP_1_1, true},
    {"Upgrade: websocket", "", HTTP_1_1, true},
};

TEST_EACH(what_describes_the_connection_is_taken_out, i, COUNT_OF(cases))
{
    struct head *head = sample_request_head("GET", "/", cases[i].fields);
    bool keep_alive;

    head->version = cases[i].version;
    ck_assert_int_eq(hop_fields_take(head, &keep_alive), HTTP_OK);
    ck_assert_str_eq(sample_fields(head), cases[i].kept);
    ck_assert_int_eq(keep_alive, cases[i].keep_alive);
    ck_assert_int_eq(head->upgrades, head_has(head, FIELD_UPGRADE));
}

TEST(a_server_may_switch_only_to_what_was_offered)
{
    struct head *request = sample_request_head("GET", "/", "Upgrade: irc/2, websocket");

    request->upgrades = true;
    ck_assert(hop_upgrade_was_offered(request, sample_response_head(101, "Upgrade: WebSocket")));
    ck_assert(!hop_upgrade_was_offered(request, sample_response_head(101, "Upgrade: websocket, h2c")));
    ck_assert(!hop_upgrade_was_offered(request, sample_response_head(101, "")));
}
