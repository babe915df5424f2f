#include "net/ip.h"

#include <arpa/inet.h>

enum { V4_OFFSET = 12 };

const struct ip ip_loopback = {{[10] = 0xff, 0xff, 127, 0, 0, 1}};

struct ip ip_from_address(const struct address *address)
{
    struct ip ip = ip_loopback;

    if (address->any.sa_family == AF_INET)
        memcpy(ip.bytes + V4_OFFSET, &address->ipv4.sin_addr, sizeof address->ipv4.sin_addr);
    else if (address->any.sa_family == AF_INET6)
        memcpy(ip.bytes, &address->ipv6.sin6_addr, sizeof ip.bytes);
    return ip;
}

bool ip_parse(struct ip *ip, struct slice text)
{
    char copy[IP_TEXT_BYTES] = "";
    struct address address;

    if (!text.length || text.length >= sizeof copy || slice_find(text, '\0'))
        return false;
    memcpy(copy, text.data, text.length);
    if (!address_from_host(&address, copy, 0))
        return false;
    *ip = ip_from_address(&address);
    return true;
}

bool ip_is_v4(const struct ip *ip)
{
    return memcmp(ip->bytes, ip_loopback.bytes, V4_OFFSET) == 0;
}

struct slice ip_format(const struct ip *ip, char room[IP_TEXT_BYTES])
{
    char *end = room;

    if (!ip_is_v4(ip))
        return slice_from(inet_ntop(AF_INET6, ip->bytes, room, IP_TEXT_BYTES));
    /* inet_ntop goes through sprintf, and this runs for every request. */
    for (size_t i = V4_OFFSET; i < sizeof ip->bytes; i++) {
        unsigned byte = ip->bytes[i];
        if (byte >= 100)
            *end++ = (char)('0' + byte / 100);
        if (byte >= 10)
            *end++ = (char)('0' + byte / 10 % 10);
        *end++ = (char)('0' + byte % 10);
        *end++ = '.';
    }
    return slice_between(room, end - 1);
}
