/*
 * Each direction is open for as long as it has keys, and its keys are wiped as it closes:
 *
 *     in   Closed by the client's close_notify. Until then a record holds data, an alert, or a piece of a
 *          KeyUpdate, which is the only handshake message that a client may still send.
 *     out  Closed by our own. A KeyUpdate goes ahead of the next data when the client has asked for one, or
 *          the key has sealed all that it may. So reading writes nothing, but for one last alert.
 *
 * Any failure closes both, be it the client's fault or a lack of memory. A nonce is made in one place, which
 * counts it as used, and only a new secret starts the count again.
 *
 * It accepts what OpenSSL accepts, except that KeyUpdates are bounded and no other record may split one.
 */
#include "tls/record_layer.h"

#include <openssl/crypto.h>

enum content_type { ALERT = 21, HANDSHAKE = 22, APPLICATION_DATA = 23 };

enum alert_level { WARNING = 1, FATAL = 2 };

enum alert {
    CLOSE_NOTIFY = 0,
    UNEXPECTED_MESSAGE = 10,
    BAD_RECORD_MAC = 20,
    RECORD_OVERFLOW = 22,
    ILLEGAL_PARAMETER = 47,
    DECODE_ERROR = 50,
    INTERNAL_ERROR = 80,
    USER_CANCELED = 90,
    /* These two are never sent. */
    NO_ALERT = 256,
    CLIENT_FAILED,
};

enum {
    MOST_CONTENT_BYTES = 1 << 14,
    MOST_BODY_BYTES = MOST_CONTENT_BYTES + 256,
    MESSAGE_HEADER_BYTES = 4,
    KEY_UPDATE = 24,
    /* Each of these is a bound on so many in a row. Data in either direction ends a row of updates. */
    MOST_EMPTY_RECORDS = 32,
    MOST_WARNINGS = 4,
    MOST_UPDATES = 32,
    /* From this record on, a key is worth a context of its own. */
    BUSY_SEQUENCE = 16,
};

/* Keys */

void record_keys_clear(struct record_keys *keys)
{
    key_clear_borrower(&keys->key);
    OPENSSL_cleanse(keys, sizeof *keys);
}

/* Section 7.3. */
bool record_keys_set(struct record_keys *keys, const struct suite *suite, const uint8_t *secret)
{
    struct derivation derivation = derivation_begin(suite);
    uint8_t key[MOST_KEY_BYTES];

    record_keys_clear(keys);
    derivation_expand(&derivation, secret, HKDF_LABEL("key"), key, suite->key_bytes);
    derivation_expand(&derivation, secret, HKDF_LABEL("iv"), keys->iv, sizeof keys->iv);
    if (derivation_end(&derivation)) {
        key_set(&keys->key, suite, key);
        memcpy(keys->secret, secret, suite->secret_bytes);
    }
    OPENSSL_cleanse(key, sizeof key);
    return record_keys_are_set(keys);
}

/* Section 7.2. */
static bool update_keys(struct record_keys *keys)
{
    const struct suite *suite = keys->key.suite;
    struct derivation derivation = derivation_begin(suite);
    uint8_t next[MOST_SECRET_BYTES];

    derivation_expand(&derivation, keys->secret, HKDF_LABEL("traffic upd"), next, suite->secret_bytes);

    bool updated = derivation_end(&derivation) && record_keys_set(keys, suite, next);
    OPENSSL_cleanse(next, sizeof next);
    if (!updated)
        record_keys_clear(keys);
    return updated;
}

/* Section 5.3. Returns the key to use it with, or NULL if the numbers would wrap. */
static struct key *take_nonce(struct record_keys *keys, uint8_t nonce[NONCE_BYTES])
{
    if (keys->sequence == UINT64_MAX)
        return NULL;
    nonce_make(nonce, keys->iv, keys->sequence++);
    return key_borrow(&keys->key, keys->sequence > BUSY_SEQUENCE);
}

void record_layer_clear(struct record_layer *layer)
{
    record_keys_clear(&layer->in);
    record_keys_clear(&layer->out);
    buffer_clear(&layer->partial);
}

/* Sealing */

/* Section 5.2. Every record passes for application data, and has its true type at the end. */
bool record_seal(struct record_keys *keys, uint8_t type, struct slice content, uint8_t *out)
{
    size_t length = content.length + 1 + TAG_BYTES;
    const uint8_t header[] = {APPLICATION_DATA, 3, 3, (uint8_t)(length >> 8), (uint8_t)length};
    uint8_t nonce[NONCE_BYTES];
    struct key *key = take_nonce(keys, nonce);

    memcpy(out, header, sizeof header);
    return key && key_seal(key, nonce, slice_at(header, sizeof header), content, slice_at(&type, 1),
                           out + sizeof header) == AEAD_DONE;
}

