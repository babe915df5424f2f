#include "filter/basic_auth.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdatomic.h>
#include <stdio.h>

#include "auth/credential_cache.h"
#include "auth/htpasswd.h"
#include "auth/password.h"
#include "base/context.h"
#include "base/memory.h"
#include "filter/auth_bypass.h"
#include "loop/task.h"
#include "loop/thread_pool.h"

/* htpasswd takes at most 255 bytes each of name and password, and longer passwords cost more to hash. */
enum { MOST_PLAIN_BYTES = 513, MOST_ENCODED_BYTES = MOST_PLAIN_BYTES / 3 * 4 };

struct basic_auth {
    struct filter filter;
    const struct htpasswd *file;
    const struct cidr_set *bypass;
    const char *path;
};

/* One password being hashed. It holds copies, since it may outlive its requests and their config. */
struct trial {
    struct job job;
    struct list link; /* in `trials` while anyone waits */
    struct list waiters;
    atomic_bool abandoned;
    enum password_result result;
    bool is_decoy;
    uint64_t verifier;
    struct slice credentials; /* in `encoded` */
    const char *password;     /* in `plain` */
    char encoded[MOST_ENCODED_BYTES], plain[MOST_PLAIN_BYTES + 1], hash[PASSWORD_HASH_BYTES];
};

struct waiter {
    struct list link;
    struct trial *trial; /* NULL once `error` is the verdict */
    struct task *owner;
    enum http_error error;
};

static THREAD_POOL(hashers, "passwords", 2, 128);
CONTEXT_SLOT(struct list, trials)

static void trial_free(struct trial *trial)
{
    explicit_bzero(trial, sizeof *trial);
    memory_give(trial, sizeof *trial);
}

static void trial_work(struct job *job)
{
    struct trial *trial = CONTAINER_OF(job, struct trial, job);

    trial->result = trial->abandoned ? PASSWORD_UNCHECKED : password_check(trial->password, trial->hash);
}

static enum http_error trial_verdict(const struct trial *trial)
{
    switch (trial->result) {
    case PASSWORD_RIGHT: return trial->is_decoy ? HTTP_ERROR_BAD_PASSWORD : HTTP_OK;
    case PASSWORD_WRONG: return HTTP_ERROR_BAD_PASSWORD;
    case PASSWORD_UNCHECKED: return HTTP_ERROR_OVERLOADED;
    }
    UNREACHABLE();
}

static void trial_done(struct message *message)
{
    struct trial *trial = CONTAINER_OF(message, struct trial, job.done);
    enum http_error error = trial_verdict(trial);

    if (!error)
        credential_cache_add(trial->verifier, trial->credentials, NO_SLICE);
    for (struct list *link; (link = list_shift(&trial->waiters));) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        waiter->trial = NULL;
        waiter->error = error;
        task_wake(waiter->owner);
    }
    list_remove(&trial->link);
    trial_free(trial);
}

/* False unless the credentials are USER:PASSWORD in base64. */
static bool trial_prepare(struct trial *trial, const struct htpasswd *file, struct slice credentials)
{
    int length =
        EVP_DecodeBlock((uint8_t *)trial->plain, (const uint8_t *)credentials.data, (int)credentials.length);

    if (length < 3)
        return false;
    length -= (slice_end(credentials)[-1] == '=') + (slice_end(credentials)[-2] == '=');
    trial->plain[length] = '\0';

    struct slice password = {trial->plain, (size_t)length}, user = slice_cut(&password, ':');
    if (!password.data || slice_find(password, '\0'))
        return false;

    const char *hash = htpasswd_find(file, user), *decoy = htpasswd_decoy(file, user);
    snprintf(trial->hash, sizeof trial->hash, "%s", hash ? hash : decoy);
    trial->is_decoy = !hash;
    trial->password = password.data;
    trial->verifier = file->verifier;
    memcpy(trial->encoded, credentials.data, credentials.length);
    trial->credentials = (struct slice){trial->encoded, credentials.length};
    return true;
}

static enum http_error trial_start(const struct htpasswd *file, struct slice credentials,
                                   struct trial **started)
{
    struct trial *trial = memory_take(sizeof *trial);
    enum http_error error = HTTP_OK;

    if (!trial)
        return HTTP_ERROR_OVERLOADED;
    *trial = (struct trial){.job = {.done.deliver = trial_done, .work = trial_work}};
    list_init(&trial->waiters);
    if (!trial_prepare(trial, file, credentials))
        error = HTTP_ERROR_BAD_PASSWORD;
    else if (!thread_pool_submit(&hashers, &trial->job))
        error = HTTP_ERROR_PASSWORDS_BUSY;
    if (error) {
        trial_free(trial);
        return error;
    }
    list_append(trials(), &trial->link);
    *started = trial;
    return HTTP_OK;
}

