/* Header fields. Those that the proxy acts on are recognised once, when they are added to a head. */
#pragma once

#include "base/slice.h"

enum field_trait {
    TRAIT_HOP = 1,        /* describes one connection, and is never forwarded as it came */
    TRAIT_PROTECTED = 2,  /* Connection cannot name it away */
    TRAIT_NO_TRAILER = 4, /* decides what cannot wait until after the body, such as framing or routing */
    TRAIT_FORWARDING = 8, /* believed only from a trusted proxy */
};

#define TRAITS_OF_HOP (TRAIT_HOP | TRAIT_NO_TRAILER)
#define TRAITS_OF_FORWARDING (TRAIT_FORWARDING | TRAIT_PROTECTED | TRAIT_NO_TRAILER)

/* X_FORWARDED_OTHER stands for any other ending. It and X_REAL_IP also take spellings with other punctuation.
 * The cache's files hold these ids, so a new row goes last. */
#define HTTP_FIELDS(ROW)                                                      \
    ROW(AUTHORIZATION, "Authorization", TRAIT_NO_TRAILER)                     \
    ROW(CACHE_CONTROL, "Cache-Control", TRAIT_NO_TRAILER)                     \
    ROW(CONNECTION, "Connection", TRAITS_OF_HOP)                              \
    ROW(CONTENT_ENCODING, "Content-Encoding", TRAIT_NO_TRAILER)               \
    ROW(CONTENT_LENGTH, "Content-Length", TRAIT_PROTECTED | TRAIT_NO_TRAILER) \
    ROW(CONTENT_RANGE, "Content-Range", TRAIT_NO_TRAILER)                     \
    ROW(CONTENT_TYPE, "Content-Type", TRAIT_NO_TRAILER)                       \
    ROW(COOKIE, "Cookie", TRAIT_NO_TRAILER)                                   \
    ROW(DATE, "Date", TRAIT_NO_TRAILER)                                       \
    ROW(EXPECT, "Expect", TRAIT_NO_TRAILER)                                   \
    ROW(FORWARDED, "Forwarded", TRAITS_OF_FORWARDING)                         \
    ROW(HOST, "Host", TRAIT_PROTECTED | TRAIT_NO_TRAILER)                     \
    ROW(HTTP2_SETTINGS, "HTTP2-Settings", TRAITS_OF_HOP)                      \
    ROW(KEEP_ALIVE, "Keep-Alive", TRAITS_OF_HOP)                              \
    ROW(LOCATION, "Location", TRAIT_NO_TRAILER)                               \
    ROW(MAX_FORWARDS, "Max-Forwards", TRAIT_NO_TRAILER)                       \
    ROW(PROXY_AUTHORIZATION, "Proxy-Authorization", TRAIT_NO_TRAILER)         \
    ROW(PROXY_CONNECTION, "Proxy-Connection", TRAITS_OF_HOP)                  \
    ROW(RANGE, "Range", TRAIT_NO_TRAILER)                                     \
    ROW(REFERER, "Referer", 0)                                                \
    ROW(SET_COOKIE, "Set-Cookie", TRAIT_NO_TRAILER)                           \
    ROW(TE, "TE", TRAITS_OF_HOP)                                              \
    ROW(TRAILER, "Trailer", TRAIT_NO_TRAILER)                                 \
    ROW(TRANSFER_ENCODING, "Transfer-Encoding", TRAITS_OF_HOP)                \
    ROW(UPGRADE, "Upgrade", TRAITS_OF_HOP)                                    \
    ROW(USER_AGENT, "User-Agent", 0)                                          \
    ROW(WWW_AUTHENTICATE, "WWW-Authenticate", TRAIT_NO_TRAILER)               \
    ROW(X_ACCEL_REDIRECT, "X-Accel-Redirect", TRAIT_NO_TRAILER)               \
    ROW(X_FORWARDED_FOR, "X-Forwarded-For", TRAITS_OF_FORWARDING)             \
    ROW(X_FORWARDED_HOST, "X-Forwarded-Host", TRAITS_OF_FORWARDING)           \
    ROW(X_FORWARDED_PROTO, "X-Forwarded-Proto", TRAITS_OF_FORWARDING)         \
    ROW(X_FORWARDED_OTHER, "X-Forwarded-", TRAITS_OF_FORWARDING)              \
    ROW(X_REAL_IP, "X-Real-IP", TRAITS_OF_FORWARDING)                         \
    ROW(TRACEPARENT, "traceparent", 0)                                        \
    ROW(TRACESTATE, "tracestate", 0)

enum field_id {
    FIELD_OTHER,
#define ROW(id, ...) FIELD_##id,
    HTTP_FIELDS(ROW)
#undef ROW
        FIELD_IDS
};

/* What HTTP/1 writes besides the name and the value. */
enum { FIELD_PUNCTUATION = sizeof ": \r\n" - 1 };

/* A set of ids. */
typedef uint64_t field_set;
#define FIELD_BIT(id) ((field_set)1 << (id))
_Static_assert(FIELD_IDS <= 64, "a field_set has a bit for each id");

/* Packed, because a waiting request holds one for each of its fields. */
struct field {
    const char *name, *value;
    uint32_t value_length;
    uint16_t name_length;
    uint8_t id;
    bool dropped; /* not forwarded; kept for the log */
};

static inline struct slice field_name(const struct field *field)
{
    return (struct slice){field->name, field->name_length};
}

static inline struct slice field_value(const struct field *field)
{
    return (struct slice){field->value, field->value_length};
}

enum field_id field_identify(struct slice name);
struct slice field_usual_name(enum field_id id);
field_set fields_with(enum field_trait trait);

/* A well-known name as HTTP/1 usually spells it, as a constant. NO_SLICE for any other name. */
struct slice field_usual_case(struct slice name);

/* The same for a name in lower case, and quicker. If it finds the name, it also sets `*id`. */
struct slice field_recognize_lower(struct slice name, enum field_id *id);

/* Ignores letter case, and takes `_` for `-`, as CGI and its heirs do. */
bool field_names_alike(struct slice a, struct slice b);

/* How many bytes at the start are token characters. */
size_t token_length(struct slice text);

static inline bool is_token(struct slice text)
{
    return text.length && token_length(text) == text.length;
}

/* As slice_lower, and quicker. */
struct slice token_lower(struct slice token, char *out);

/* Takes the next element that is not empty off a comma-separated list. False at the end. */
bool token_list_next(struct slice *list, struct slice *element);

/* Ignores letter case. */
bool token_list_has(struct slice list, struct slice token);

/* No control character but the tab. */
bool field_value_is_clean(struct slice value);
