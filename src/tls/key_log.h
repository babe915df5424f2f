/* The traffic secrets of TLS 1.3, which OpenSSL gives out only as lines of its key log. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum encryption_level { LEVEL_INITIAL, LEVEL_HANDSHAKE, LEVEL_APPLICATION };

struct traffic_secret {
    enum encryption_level level;
    bool of_client;
    uint16_t suite; /* as TLS numbers them */
    const uint8_t *bytes;
    size_t length;
};

/* Calls `take` if the line holds one of the four secrets that a handshake yields, and then wipes its copy. */
void key_log_read(const SSL *ssl, const char *line,
                  void (*take)(void *context, const struct traffic_secret *secret), void *context);