/* The crew's queue bounds the search. */
static struct trial *trial_find(const struct htpasswd *file, struct slice credentials)
{
    if (!list_is_linked(trials()))
        list_init(trials());
    LIST_EACH(link, trials()) {
        struct trial *trial = CONTAINER_OF(link, struct trial, link);
        if (trial->verifier == file->verifier && trial->credentials.length == credentials.length &&
            CRYPTO_memcmp(trial->encoded, credentials.data, credentials.length) == 0)
            return trial;
    }
    return NULL;
}

static struct verdict await_trial(const struct htpasswd *file, struct slice credentials,
                                  struct filter_context *context)
{
    struct waiter *waiter = memory_take(sizeof *waiter);

    if (!waiter)
        return (struct verdict){.error = HTTP_ERROR_OVERLOADED};

    struct trial *trial = trial_find(file, credentials);
    enum http_error error = trial ? HTTP_OK : trial_start(file, credentials, &trial);
    if (error) {
        memory_give(waiter, sizeof *waiter);
        return (struct verdict){.error = error};
    }
    *waiter = (struct waiter){.trial = trial, .owner = context->owner};
    list_append(&trial->waiters, &waiter->link);
    context->pending = waiter;
    return (struct verdict){.waits = true};
}

static struct verdict resume(struct waiter *waiter)
{
    struct verdict verdict = {.error = waiter->error, .waits = waiter->trial != NULL};

    if (!verdict.waits)
        memory_give(waiter, sizeof *waiter);
    return verdict;
}

/* Empty if there are none. Of two fields, a backend might believe the one that was not checked. */
static struct slice credentials_of(const struct head *head)
{
    if (head_count(head, FIELD_AUTHORIZATION) != 1)
        return NO_SLICE;

    struct slice rest = head_get(head, FIELD_AUTHORIZATION), scheme = slice_cut(&rest, ' ');
    return slice_equal_nocase(scheme, SLICE("Basic")) && rest.length <= MOST_ENCODED_BYTES ? slice_trim(rest)
                                                                                           : NO_SLICE;
}

static struct verdict admit(const struct filter *filter, struct filter_context *context)
{
    const struct basic_auth *auth = CONTAINER_OF(filter, struct basic_auth, filter);

    if (context->pending)
        return resume(context->pending);
    if (auth_bypass_covers(auth->bypass, context->request))
        return (struct verdict){0};

    struct slice credentials = credentials_of(context->request->head);
    if (!credentials.length || !auth->file->count)
        return (struct verdict){.error = HTTP_ERROR_BAD_PASSWORD};
    if (credential_cache_find(auth->file->verifier, credentials).data)
        return (struct verdict){0};
    return await_trial(auth->file, credentials, context);
}

static void cancel(const struct filter *filter, struct filter_context *context)
{
    struct waiter *waiter = context->pending;
    struct trial *trial = waiter->trial;

    (void)filter;
    list_remove(&waiter->link);
    memory_give(waiter, sizeof *waiter);
    if (trial && list_is_empty(&trial->waiters)) {
        trial->abandoned = true;
        list_remove(&trial->link);
    }
}

static void amend(const struct filter *filter, const struct request *request, struct head *response)
{
    (void)filter;
    if (request->error == HTTP_ERROR_BAD_PASSWORD)
        head_add_known(response, FIELD_WWW_AUTHENTICATE,
                       SLICE("Basic realm=\"Restricted\", charset=\"UTF-8\""));
}

static void describe(const struct filter *filter, struct buffer *out)
{
    const struct basic_auth *auth = CONTAINER_OF(filter, struct basic_auth, filter);

    buffer_printf(out, "requires a password from %s%s", auth->path,
                  auth->bypass ? ", except of auth_bypass" : "");
}

struct filter *basic_auth_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {
        .admit = admit, .cancel = cancel, .amend = amend, .describe = describe, .guards = true};
    const struct setting *path = source->route->basic_auth;

    if (!path)
        return NULL;

    struct basic_auth *auth = ARENA_NEW(source->arena, struct basic_auth);
    *auth = (struct basic_auth){
        {.methods = &methods}, htpasswd_load(source, path), auth_bypass_compile(source), path->text};
    return &auth->filter;
}
