#include "auth/key_source.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <unistd.h>

#include "auth/inquiry.h"
#include "base/file.h"
#include "base/log.h"
#include "upstream/compile.h"
#include "upstream/state.h"

enum { FETCH_TIMEOUT_MS = 10 * 1000, FIRST_RETRY_MS = 250, LONGEST_RETRY_MS = 30 * 1000 };

/* One config's following of one URL. */
struct follower {
    struct background_service service;
    struct keyring *ring;
    const struct setting *url;
    const struct upstream *upstream;
    uint64_t refresh_ms, retry_ms;

    struct task begin, read;
    struct timer timer;
    struct inquiry inquiry;
    struct buffer body;
    unsigned char fingerprint[SHA256_DIGEST_LENGTH]; /* of the last body that was taken */
    bool doubted;                                    /* since this fetch began */
};

static void end_fetch(struct follower *follower)
{
    inquiry_close(&follower->inquiry, HTTP_OK);
    task_cancel(&follower->read);
    buffer_clear(&follower->body);
}

static void fail(struct follower *follower, const char *fault)
{
    log_folded(LEVEL_ERROR, "jwt_keys %s: %s; %s", follower->url->text,
               follower->ring->edition ? "keeping the last keys" : "no keys yet", fault);
    end_fetch(follower);
    timer_start(&follower->timer, LESSER(follower->retry_ms, follower->refresh_ms));
    follower->retry_ms = LESSER(2 * follower->retry_ms, LONGEST_RETRY_MS);
}

/* An unchanged set stays in place, so that the tokens it verified stay remembered. */
static const char *take_body(struct follower *follower)
{
    struct slice body = buffer_slice(&follower->body);
    unsigned char fingerprint[SHA256_DIGEST_LENGTH];
    const char *fault;

    if (follower->body.failed || !SHA256(jose_bytes(body), body.length, fingerprint))
        return "there is no memory for the answer";
    if (memcmp(fingerprint, follower->fingerprint, sizeof fingerprint) == 0)
        return NULL;

    struct key_set *set = key_set_from_jwks(body, &fault);
    if (!set)
        return fault;
    keyring_replace(follower->ring, set);
    log_write(set->count ? LEVEL_INFO : LEVEL_WARN, "jwt_keys %s: %zu usable key%s", follower->url->text,
              set->count, set->count == 1 ? "" : "s");
    memcpy(follower->fingerprint, fingerprint, sizeof fingerprint);
    return NULL;
}

static void conclude(struct follower *follower)
{
    const char *fault = take_body(follower);

    if (fault) {
        fail(follower, fault);
        return;
    }
    end_fetch(follower);
    follower->retry_ms = FIRST_RETRY_MS;
    timer_start(&follower->timer, follower->doubted ? 0 : follower->refresh_ms);
}

static const char *fault_of(const struct follower *follower, enum stream_event event,
                            const struct stream_item *item)
{
    if (event == STREAM_FAILED)
        return http_error_info(item->error)->text;
    if (event == STREAM_HEAD && item->head->status != 200)
        return "the answer's status is not 200";
    if (buffer_length(&follower->body) + item->data.length > KEY_SET_MOST_BYTES)
        return "the answer is too large";
    return NULL;
}

static void read_answer(struct task *task)
{
    struct follower *follower = CONTAINER_OF(task, struct follower, read);
    struct stream_item item = {0};

    for (enum stream_event event; (event = inquiry_peek(&follower->inquiry, &item)) != STREAM_WAIT;) {
        const char *fault = fault_of(follower, event, &item);
        if (fault) {
            fail(follower, fault);
            return;
        }
        buffer_append(&follower->body, item.data);
        stream_consume(follower->inquiry.call, item.data.length);
        if (event == STREAM_END || follower->body.failed) {
            conclude(follower);
            return;
        }
    }
}

static void begin_fetch(struct task *task)
{
    struct follower *follower = CONTAINER_OF(task, struct follower, begin);

    /* The answer under way may be older than the key that was missed. */
    follower->doubted = follower->inquiry.call != NULL;
    if (follower->doubted)
        return;
    timer_stop(&follower->timer);

    struct head *head = inquiry_head(follower->url->target, 2, 0);
    if (head) {
        head_add(head, SLICE("Accept"), SLICE("application/jwk-set+json, application/json"));
        head_add_known(head, FIELD_USER_AGENT, SLICE("headrace"));
    }
    if (inquiry_open(&follower->inquiry, follower->upstream, head, &follower->read, FETCH_TIMEOUT_MS))
        task_wake(&follower->read);
    else
        fail(follower, http_error_info(HTTP_ERROR_OVERLOADED)->text);
}

static void on_due(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct follower, timer)->begin);
}

