/* A peer's IP address. IPv4 is held in its IPv6-mapped form. */
#pragma once

#include "net/address.h"

struct ip {
    uint8_t bytes[16];
};

enum { IP_TEXT_BYTES = INET6_ADDRSTRLEN };

/* A peer on a unix socket counts as 127.0.0.1. */
struct ip ip_from_address(const struct address *address);

bool ip_is_v4(const struct ip *ip);

/* The result lies in `room`. */
struct slice ip_format(const struct ip *ip, char room[IP_TEXT_BYTES]);
