#include <openssl/crypto.h>
#include <openssl/err.h>
#include <stdlib.h>

#include "config/fixture.h"
#include "tls/record_layer.h"

enum { FIRST_SUITE = 0x1301, SUITE_COUNT = 3, FULL = 1 << 14, NONE = -1 };

/* A record's plaintext ends with its type. */
#define DATA "\x17"
#define ALERT "\x15"
#define HANDSHAKE "\x16"
#define UPDATE "\x18\0\0\1\0" HANDSHAKE
#define UPDATE_BOTH "\x18\0\0\1\1" HANDSHAKE
#define CLOSE "\1\0" ALERT
#define CANCEL "\1\x5a" ALERT

/* One direction as the client has it. It borrows no context, so it shares nothing with the layer. */
struct side {
    struct key key;
    uint8_t secret[MOST_SECRET_BYTES], iv[NONCE_BYTES];
    uint64_t sequence;
};

struct pair {
    struct record_layer layer;
    struct side sending, receiving;
    struct buffer wire, input, sealed;
};

static void key_side(struct side *side, const struct suite *suite, bool updates)
{
    struct derivation derivation = derivation_begin(suite);
    uint8_t key[MOST_KEY_BYTES];

    if (updates)
        derivation_expand(&derivation, side->secret, SLICE("tls13 traffic upd"), side->secret,
                          suite->secret_bytes);
    derivation_expand(&derivation, side->secret, SLICE("tls13 key"), key, suite->key_bytes);
    derivation_expand(&derivation, side->secret, SLICE("tls13 iv"), side->iv, NONCE_BYTES);
    ck_assert(derivation_end(&derivation));
    key_clear(&side->key);
    key_set(&side->key, suite, key);
    side->sequence = 0;
}

static void destroy_pair(void *context)
{
    struct pair *pair = context;

    record_layer_clear(&pair->layer);
    key_clear(&pair->sending.key);
    key_clear(&pair->receiving.key);
    buffer_clear(&pair->wire);
    buffer_clear(&pair->input);
    buffer_clear(&pair->sealed);
}

/* The number chooses the suite and the secrets. */
static struct pair *create_pair(int number)
{
    struct pair *pair = arena_defer(fixture_arena(), destroy_pair, ARENA_NEW(fixture_arena(), struct pair));

    ck_assert(suites_init());

    const struct suite *suite = suite_find((uint16_t)(FIRST_SUITE + number % SUITE_COUNT));
    memcpy(pair->sending.secret, &number, sizeof number);
    memcpy(pair->receiving.secret, &(int){~number}, sizeof number);
    key_side(&pair->sending, suite, false);
    key_side(&pair->receiving, suite, false);
    ck_assert(record_keys_set(&pair->layer.in, suite, pair->sending.secret));
    ck_assert(record_keys_set(&pair->layer.out, suite, pair->receiving.secret));
    return pair;
}

static void write_padded(struct pair *pair, struct slice plain, size_t padding)
{
    static const char zeros[2 * FULL];
    size_t length = plain.length + padding + TAG_BYTES;
    const uint8_t header[] = {23, 3, 3, (uint8_t)(length >> 8), (uint8_t)length};
    uint8_t nonce[NONCE_BYTES];

    nonce_make(nonce, pair->sending.iv, pair->sending.sequence++);
    buffer_append(&pair->wire, slice_at(header, sizeof header));
    ck_assert(key_seal(&pair->sending.key, nonce, slice_at(header, sizeof header), plain,
                       slice_at(zeros, padding),
                       (uint8_t *)buffer_reserve(&pair->wire, length)) == AEAD_DONE);
    buffer_commit(&pair->wire, length);
}

static void write_record(struct pair *pair, struct slice plain)
{
    write_padded(pair, plain, 0);
    if (slice_equal(plain, SLICE(UPDATE)) || slice_equal(plain, SLICE(UPDATE_BOTH)))
        key_side(&pair->sending, pair->sending.key.suite, true);
}

static enum transport_state deliver(struct pair *pair, size_t piece_bytes)
{
    enum transport_state state = TRANSPORT_OPEN;

    while (state == TRANSPORT_OPEN && buffer_length(&pair->wire)) {
        struct slice piece = slice_take(buffer_slice(&pair->wire), piece_bytes);
        state = record_layer_open(&pair->layer, piece, &pair->input, &pair->sealed);
        buffer_consume(&pair->wire, piece.length);
    }
    return state;
}

static enum transport_state converse(struct pair *pair, struct slice plain, int count)
{
    while (count--)
        write_record(pair, plain);
    return deliver(pair, SIZE_MAX);
}