static void start(struct background_service *service)
{
    struct follower *follower = CONTAINER_OF(service, struct follower, service);

    upstream_state_commit(follower->upstream->state, follower->upstream);
    follower->ring->fetcher = &follower->begin;
    follower->ring->control = loop_current();
    task_wake(&follower->begin);
}

static void stop(struct background_service *service)
{
    struct follower *follower = CONTAINER_OF(service, struct follower, service);

    if (follower->ring->fetcher == &follower->begin)
        follower->ring->fetcher = NULL;
    end_fetch(follower);
    task_cancel(&follower->begin);
    timer_stop(&follower->timer);
    upstream_state_retire(follower->upstream->state);
}

/* Pools, the queue and max_connections are the workers' affair, so fetches get a twin without them. */
static const struct upstream *compile_twin(const struct filter_source *source, const struct setting *url)
{
    struct upstream_config *config = ARENA_NEW(source->arena, struct upstream_config);

    *config = *url->upstream;
    config->max_connections = UNLIMITED;
    config->max_idle = 0;
    config->health_check = NULL;
    return upstream_compile(source->arena, config, NULL, source->report);
}

static struct keyring *follow_url(const struct filter_source *source, const struct setting *url)
{
    const char *name = arena_printf(source->arena, "jwt url %s", url->text);
    struct follower *follower = shared_state_find(source->shared, name);

    if (!follower) {
        const struct follower *old = shared_state_find(source->shared->previous, name);
        follower = ARENA_NEW(source->arena, struct follower);
        *follower = (struct follower){
            .service = {.start = start, .stop = stop},
            .ring =
                arena_defer(source->arena, keyring_release, old ? keyring_hold(old->ring) : keyring_create()),
            .url = url,
            .refresh_ms = UNLIMITED,
            .retry_ms = FIRST_RETRY_MS,
            .begin.run = begin_fetch,
            .read.run = read_answer,
            .timer.expire = on_due,
        };
        follower->upstream = compile_twin(source, url);
        shared_state_add(source->shared, source->arena, name, follower);
        shared_state_add_service(source->shared, &follower->service);
    }
    follower->refresh_ms = LESSER(follower->refresh_ms, source->route->jwt_refresh_ms);
    return follower->ring;
}

/* Returns the fault, if any. */
static const char *read_file(const char *path, struct buffer *text)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t count = fd < 0 ? -1 : 1;

    while (count > 0 && buffer_length(text) <= KEY_SET_MOST_BYTES) {
        char *end = buffer_reserve(text, BUFSIZ);
        count = end ? read(fd, end, BUFSIZ) : -1;
        buffer_commit(text, (size_t)GREATER(count, 0));
    }
    file_close(fd);
    return count < 0 ? error_text(errno) : count ? "it is too large" : NULL;
}

static struct key_set *parse_file(struct slice text, const char **fault)
{
    const char *brace = slice_find(text, '{');
    const char *pem = memmem(text.data, text.length, "-----BEGIN ", strlen("-----BEGIN "));

    return brace && (!pem || brace < pem) ? key_set_from_jwks(slice_between(brace, slice_end(text)), fault)
                                          : key_set_from_pem(text, fault);
}

static void load_file(struct keyring *ring, const char *path, struct origin origin, struct report *report)
{
    struct buffer text = {0};
    const char *fault = read_file(path, &text);
    struct key_set *set = fault ? NULL : parse_file(buffer_slice(&text), &fault);

    if (!set)
        report_error(report, origin,
                     "jwt_keys cannot use \"%s\": %s; name a PEM file, a JWKS file or a JWKS URL", path,
                     fault);
    else if (!set->count)
        report_error(
            report, origin,
            "\"%s\" holds no key that can verify a token; give a public key or certificate (RSA of 2048 "
            "to 8192 bits, P-256, Ed25519 or Ed448), or a JWKS with those or an oct key of 32 bytes or more",
            path);
    if (set)
        keyring_replace(ring, set);
    if (text.data)
        OPENSSL_cleanse(text.data, text.end);
    buffer_clear(&text);
}

struct keyring *key_source_compile(const struct filter_source *source)
{
    const struct setting *keys = source->route->jwt_keys;
    struct arena *arena = source->arena;

    /* Left to its first use, this would open /dev/urandom on a worker. */
    json_object_seed(0);
    if (keys->upstream)
        return follow_url(source, keys);

    const char *path = keys->text[0] == '/'
                           ? keys->text
                           : arena_printf(arena, "%s/%s", setting_folder(arena, keys), keys->text);
    const char *name = arena_printf(arena, "jwt file %s", path);
    struct keyring *ring = shared_state_find(source->shared, name);
    if (!ring) {
        ring = arena_defer(arena, keyring_release, keyring_create());
        load_file(ring, path, keys->origin, source->report);
        shared_state_add(source->shared, arena, name, ring);
    }
    return ring;
}