static bool send_record(struct record_layer *layer, enum content_type type, struct slice content,
                        struct buffer *sealed)
{
    char *end = buffer_reserve(sealed, content.length + RECORD_OVERHEAD_BYTES);

    if (!end || !record_seal(&layer->out, type, content, (uint8_t *)end))
        return false;
    buffer_commit(sealed, content.length + RECORD_OVERHEAD_BYTES);
    return true;
}

static void close_output(struct record_layer *layer, enum alert alert, struct buffer *sealed)
{
    const uint8_t content[] = {alert == CLOSE_NOTIFY ? WARNING : FATAL, (uint8_t)alert};

    if (record_keys_are_set(&layer->out))
        send_record(layer, ALERT, slice_at(content, sizeof content), sealed);
    record_keys_clear(&layer->out);
}

/* Sections 4.6.3 and 5.5. The last record that a key may seal is kept for this message, or for an alert. */
static bool update_if_due(struct record_layer *layer, struct buffer *sealed)
{
    static const uint8_t message[KEY_UPDATE_BYTES] = {KEY_UPDATE, 0, 0, 1, false};

    if (!layer->owes_update && layer->out.sequence < layer->out.key.suite->most_sealed - 1)
        return true;
    layer->owes_update = false;
    return send_record(layer, HANDSHAKE, slice_at(message, sizeof message), sealed) &&
           update_keys(&layer->out);
}

static bool send_data(struct record_layer *layer, struct slice data, struct buffer *sealed)
{
    /* Growing record by record would copy what is sealed. */
    if (!buffer_reserve(sealed, data.length + (data.length / MOST_CONTENT_BYTES + 1) * RECORD_OVERHEAD_BYTES))
        return false;
    while (data.length) {
        struct slice content = slice_take(data, MOST_CONTENT_BYTES);
        if (!update_if_due(layer, sealed) || !send_record(layer, APPLICATION_DATA, content, sealed))
            return false;
        data = slice_skip(data, content.length);
    }
    layer->update_count = 0;
    return true;
}

enum seal_result record_layer_seal(struct record_layer *layer, struct slice data, struct buffer *sealed)
{
    if (!data.length) {
        close_output(layer, CLOSE_NOTIFY, sealed);
        return SEAL_DONE;
    }
    if (record_keys_are_set(&layer->out) && send_data(layer, data, sealed))
        return SEAL_DONE;
    record_layer_clear(layer);
    return SEAL_BROKEN;
}

/* Opening. Each step returns NO_ALERT, or else why the input ends. */

/* Section 6. An alert is never split, nor packed with another, and any unknown one is an error. */
static enum alert take_alert(struct record_layer *layer, const uint8_t *content, size_t length)
{
    if (length != 2)
        return UNEXPECTED_MESSAGE;
    if ((content[0] == WARNING || content[1] == USER_CANCELED) && ++layer->warning_count > MOST_WARNINGS)
        return UNEXPECTED_MESSAGE;
    return content[1] == USER_CANCELED ? NO_ALERT : content[1] == CLOSE_NOTIFY ? CLOSE_NOTIFY : CLIENT_FAILED;
}

/* Section 4.6.3. The keys change after it, so it may be split, but nothing may follow it in its record. */
static enum alert take_key_update(struct record_layer *layer, const uint8_t *content, size_t length)
{
    uint8_t *message = layer->message;

    if (!length || length > sizeof layer->message - layer->message_length)
        return UNEXPECTED_MESSAGE;
    memcpy(message + layer->message_length, content, length);
    layer->message_length += (uint8_t)length;
    if (layer->message_length < MESSAGE_HEADER_BYTES)
        return NO_ALERT;
    if (message[0] != KEY_UPDATE)
        return UNEXPECTED_MESSAGE;
    if (message[1] || message[2] || message[3] != 1)
        return DECODE_ERROR;
    if (layer->message_length < KEY_UPDATE_BYTES)
        return NO_ALERT;
    if (message[4] > 1)
        return ILLEGAL_PARAMETER;
    if (++layer->update_count > MOST_UPDATES)
        return UNEXPECTED_MESSAGE;
    layer->message_length = 0;
    layer->owes_update |= message[4];
    return update_keys(&layer->in) ? NO_ALERT : INTERNAL_ERROR;
}