/* The plaintext of the server's next record, until the next call. */
static struct slice read_record(struct pair *pair)
{
    static uint8_t plain[FULL + 1];
    struct slice sealed = buffer_slice(&pair->sealed);
    uint8_t nonce[NONCE_BYTES];

    ck_assert(slice_starts_with(sealed, SLICE("\x17\3\3")));

    size_t length = (size_t)(uint8_t)sealed.data[3] << 8 | (uint8_t)sealed.data[4];
    ck_assert_uint_le(length, sizeof plain + TAG_BYTES);
    nonce_make(nonce, pair->receiving.iv, pair->receiving.sequence++);
    ck_assert(key_open(&pair->receiving.key, nonce, slice_take(sealed, RECORD_HEADER_BYTES),
                       slice_at(sealed.data + RECORD_HEADER_BYTES, length), plain) == AEAD_DONE);
    buffer_consume(&pair->sealed, RECORD_HEADER_BYTES + length);
    if (slice_equal(slice_at(plain, length - TAG_BYTES), SLICE(UPDATE)))
        key_side(&pair->receiving, pair->receiving.key.suite, true);
    return slice_at(plain, length - TAG_BYTES);
}

static void seal(struct pair *pair, struct slice data)
{
    ck_assert_int_eq(record_layer_seal(&pair->layer, data, &pair->sealed), SEAL_DONE);
}

static bool is_wiped(const struct record_keys *keys)
{
    static const char zeros[sizeof *keys];

    return slice_equal(slice_at(keys, sizeof *keys), slice_at(zeros, sizeof zeros));
}

/* That alert is the last that it ever seals. */
static void assert_failed(struct pair *pair, int alert)
{
    if (alert != NONE)
        ck_assert(slice_equal(read_record(pair), slice_at((uint8_t[]){2, (uint8_t)alert, 21}, 3)));
    ck_assert(is_wiped(&pair->layer.in) && is_wiped(&pair->layer.out));
    ck_assert_int_eq(record_layer_seal(&pair->layer, SLICE("a"), &pair->sealed), SEAL_BROKEN);
    seal(pair, NO_SLICE);
    ck_assert_int_eq(converse(pair, SLICE("a" DATA), 1), TRANSPORT_BROKEN);
    ck_assert_uint_eq(buffer_length(&pair->sealed), 0);
    ck_assert_uint_eq(ERR_peek_error(), 0);
}

static struct slice unhex(const char *text)
{
    size_t length = strlen(text) / 2;
    uint8_t *bytes = ARENA_ARRAY(fixture_arena(), uint8_t, length);

    ck_assert(OPENSSL_hexstr2buf_ex(bytes, length, NULL, text, '\0'));
    return slice_at(bytes, length);
}

TEST_EACH(the_records_are_those_of_rfc_8448_section_3, i, 2)
{
    struct slice data = unhex("000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f20212223242526"
                              "2728292a2b2c2d2e2f3031");
    struct slice client_secret = unhex("9e40646ce79a7f9dc05af8889bce6552875afa0b06df0087f792ebb7c17504a5");
    struct slice server_secret = unhex("a11af9f05531f856ad47116b45a950328204b4f44bfb6b3a4b4f1f3fcb631643");
    struct pair *pair = create_pair(0);

    ck_assert(record_keys_set(&pair->layer.in, suite_initial(), (const uint8_t *)client_secret.data));
    ck_assert(record_keys_set(&pair->layer.out, suite_initial(), (const uint8_t *)server_secret.data));
    pair->layer.out.sequence = 1; /* after the ticket */
    buffer_append(&pair->wire,
                  unhex("1703030043a23f7054b62c94d0affafe8228ba55cbefacea42f914aa66bcab3f2b9819a8a5b4"
                        "6b395bd54a9a20441e2b62974e1f5a6292a2977014bd1e3deae63aeebb21694915e4"
                        "1703030013c9872760655666b74d7ff1153efd6db6d0b0e3"));
    ck_assert_int_eq(deliver(pair, i ? 1 : SIZE_MAX), TRANSPORT_ENDED);
    ck_assert(slice_equal(buffer_slice(&pair->input), data));
    seal(pair, data);
    seal(pair, NO_SLICE);
    ck_assert(slice_equal(buffer_slice(&pair->sealed),
                          unhex("17030300432e937e11ef4ac740e538ad36005fc4a46932fc3225d05f82aa1b36e30efaf97d90"
                                "e6dffc602dcb501a59a8fcc49c4bf2e5f0a21c0047c2abf332540dd032e167c2955d"
                                "1703030013b58fd67166ebf599d24720cfbe7efa7a8864a9")));
    ck_assert(is_wiped(&pair->layer.in) && is_wiped(&pair->layer.out));
}

