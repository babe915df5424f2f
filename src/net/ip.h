/* A peer's IP address. IPv4 is held in its IPv6-mapped form. */
#pragma once

#include "net/address.h"

struct ip {
    uint8_t bytes[16];
};

/* Where a TCP connection comes from and goes to. */
struct ends {
    struct ip source, destination;
    uint16_t source_port, destination_port;
};

extern const struct ip ip_loopback;

enum { IP_TEXT_BYTES = INET6_ADDRSTRLEN };

/* A peer on a unix socket counts as 127.0.0.1. */
struct ip ip_from_address(const struct address *address);

/* A bare IPv4 or IPv6 address. On failure `ip` is left as it was. */
bool ip_parse(struct ip *ip, struct slice text);

bool ip_is_v4(const struct ip *ip);

static inline bool ip_equal(const struct ip *a, const struct ip *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

/* The result lies in `room`. */
struct slice ip_format(const struct ip *ip, char room[IP_TEXT_BYTES]);
