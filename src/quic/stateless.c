/*
 * A reset token is a MAC of the connection id. A Retry's token is
 *
 *     MARK  TIME  ORIGINAL_ID  MAC
 *
 * where the MAC also covers the client's address and port, and the id that it was told to come back with.
 * Nothing in it is news to whoever saw the Initial, so it needs no cipher, and no nonce that could repeat.
 */
#include "quic/stateless.h"

#include <netinet/in.h>
#include <openssl/evp.h>

#include "base/memory.h"
#include "base/random.h"
#include "loop/clock.h"
#include "process/handover.h"
#include "quic/protection.h"

enum {
    MAC_BYTES = NGTCP2_STATELESS_RESET_TOKENLEN,
    RETRY_LIFETIME_MS = 10 * 1000,
    MOST_CLOCK_LAG_MS = 1000, /* each thread's clock stands still for a turn of its loop */
    /* RFC 9000, section 10.3: up to 43 bytes, a reset is one byte shorter than what it answers. */
    LEAST_RESET_BYTES = NGTCP2_MIN_STATELESS_RESET_RANDLEN + NGTCP2_STATELESS_RESET_TOKENLEN,
    MOST_RESET_BYTES = 43,
    MOST_NUMBER_BYTES = 4, /* of a packet's number; the sample for its header's mask follows that many */
};

enum purpose { FOR_RESET, FOR_RETRY };

/* Tells our tokens from those that another server under this name gave out for later connections. */
static const uint8_t retry_mark[] = {0xb7, 'h', 'r', 1};

struct token_head {
    uint8_t mark[sizeof retry_mark], time_ms[sizeof(uint64_t)];
};

/* Plain bytes, which an upgrade hands on. */
static struct {
    uint8_t key[32];
    uint64_t epoch_ms; /* added to the clock, which would tell how long the machine has been up */
} secret;

static bool has_secret;

/* Those of OpenSSL that a flood would otherwise have made anew for each datagram. */
struct contexts {
    EVP_MAC_CTX *hmac;
    struct key retry_key;
};

static void free_contexts(void);

CONTEXT_SLOT(struct contexts, own_contexts, .stop = free_contexts, .stage = STOP_POOLS)

static void free_contexts(void)
{
    EVP_MAC_CTX_free(own_contexts()->hmac);
    own_contexts()->hmac = NULL;
    key_clear(&own_contexts()->retry_key);
}

bool stateless_init(void)
{
    if (!has_secret) {
        random_fill(&secret, sizeof secret);
        has_secret = true;
    }
    return suites_init();
}

static void save(struct handover *handover)
{
    if (has_secret)
        handover_add(handover, -1, (struct slice){(const char *)&secret, sizeof secret});
}

static void restore(struct handover_record record, struct report *report)
{
    (void)report;
    if (record.value.length != sizeof secret)
        return;
    memcpy(&secret, record.value.data, sizeof secret);
    has_secret = true;
}

HANDOVER_KIND(quic_secret_kind, .name = "quic-secret", .rank = 7, .save = save, .restore = restore)

/* Each part goes in after its length, so that no two lists read alike. */
static bool authenticate(enum purpose purpose, const ngtcp2_vec *parts, size_t count, uint8_t mac[MAC_BYTES])
{
    struct contexts *own = own_contexts();
    uint8_t message[128] = {(uint8_t)purpose};
    size_t length = 1;

    for (const ngtcp2_vec *part = parts; part < parts + count; part++) {
        ASSERT(part->len < sizeof message - length);
        message[length++] = (uint8_t)part->len;
        memcpy(message + length, part->base, part->len);
        length += part->len;
    }
    if (!own->hmac)
        own->hmac = EVP_MAC_CTX_dup(suite_initial()->hmac);
    return hmac_compute(own->hmac, slice_at(secret.key, sizeof secret.key), slice_at(message, length), mac,
                        MAC_BYTES);
}