#define TEXT(literal)                \
    {                                \
        literal, sizeof(literal) - 1 \
    }

static const struct {
    struct slice records[2];
    int alert;
} faults[] = {
    {{TEXT("")}, 20},
    {{TEXT("\0\0\0")}, 10},
    {{TEXT("\1\x14")}, 10}, /* change_cipher_spec */
    {{TEXT("a\x18")}, 10},
    {{TEXT(ALERT)}, 10},
    {{TEXT(HANDSHAKE)}, 10},
    {{TEXT("\1" ALERT)}, 10},
    {{TEXT("\1\x5a\1\0" ALERT)}, 10},
    {{TEXT("\2\x28" ALERT)}, NONE},
    {{TEXT("\1\xfe" ALERT)}, NONE},
    {{TEXT("\1\0\0\1" HANDSHAKE)}, 10}, /* a ClientHello */
    {{TEXT("\x18\0\0\0" HANDSHAKE)}, 50},
    {{TEXT("\x18\1\0\1" HANDSHAKE)}, 50},
    {{TEXT("\x18\0\0\1\2" HANDSHAKE)}, 47},
    {{TEXT("\x18\0\0\1\0\x18" HANDSHAKE)}, 10},
    {{TEXT("\x18\0\0\1" HANDSHAKE), TEXT("\0\x18" HANDSHAKE)}, 10},
    {{TEXT("\x18" HANDSHAKE), TEXT("a" DATA)}, 10},
    {{TEXT("\x18\0\0\1" HANDSHAKE), TEXT(CLOSE)}, 10},
};

TEST_EACH(a_faulty_record_ends_both_directions_after_the_data_before_it, i, COUNT_OF(faults))
{
    struct pair *pair = create_pair(i);

    write_record(pair, SLICE("before" DATA));
    for (size_t k = 0; k < 2 && faults[i].records[k].data; k++)
        write_record(pair, faults[i].records[k]);
    ck_assert_int_eq(converse(pair, SLICE("after" DATA), 1), TRANSPORT_BROKEN);
    assert_failed(pair, faults[i].alert);
    ck_assert_str_eq(buffer_string(&pair->input), "before");
}

TEST_EACH(no_changed_bit_lets_a_byte_through, i, SUITE_COUNT)
{
    for (size_t bit = 0; bit < (size_t)8 * (6 + RECORD_OVERHEAD_BYTES); bit++) {
        struct pair *pair = create_pair(i);
        size_t at = bit / 8;
        write_record(pair, SLICE("secret" DATA));
        ((uint8_t *)pair->wire.data)[at] ^= (uint8_t)(1 << bit % 8);
        write_padded(pair, SLICE(DATA), FULL); /* for a length that has grown */
        ck_assert_int_eq(deliver(pair, SIZE_MAX), TRANSPORT_BROKEN);
        assert_failed(pair, at == 0 ? 10 : at < 3 ? 50 : bit == 3 * 8 + 7 ? 22 : 20);
        ck_assert_uint_eq(buffer_length(&pair->input), 0);
        buffer_clear(&pair->input);
    }
}

TEST(a_replayed_record_is_a_forgery)
{
    struct pair *pair = create_pair(0);

    write_record(pair, SLICE("once" DATA));
    pair->sending.sequence--;
    ck_assert_int_eq(converse(pair, SLICE("once" DATA), 1), TRANSPORT_BROKEN);
    assert_failed(pair, 20);
    ck_assert_str_eq(buffer_string(&pair->input), "once");
}

TEST_EACH(a_record_may_be_just_so_long, i, 2)
{
    static char plain[FULL + 2];
    struct pair *pair = create_pair(0);

    memset(plain, 23, sizeof plain);
    write_padded(pair, slice_at(plain, FULL + 1), 239);
    ck_assert_int_eq(deliver(pair, 1000), TRANSPORT_OPEN);
    write_padded(pair, slice_at(plain, i ? FULL + 1 : FULL + 2), i ? 240 : 0);
    ck_assert_int_eq(deliver(pair, 1000), TRANSPORT_BROKEN);
    assert_failed(pair, 22);
    ck_assert_uint_eq(buffer_length(&pair->input), FULL);
}

