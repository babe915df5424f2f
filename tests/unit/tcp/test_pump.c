#include <sys/socket.h>
#include <unistd.h>

#include "loop/loop.h"
#include "net/bulk.h"
#include "tcp/pump.h"
#include "unit.h"

static void do_nothing(struct task *task)
{
    (void)task;
}

static struct task owner = {.run = do_nothing};

/* Returns the peer's end. */
static int open_connection(struct connection *connection)
{
    int fds[2];

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    connection_init(connection, fds[0], &owner, false);
    return fds[1];
}

static const struct {
    size_t sent_bytes;
    bool budget_is_spent, waits;
} cases[] = {{100, true, false}, {20000, true, true}, {20000, false, false}, {150000, true, true}};

TEST_EACH(once_the_budget_is_spent_a_large_piece_is_followed_by_a_wait, i, 2 * COUNT_OF(cases))
{
    static const char bytes[150000];
    struct connection source, sink;
    struct pump pump = {.splices = i % 2};
    size_t sent = cases[i / 2].sent_bytes;

    loop_enter(loop_create());
    ck_assert_int_eq(write(open_connection(&source), bytes, sent), (ssize_t)sent);
    open_connection(&sink);
    source.readable = true;
    task_spend(cases[i / 2].budget_is_spent ? TASK_BUDGET : 0);

    size_t count = pump_move(&pump, &source, &sink);
    ck_assert(count > 0 && count <= (size_t)CONNECTION_WINDOW * BULK_SPLICED);
    ck_assert_int_eq(list_is_linked(&owner.link), cases[i / 2].waits);
    connection_close(&source);
    connection_close(&sink);
}
