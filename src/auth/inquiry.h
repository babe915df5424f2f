/* A bodiless GET that the proxy sends on its own account. It belongs to its owner's thread. */
#pragma once

#include "http/stream.h"
#include "loop/timer.h"
#include "request/request.h"

struct upstream;

/* Zeroed, it is closed. The caller may fill in what `request` says about the client. */
struct inquiry {
    struct request request;
    struct stream *call;
    struct timer timer;
    bool sent, expired;
};

/* A head for inquiry_open, with room for that much. `target` must outlive it. NULL if memory ran out. */
struct head *inquiry_head(const char *target, size_t field_count, size_t bytes);

/* Takes over the head, which may be NULL. False if memory ran out; it must be closed either way. */
bool inquiry_open(struct inquiry *inquiry, const struct upstream *upstream, struct head *head,
                  struct task *owner, uint64_t timeout_ms);

/* Like stream_peek on `call`, but passes over interim heads, and fails once the time is up. */
enum stream_event inquiry_peek(struct inquiry *inquiry, struct stream_item *item);

/* `why` is as for stream_release. */
void inquiry_close(struct inquiry *inquiry, enum http_error why);