static const struct {
    struct slice record;
    int most;
} floods[] = {{TEXT(DATA), 32}, {TEXT(CANCEL), 4}, {TEXT(UPDATE), 32}, {TEXT(UPDATE_BOTH), 32}};

TEST_EACH(records_without_data_are_bounded_and_get_no_reply, i, COUNT_OF(floods))
{
    struct pair *pair = create_pair(i);

    ck_assert_int_eq(converse(pair, floods[i].record, floods[i].most), TRANSPORT_OPEN);
    ck_assert_int_eq(converse(pair, SLICE("a" DATA), 1), TRANSPORT_OPEN);
    ck_assert_int_eq(converse(pair, floods[i].record, floods[i].most), TRANSPORT_OPEN);
    ck_assert_uint_eq(buffer_length(&pair->sealed), 0);
    ck_assert_int_eq(converse(pair, floods[i].record, 1), TRANSPORT_BROKEN);
    assert_failed(pair, 10);
}

TEST(a_mix_of_them_is_bounded_too)
{
    struct pair *pair = create_pair(0);

    for (int i = 0; i < 33; i++) {
        write_record(pair, SLICE(DATA));
        write_record(pair, SLICE(CANCEL));
        write_record(pair, SLICE(UPDATE));
    }
    ck_assert_int_eq(deliver(pair, SIZE_MAX), TRANSPORT_BROKEN);
}

TEST(a_client_that_only_downloads_may_update_for_ever_and_one_reply_serves_many)
{
    struct pair *pair = create_pair(0);

    for (int round = 0; round < 3; round++) {
        ck_assert_int_eq(converse(pair, SLICE(UPDATE_BOTH), 31), TRANSPORT_OPEN);
        ck_assert_int_eq(converse(pair, SLICE(UPDATE), 1), TRANSPORT_OPEN);
        seal(pair, SLICE("a"));
        seal(pair, SLICE("b"));
        ck_assert(slice_equal(read_record(pair), SLICE(UPDATE)));
        ck_assert(slice_equal(read_record(pair), SLICE("a" DATA)));
        ck_assert(slice_equal(read_record(pair), SLICE("b" DATA)));
    }
}

TEST_EACH(a_key_is_replaced_before_its_limit_even_within_one_write, i, SUITE_COUNT)
{
    static const char data[FULL + 1];
    struct pair *pair = create_pair(i);

    pair->layer.out.sequence = pair->receiving.sequence = (i < 2 ? 1ULL << 23 : 1ULL << 62) - 2;
    seal(pair, slice_at(data, sizeof data));
    ck_assert_uint_eq(read_record(pair).length, FULL + 1);
    ck_assert(slice_equal(read_record(pair), SLICE(UPDATE)));
    ck_assert(slice_equal(read_record(pair), SLICE("\0" DATA)));
}

TEST(the_clients_numbers_never_wrap)
{
    struct pair *pair = create_pair(0);

    pair->layer.in.sequence = pair->sending.sequence = UINT64_MAX - 1;
    ck_assert_int_eq(converse(pair, SLICE("a" DATA), 3), TRANSPORT_BROKEN);
    assert_failed(pair, 80);
    ck_assert_str_eq(buffer_string(&pair->input), "a");
}

TEST(nothing_is_sealed_after_memory_has_run_out)
{
    struct pair *pair = create_pair(0);

    /* No buffer grows so far, so the bytes are never read. */
    ck_assert_int_eq(record_layer_seal(&pair->layer, slice_at("", 1 << 30), &pair->sealed), SEAL_BROKEN);
    buffer_clear(&pair->sealed);
    assert_failed(pair, NONE);
}

TEST(the_socket_may_end_only_between_records)
{
    for (size_t sent = 0; sent <= 1 + RECORD_OVERHEAD_BYTES; sent++) {
        struct pair *pair = create_pair(0);
        write_record(pair, SLICE("a" DATA));
        buffer_truncate(&pair->wire, sent);
        ck_assert_int_eq(deliver(pair, SIZE_MAX), TRANSPORT_OPEN);
        ck_assert_int_eq(record_layer_open(&pair->layer, SLICE(""), &pair->input, &pair->sealed),
                         sent % (1 + RECORD_OVERHEAD_BYTES) ? TRANSPORT_BROKEN : TRANSPORT_ENDED);
    }
}

TEST(what_follows_the_clients_close_is_ignored_and_it_is_still_answered)
{
    struct pair *pair = create_pair(0);

    write_record(pair, SLICE(CANCEL));
    write_record(pair, SLICE(CLOSE));
    ck_assert_int_eq(converse(pair, SLICE("late" DATA), 1), TRANSPORT_ENDED);
    ck_assert_uint_eq(buffer_length(&pair->input), 0);
    seal(pair, SLICE("a"));
    ck_assert(slice_equal(read_record(pair), SLICE("a" DATA)));
}

