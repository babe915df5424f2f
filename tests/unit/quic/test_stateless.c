#include <netinet/in.h>

#include "base/context.h"
#include "process/handover_fixture.h"
#include "quic/stateless.h"
#include "quic/vectors.h"

enum { TOKEN_BYTES = NGTCP2_STATELESS_RESET_TOKENLEN };

/* A client that has had a Retry, and the Initial that it comes back with. */
struct retried {
    ngtcp2_sockaddr_union address;
    uint8_t retry[256];
    size_t retry_length;
    ngtcp2_pkt_hd again;
};

static ngtcp2_addr address_of(struct retried *client)
{
    return (ngtcp2_addr){&client->address.sa, sizeof client->address};
}

static void get_retry(struct retried *client, int family)
{
    ngtcp2_pkt_hd first = {.dcid = id_from_hex(SAMPLE_ID), .scid = id_from_hex("c1c2c3")};
    ngtcp2_cid id = id_from_hex("f067a5502a4262b5");
    size_t header = 7 + first.scid.datalen + id.datalen;

    *client = (struct retried){.address.in6.sin6_family = (sa_family_t)family};
    ck_assert(stateless_init());

    ngtcp2_addr address = address_of(client);
    client->retry_length = stateless_write_retry(client->retry, sizeof client->retry, &first, &address, &id);
    assert_hex(client->retry + 1, "0000000103c1c2c308f067a5502a4262b5");
    client->again = (ngtcp2_pkt_hd){
        .dcid = id, .token = client->retry + header, .tokenlen = client->retry_length - header - TAG_BYTES};
}

static enum token_verdict verdict_on(struct retried *client)
{
    ngtcp2_addr address = address_of(client);
    ngtcp2_cid original = {0}, expected = id_from_hex(SAMPLE_ID);
    enum token_verdict verdict = stateless_check_token(&client->again, &address, &original);

    ck_assert(ngtcp2_cid_eq(&original, &expected) == (verdict == TOKEN_VALID));
    return verdict;
}

static void assert_bound_to(struct retried *client, void *byte)
{
    *(uint8_t *)byte ^= 1;
    ck_assert_int_eq(verdict_on(client), TOKEN_INVALID);
    *(uint8_t *)byte ^= 1;
    ck_assert_int_eq(verdict_on(client), TOKEN_VALID);
}

TEST(a_token_is_bound_to_address_port_and_id)
{
    struct retried client;

    get_retry(&client, AF_INET);
    assert_bound_to(&client, &client.address.in.sin_addr);
    assert_bound_to(&client, &client.address.in.sin_port);
    assert_bound_to(&client, &client.again.dcid.data[7]);
    get_retry(&client, AF_INET6);
    assert_bound_to(&client, &client.address.in6.sin6_addr.s6_addr[15]);
    assert_bound_to(&client, &client.address.in6.sin6_port);
    client.address.in6.sin6_flowinfo = 7;
    ck_assert_int_eq(verdict_on(&client), TOKEN_VALID);
}

static const struct {
    int64_t age_ms;
    enum token_verdict verdict;
} ages[] = {{10000, TOKEN_VALID}, {10001, TOKEN_INVALID}, {-500, TOKEN_VALID}, {-5000, TOKEN_INVALID}};

TEST_EACH(a_token_lasts_ten_seconds_and_suits_a_thread_whose_clock_lags, i, COUNT_OF(ages))
{
    struct retried client;

    this_thread.now_ms = 100000;
    get_retry(&client, AF_INET);
    this_thread.now_ms += (uint64_t)ages[i].age_ms;
    ck_assert_int_eq(verdict_on(&client), ages[i].verdict);
}