static bool authenticate_retry(ngtcp2_vec body, const ngtcp2_addr *client, const ngtcp2_cid *id,
                               uint8_t mac[MAC_BYTES])
{
    const struct sockaddr_in *v4 = (const void *)client->addr;
    const struct sockaddr_in6 *v6 = (const void *)client->addr;
    bool is_v6 = client->addr->sa_family == AF_INET6;
    ngtcp2_vec parts[] = {
        body,
        vec_of(id->data, id->datalen),
        is_v6 ? vec_of(&v6->sin6_addr, sizeof v6->sin6_addr) : vec_of(&v4->sin_addr, sizeof v4->sin_addr),
        vec_of(is_v6 ? &v6->sin6_port : &v4->sin_port, sizeof(in_port_t)),
    };

    return authenticate(FOR_RETRY, parts, COUNT_OF(parts), mac);
}

static uint64_t token_time_ms(void)
{
    return clock_now_ms() + secret.epoch_ms;
}

static size_t length_or_none(ngtcp2_ssize result)
{
    return result < 0 ? 0 : (size_t)result;
}

/* RFC 9001, section 5.8. */
static struct key *retry_key(void)
{
    static const uint8_t bytes[] = {0xbe, 0x0c, 0x69, 0x0b, 0x9f, 0x66, 0x57, 0x5a,
                                    0x1d, 0x76, 0x6b, 0x54, 0xe3, 0x68, 0xc8, 0x4e};
    struct key *key = &own_contexts()->retry_key;

    if (!key->suite)
        key_set(key, suite_initial(), bytes);
    return key;
}

size_t stateless_write_retry(uint8_t *out, size_t room, const ngtcp2_pkt_hd *initial,
                             const ngtcp2_addr *client, const ngtcp2_cid *id)
{
    uint8_t token[sizeof(struct token_head) + NGTCP2_MAX_CIDLEN + MAC_BYTES];
    size_t length = sizeof(struct token_head) + initial->dcid.datalen;
    uint64_t now_ms = token_time_ms();

    /* A client would discard that Retry, and ngtcp2 asserts that there is none. */
    if (ngtcp2_cid_eq(id, &initial->dcid))
        return 0;
    memcpy(token, retry_mark, sizeof retry_mark);
    memcpy(token + offsetof(struct token_head, time_ms), &now_ms, sizeof now_ms);
    memcpy(token + sizeof(struct token_head), initial->dcid.data, initial->dcid.datalen);
    if (!authenticate_retry(vec_of(token, length), client, id, token + length))
        return 0;
    return length_or_none(ngtcp2_pkt_write_retry(
        out, room, NGTCP2_PROTO_VER_V1, &initial->scid, id, &initial->dcid, token, length + MAC_BYTES,
        protection_encrypt, &(ngtcp2_crypto_aead){.max_overhead = TAG_BYTES},
        &(ngtcp2_crypto_aead_ctx){retry_key()}));
}

static bool is_fresh(const uint8_t *token)
{
    uint64_t issued_ms;

    memcpy(&issued_ms, token + offsetof(struct token_head, time_ms), sizeof issued_ms);
    return token_time_ms() + MOST_CLOCK_LAG_MS - issued_ms <= MOST_CLOCK_LAG_MS + RETRY_LIFETIME_MS;
}

enum token_verdict stateless_check_token(const ngtcp2_pkt_hd *initial, const ngtcp2_addr *client,
                                         ngtcp2_cid *original)
{
    const size_t fixed = sizeof(struct token_head) + MAC_BYTES;
    const uint8_t *token = initial->token;
    uint8_t mac[MAC_BYTES];

    if (initial->tokenlen < fixed || initial->tokenlen > fixed + NGTCP2_MAX_CIDLEN ||
        memcmp(token, retry_mark, sizeof retry_mark) != 0)
        return TOKEN_NONE;

    size_t length = initial->tokenlen - MAC_BYTES;
    if (!is_fresh(token) || !authenticate_retry(vec_of(token, length), client, &initial->dcid, mac) ||
        CRYPTO_memcmp(mac, token + length, MAC_BYTES) != 0)
        return TOKEN_INVALID;
    ngtcp2_cid_init(original, token + sizeof(struct token_head), initial->tokenlen - fixed);
    return TOKEN_VALID;
}

