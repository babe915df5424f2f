#include "tls/key_log.h"

#include <openssl/ssl.h>

#include "base/macros.h"
#include "base/slice.h"

/* A line is "LABEL CLIENT_RANDOM SECRET", the last two in hexadecimal. */
void key_log_read(const SSL *ssl, const char *line,
                  void (*take)(void *context, const struct traffic_secret *secret), void *context)
{
    static const struct {
        const char *label;
        enum encryption_level level;
        bool of_client;
    } kinds[] = {
        {"CLIENT_HANDSHAKE_TRAFFIC_SECRET ", LEVEL_HANDSHAKE, true},
        {"SERVER_HANDSHAKE_TRAFFIC_SECRET ", LEVEL_HANDSHAKE, false},
        {"CLIENT_TRAFFIC_SECRET_0 ", LEVEL_APPLICATION, true},
        {"SERVER_TRAFFIC_SECRET_0 ", LEVEL_APPLICATION, false},
    };
    uint8_t bytes[EVP_MAX_MD_SIZE];

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct traffic_secret secret = {kinds[i].level, kinds[i].of_client, .bytes = bytes};
        if (!slice_starts_with(slice_from(line), slice_from(kinds[i].label)) ||
            !OPENSSL_hexstr2buf_ex(bytes, sizeof bytes, &secret.length, strrchr(line, ' ') + 1, '\0'))
            continue;
        secret.suite = SSL_CIPHER_get_protocol_id(SSL_get_current_cipher(ssl));
        take(context, &secret);
    }
    OPENSSL_cleanse(bytes, sizeof bytes);
}