TEST(no_changed_or_shortened_token_is_valid)
{
    struct retried client;

    get_retry(&client, AF_INET);

    uint8_t *token = (uint8_t *)client.again.token;
    for (size_t bit = 0; bit < 8 * client.again.tokenlen; bit++) {
        token[bit / 8] ^= (uint8_t)(1 << bit % 8);
        ck_assert_int_eq(verdict_on(&client), bit < 32 ? TOKEN_NONE : TOKEN_INVALID);
        token[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    while (client.again.tokenlen--)
        ck_assert_int_ne(verdict_on(&client), TOKEN_VALID);
}

/* The key and the nonce are those of RFC 9001, section 5.8. */
TEST(a_retry_has_the_tag_that_clients_check)
{
    struct retried client;
    uint8_t covered[sizeof client.retry + 9], none[1];
    struct key key;

    get_retry(&client, AF_INET);

    size_t length = client.retry_length - TAG_BYTES;
    memcpy(covered, from_hex("08" SAMPLE_ID).base, 9);
    memcpy(covered + 9, client.retry, length);
    key_set(&key, suite_initial(), from_hex("be0c690b9f66575a1d766b54e368c84e").base);
    ck_assert_int_eq(key_open(&key, from_hex("461599d35d632bf2239825bb").base, slice_at(covered, 9 + length),
                              slice_at(client.retry + length, TAG_BYTES), none),
                     AEAD_DONE);
    key_clear(&key);
}

TEST(only_an_intact_initial_is_genuine)
{
    uint8_t datagram[SAMPLE_INITIAL_BYTES + 10] = {0};
    ngtcp2_pkt_hd initial;

    seal_sample_initial(datagram);
    ck_assert_int_eq(ngtcp2_accept(&initial, datagram, sizeof datagram), 0);
    for (size_t at = 0; at < SAMPLE_INITIAL_BYTES; at++) {
        datagram[at] ^= 1;
        ck_assert(!stateless_is_genuine(&initial, datagram, sizeof datagram));
        datagram[at] ^= 1;
        ck_assert(!stateless_is_genuine(&initial, datagram, at + 1) || at + 1 == SAMPLE_INITIAL_BYTES);
    }
    ck_assert(stateless_is_genuine(&initial, datagram, sizeof datagram));
}

TEST(a_close_opens_under_the_servers_initial_keys)
{
    ngtcp2_pkt_hd initial = {.dcid = id_from_hex(SAMPLE_ID), .scid = id_from_hex("c1c2c3")}, answer;
    uint8_t packet[128], mask[NGTCP2_HP_SAMPLELEN];
    struct key_material material;
    struct key key;

    ck_assert(stateless_init() && derive_initial_keys(&initial.dcid, NULL, &material));

    size_t length = stateless_write_close(packet, sizeof packet, &initial, NGTCP2_CONNECTION_REFUSED);
    size_t number_at = (size_t)ngtcp2_pkt_decode_hd_long(&answer, packet, length), header = number_at + 1;
    ck_assert(ngtcp2_cid_eq(&answer.dcid, &initial.scid));
    key_set(&key, suite_initial(), material.mask_key);
    ck_assert_int_eq(key_mask(&key, packet + number_at + 4, mask), AEAD_DONE);
    key_clear(&key);
    packet[0] ^= mask[0] & 0x0f;
    packet[number_at] ^= mask[1];
    key_set(&key, suite_initial(), material.key);
    ck_assert_int_eq(key_open(&key, material.iv, slice_at(packet, header),
                              slice_at(packet + header, length - header), packet + header),
                     AEAD_DONE);
    key_clear(&key);
    assert_hex(packet + header, "1c02");
    ck_assert_uint_eq(stateless_write_close(packet, length - 1, &initial, NGTCP2_CONNECTION_REFUSED), 0);
}

TEST(a_reset_is_shorter_than_its_cause_and_ends_with_the_ids_own_token)
{
    ngtcp2_cid id = id_from_hex(SAMPLE_ID), longer = id_from_hex(SAMPLE_ID "00");
    uint8_t token[TOKEN_BYTES], other[TOKEN_BYTES], packet[128];

    ck_assert(stateless_init() && stateless_reset_token(&id, token) && stateless_reset_token(&longer, other));
    ck_assert_mem_ne(token, other, TOKEN_BYTES);
    for (size_t cause = 0; cause < 100; cause++) {
        size_t length = stateless_write_reset(packet, sizeof packet, &id, cause);
        ck_assert_uint_eq(length, cause <= 21 ? 0 : LESSER(cause - 1, 43));
        ck_assert(!length ||
                  (packet[0] >> 6 == 1 && memcmp(packet + length - TOKEN_BYTES, token, TOKEN_BYTES) == 0));
    }
}

TEST(the_offer_of_versions_swaps_the_ids)
{
    ngtcp2_version_cid received = {0x1a2a3a4a, from_hex("d1d2").base, 2, from_hex("51").base, 1};
    uint8_t packet[64];

    ck_assert_uint_eq(stateless_write_versions(packet, sizeof packet, &received), 14);
    assert_hex(packet, "c000000000015102d1d200000001");
}

#define RECORD "quic-secret - 40\n0123456789abcdef0123456789abcdef01234567"

/* The token pins the derivation too: a successor must be able to reset its predecessor's connections. */
TEST(the_secret_passes_through_an_upgrade)
{
    ngtcp2_cid id = id_from_hex(SAMPLE_ID);
    uint8_t token[TOKEN_BYTES];

    ck_assert_str_eq(fixture_hand_over(SLICE(HEADING RECORD)), "");
    ck_assert(stateless_init() && stateless_reset_token(&id, token));
    assert_hex(token, "78dbfb0e2c44071a5e7966e7adc7a04a");

    struct slice saved = fixture_saved();
    ck_assert_ptr_nonnull(memmem(saved.data, saved.length, RECORD, strlen(RECORD)));
}