size_t stateless_write_close(uint8_t *out, size_t room, const ngtcp2_pkt_hd *initial, uint64_t error_code)
{
    struct key_material material;
    struct key payload, mask;

    if (!derive_initial_keys(&initial->dcid, NULL, &material))
        return 0;
    key_set(&payload, suite_initial(), material.key);
    key_set(&mask, suite_initial(), material.mask_key);

    ngtcp2_ssize length = ngtcp2_pkt_write_connection_close(
        out, room, NGTCP2_PROTO_VER_V1, &initial->scid, &initial->dcid, error_code, NULL, 0,
        protection_encrypt, &(ngtcp2_crypto_aead){.max_overhead = TAG_BYTES},
        &(ngtcp2_crypto_aead_ctx){&payload}, material.iv, protection_mask, &(ngtcp2_crypto_cipher){0},
        &(ngtcp2_crypto_cipher_ctx){&mask});
    key_clear(&payload);
    key_clear(&mask);
    return length_or_none(length);
}

/* RFC 9001, section 5.4. Returns the header's length, or 0. */
static size_t unmask(const struct key_material *material, uint8_t *packet, size_t number_at, uint64_t *number)
{
    uint8_t mask[NGTCP2_HP_SAMPLELEN];
    struct key key;

    key_set(&key, suite_initial(), material->mask_key);

    enum aead_result result = key_mask(&key, packet + number_at + MOST_NUMBER_BYTES, mask);
    key_clear(&key);
    if (result != AEAD_DONE)
        return 0;
    packet[0] ^= mask[0] & 0x0f;

    size_t number_bytes = (packet[0] & 0x03U) + 1;
    for (size_t i = 0; i < number_bytes; i++) {
        packet[number_at + i] ^= mask[1 + i];
        *number = *number << 8 | packet[number_at + i];
    }
    return number_at + number_bytes;
}

static bool open_in_place(const struct key_material *material, uint8_t *packet, size_t length,
                          size_t number_at)
{
    uint64_t number = 0;
    size_t header = unmask(material, packet, number_at, &number);
    uint8_t nonce[NONCE_BYTES];
    struct key key;

    nonce_make(nonce, material->iv, number);
    key_set(&key, suite_initial(), material->key);

    bool opens = header && key_open(&key, nonce, slice_at(packet, header),
                                    slice_at(packet + header, length - header), packet + header) == AEAD_DONE;
    key_clear(&key);
    return opens;
}

bool stateless_is_genuine(const ngtcp2_pkt_hd *initial, const uint8_t *datagram, size_t length)
{
    ngtcp2_pkt_hd header;
    size_t number_at = length_or_none(ngtcp2_pkt_decode_hd_long(&header, datagram, length));
    struct key_material material;

    if (!number_at || header.version != NGTCP2_PROTO_VER_V1 || header.type != NGTCP2_PKT_INITIAL ||
        header.len > length - number_at || header.len < MOST_NUMBER_BYTES + NGTCP2_HP_SAMPLELEN ||
        !derive_initial_keys(&initial->dcid, &material, NULL))
        return false;

    size_t packet_length = number_at + header.len;
    uint8_t *packet = memory_take(packet_length);
    if (!packet)
        return false;
    memcpy(packet, datagram, packet_length);

    bool opens = open_in_place(&material, packet, packet_length, number_at);
    memory_give(packet, packet_length);
    return opens;
}

bool stateless_reset_token(const ngtcp2_cid *id, uint8_t token[NGTCP2_STATELESS_RESET_TOKENLEN])
{
    ngtcp2_vec only = vec_of(id->data, id->datalen);

    return authenticate(FOR_RESET, &only, 1, token);
}

size_t stateless_write_reset(uint8_t *out, size_t room, const ngtcp2_cid *id, size_t provoking_length)
{
    uint8_t token[NGTCP2_STATELESS_RESET_TOKENLEN], noise[MOST_RESET_BYTES];

    if (provoking_length <= LEAST_RESET_BYTES || !stateless_reset_token(id, token))
        return 0;

    size_t noise_length = LESSER(provoking_length - 1, MOST_RESET_BYTES) - sizeof token;
    random_fill(noise, noise_length);
    return length_or_none(ngtcp2_pkt_write_stateless_reset(out, room, token, noise, noise_length));
}

size_t stateless_write_versions(uint8_t *out, size_t room, const ngtcp2_version_cid *received)
{
    static const uint32_t versions[] = {NGTCP2_PROTO_VER_V1};
    const uint8_t fixed_bit = 0x40;

    return length_or_none(ngtcp2_pkt_write_version_negotiation(
        out, room, fixed_bit, received->scid, received->scidlen, received->dcid, received->dcidlen, versions,
        COUNT_OF(versions)));
}
