#pragma once

#include "net/address.h"

/* One address that a name stands for. */
struct discovered {
    struct address address;
    const char *host;   /* the name, or an SRV record's target; without a final dot */
    uint16_t weight;    /* of an SRV record, or else 0 */
    bool backup;        /* an SRV record whose priority is not the best */
    uint64_t denied_ms; /* when its name was first said not to exist, or 0 */
};
