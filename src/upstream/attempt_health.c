#include "upstream/attempt_health.h"

#include "loop/thread_index.h"
#include "server/hang.h"
#include "upstream/hanging.h"

void attempt_note_success(struct attempt *attempt)
{
    health_note_success(&attempt->connection->pool->server->health, attempt->try_kind);
    attempt->try_kind = TRY_ORDINARY;
}

void attempt_blame(struct attempt *attempt, struct server *server, const char *cause)
{
    if (!tried_has(&attempt->tried, server->id) || attempt->try_kind == TRY_TRIAL)
        health_note_failure(&server->health, attempt->try_kind, fail_limits_of(attempt->upstream->config),
                            cause);
    tried_add(&attempt->tried, server->id);
    server_set_suspect(server, true);
    attempt->try_kind = TRY_ORDINARY;
}

void attempt_note_failure(struct attempt *attempt, const char *cause)
{
    attempt_blame(attempt, attempt->connection->pool->server, cause);
}

void attempt_note_vain_wait(struct attempt *attempt, struct server *server, uint64_t asked_us)
{
    if (!thread_is_worker() || !hanging_is_shown(attempt->upstream, server, asked_us))
        return;
    server->last_error = SERVER_RESPONSE_TIMEOUT;
    health_note_hang(&server->health, attempt->try_kind, fail_limits_of(attempt->upstream->config));
    attempt->try_kind = TRY_ORDINARY;
}

/* All its users have then waited since the dial, though only one at a time has a stream. */
static bool is_ungreeted(const struct upstream_connection *connection)
{
    return connection->state < UPSTREAM_READY ||
           (connection->session && !connection->is_stand_in && !upstream_connection_knows_limit(connection));
}

/* A server that has answered others meanwhile does not hang: this was a long poll, or one slow request. */
void attempt_note_silence(struct attempt *attempt, bool timed_out)
{
    const struct upstream_connection *connection = attempt->connection;
    struct server *server = connection->pool->server;

    if (timed_out && hang_read_answers(server).last_at_us <= attempt->asked_us)
        attempt_note_failure(attempt, http_error_info(HTTP_ERROR_RESPONSE_TIMEOUT)->type);
    attempt_note_vain_wait(attempt, server,
                           is_ungreeted(connection) ? connection->since_ms * 1000 : attempt->asked_us);
    if (attempt->try_kind == TRY_TRIAL && clock_now_us() >= attempt->asked_us + HANG_SHORTEST_WAIT_US) {
        health_postpone_trial(&server->health);
        attempt->try_kind = TRY_ORDINARY;
    }
}

void attempt_note_unfinished_connect(struct attempt *attempt)
{
    const struct upstream_connection *connection = attempt->connection;

    if (is_ungreeted(connection))
        attempt_note_vain_wait(attempt, connection->pool->server, connection->since_ms * 1000);
}

void attempt_cancel_try(struct attempt *attempt, struct server *server)
{
    health_cancel_try(&server->health, attempt->try_kind);
    attempt->try_kind = TRY_ORDINARY;
}