/* The content lies just past the end of `input`, and only data is committed. */
static enum alert take_content(struct record_layer *layer, uint8_t type, const uint8_t *content,
                               size_t length, struct buffer *input)
{
    if (length > MOST_CONTENT_BYTES)
        return RECORD_OVERFLOW;
    if (layer->message_length && type != HANDSHAKE)
        return UNEXPECTED_MESSAGE;
    if (type == APPLICATION_DATA && !length)
        return ++layer->empty_count > MOST_EMPTY_RECORDS ? UNEXPECTED_MESSAGE : NO_ALERT;
    layer->empty_count = 0;
    if (type == ALERT)
        return take_alert(layer, content, length);
    layer->warning_count = 0;
    if (type == HANDSHAKE)
        return take_key_update(layer, content, length);
    if (type != APPLICATION_DATA)
        return UNEXPECTED_MESSAGE;
    layer->update_count = 0;
    buffer_commit(input, length);
    return NO_ALERT;
}

static enum alert open_record(struct record_layer *layer, struct slice record, struct buffer *input)
{
    if (record.length < RECORD_OVERHEAD_BYTES)
        return BAD_RECORD_MAC;

    size_t length = record.length - RECORD_HEADER_BYTES - TAG_BYTES;
    uint8_t *plain = (uint8_t *)buffer_reserve(input, length), nonce[NONCE_BYTES];
    struct key *key = take_nonce(&layer->in, nonce);
    if (!plain || !key)
        return INTERNAL_ERROR;

    enum aead_result result = key_open(key, nonce, slice_take(record, RECORD_HEADER_BYTES),
                                       slice_skip(record, RECORD_HEADER_BYTES), plain);
    if (result != AEAD_DONE)
        return result == AEAD_FORGED ? BAD_RECORD_MAC : INTERNAL_ERROR;
    /* Section 5.4: zeros pad it, after the type. */
    while (length && !plain[length - 1])
        length--;
    return length ? take_content(layer, plain[length - 1], plain, length - 1, input) : UNEXPECTED_MESSAGE;
}

/* How long the record is that starts with these bytes. Until its header is whole, as long as that. */
static size_t record_length(struct slice start)
{
    const uint8_t *header = (const uint8_t *)start.data;

    return RECORD_HEADER_BYTES +
           (start.length < RECORD_HEADER_BYTES ? 0 : (size_t)header[3] << 8 | header[4]);
}

static enum alert check_header(struct slice start)
{
    if (start.length < RECORD_HEADER_BYTES)
        return NO_ALERT;
    if (start.data[0] != APPLICATION_DATA)
        return UNEXPECTED_MESSAGE;
    if (start.data[1] != 3 || start.data[2] != 3)
        return DECODE_ERROR;
    return record_length(start) > RECORD_HEADER_BYTES + MOST_BODY_BYTES ? RECORD_OVERFLOW : NO_ALERT;
}

/* Takes the rest of a header or of a record off `received`. Only a record that arrives in pieces is copied.
 */
static enum alert receive(struct record_layer *layer, struct slice *received, struct buffer *input)
{
    struct buffer *partial = &layer->partial;
    size_t held = buffer_length(partial);
    struct slice record =
        slice_take(*received, record_length(held ? buffer_slice(partial) : *received) - held);

    *received = slice_skip(*received, record.length);
    if (held || record.length < record_length(record)) {
        buffer_append(partial, record);
        if (partial->failed)
            return INTERNAL_ERROR;
        record = buffer_slice(partial);
    }

    enum alert alert = check_header(record);
    if (alert != NO_ALERT || record.length < record_length(record))
        return alert;
    alert = open_record(layer, record, input);
    buffer_clear(partial);
    return alert;
}

enum transport_state record_layer_open(struct record_layer *layer, struct slice received,
                                       struct buffer *input, struct buffer *sealed)
{
    if (!record_keys_are_set(&layer->in))
        return TRANSPORT_BROKEN;
    /* So many clients leave out close_notify that only a cut inside a record can be held against one. */
    if (!received.length)
        return buffer_length(&layer->partial) ? TRANSPORT_BROKEN : TRANSPORT_ENDED;

    /* Growing record by record would copy what is opened. */
    enum alert alert =
        buffer_reserve(input, buffer_length(&layer->partial) + received.length) ? NO_ALERT : INTERNAL_ERROR;
    while (alert == NO_ALERT && received.length)
        alert = receive(layer, &received, input);
    if (alert == NO_ALERT)
        return TRANSPORT_OPEN;
    if (alert == CLOSE_NOTIFY) {
        record_keys_clear(&layer->in);
        return TRANSPORT_ENDED;
    }
    if (alert != CLIENT_FAILED)
        close_output(layer, alert, sealed);
    record_layer_clear(layer);
    return TRANSPORT_BROKEN;
}