TEST(nothing_follows_our_close_but_the_client_is_still_heard)
{
    struct pair *pair = create_pair(0);

    seal(pair, NO_SLICE);
    seal(pair, NO_SLICE);
    write_record(pair, SLICE(UPDATE_BOTH));
    ck_assert_int_eq(converse(pair, SLICE("a" DATA), 1), TRANSPORT_OPEN);
    ck_assert_str_eq(buffer_string(&pair->input), "a");
    ck_assert_int_eq(converse(pair, SLICE(ALERT), 1), TRANSPORT_BROKEN);
    ck_assert(slice_equal(read_record(pair), SLICE(CLOSE)));
    assert_failed(pair, NONE);
}

TEST(the_spare_is_wiped_with_the_key_that_it_copied)
{
    struct pair *pair = create_pair(0);
    const struct key *spare = key_borrow(&pair->layer.out.key, false);

    seal(pair, SLICE("a"));
    ck_assert(spare != &pair->layer.out.key && spare->context);
    record_layer_clear(&pair->layer);
    ck_assert(!spare->context);
    ck_assert_mem_eq(spare->bytes, (uint8_t[MOST_KEY_BYTES]){0}, MOST_KEY_BYTES);
}

TEST(only_so_many_busy_keys_keep_a_context_and_a_closed_one_makes_room)
{
    struct pair *pairs[513];

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        pairs[i] = create_pair((int)i);
        seal(pairs[i], SLICE("young"));
        ck_assert(!pairs[i]->layer.out.key.context);
        pairs[i]->layer.out.sequence = 16;
        seal(pairs[i], SLICE("busy"));
        ck_assert((pairs[i]->layer.out.key.context != NULL) == (i < 512));
    }
    record_layer_clear(&pairs[0]->layer);
    seal(pairs[512], SLICE("busy"));
    ck_assert(pairs[512]->layer.out.key.context);
}

/* A KeyUpdate in pieces of that size. */
static void write_split_update(struct pair *pair, size_t piece_bytes, bool asks)
{
    for (struct slice rest = slice_take(asks ? SLICE(UPDATE_BOTH) : SLICE(UPDATE), KEY_UPDATE_BYTES);
         rest.length;) {
        struct slice piece = slice_take(rest, piece_bytes);
        char plain[KEY_UPDATE_BYTES + 1];
        memcpy(plain, piece.data, piece.length);
        plain[piece.length] = *HANDSHAKE;
        write_padded(pair, slice_at(plain, piece.length + 1), piece_bytes);
        rest = slice_skip(rest, piece.length);
    }
    key_side(&pair->sending, pair->sending.key.suite, true);
}

static void echo_at_random(struct pair *pair, unsigned *seed)
{
    static char plain[FULL + 1];
    size_t length = 1 + (size_t)rand_r(seed) % (rand_r(seed) % 16 ? 40 : FULL);
    bool updates = rand_r(seed) % 32 == 0, asks = updates && rand_r(seed) % 2;

    if (updates)
        write_split_update(pair, 1 + (size_t)rand_r(seed) % KEY_UPDATE_BYTES, asks);
    memset(plain, rand_r(seed) % 3, length); /* zeros too, which must not pass for padding */
    plain[(size_t)rand_r(seed) % length] = (char)rand_r(seed);
    plain[length] = *DATA;
    write_padded(pair, slice_at(plain, length + 1), (size_t)rand_r(seed) % 100);
    ck_assert_int_eq(deliver(pair, 1 + (size_t)rand_r(seed) % (2 * length + 200)), TRANSPORT_OPEN);
    seal(pair, buffer_slice(&pair->input));
    buffer_clear(&pair->input);
    ck_assert(!asks || slice_equal(read_record(pair), SLICE(UPDATE)));
    ck_assert(slice_equal(read_record(pair), slice_at(plain, length + 1)));
    ck_assert_uint_eq(buffer_length(&pair->sealed), 0);
}

TEST(connections_that_take_turns_each_get_their_own_data_back)
{
    struct pair *pairs[40];
    unsigned seed = 1;

    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        pairs[i] = create_pair((int)i);
    for (int round = 0; round < 3000; round++)
        echo_at_random(pairs[(size_t)rand_r(&seed) % COUNT_OF(pairs)], &seed);
}
