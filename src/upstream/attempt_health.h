/* Tells a server's health what came of each try. Whatever settles a try sets `try_kind` back to ordinary. */
#pragma once

#include "upstream/attempt_state.h"

/* For the attempt's owner. */

/* Once CONNECTED: the server has got more of the request, and perhaps the `last` of it. */
static inline void attempt_note_sent(struct attempt *attempt, bool last)
{
    attempt->asked_us = clock_now_us();
    if (UNLIKELY(attempt->try_kind == TRY_TRIAL) && last)
        health_note_trial_wait(&attempt->connection->pool->server->health, false);
}

/* At most one for each CONNECTED, while the connection is still there. */
void attempt_note_success(struct attempt *attempt);
void attempt_note_failure(struct attempt *attempt, const char *cause);
/* The server keeps the request waiting, and it is given up: after response_timeout, or else for the sake of
 * its client or its deadline. */
void attempt_note_silence(struct attempt *attempt, bool timed_out);

/* For attempt.c. */

/* One request counts against one server once, however often it tries. */
void attempt_blame(struct attempt *attempt, struct server *server, const char *cause);

/* The request is given up, and has waited for this server since `asked_us`. It may show a hang. */
void attempt_note_vain_wait(struct attempt *attempt, struct server *server, uint64_t asked_us);
/* The same while CONNECTING. */
void attempt_note_unfinished_connect(struct attempt *attempt);

/* The try has shown nothing about the server. If it was a trial, another request may make that. */
void attempt_cancel_try(struct attempt *attempt, struct server *server);
