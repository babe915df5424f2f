#include "listener/crowd.h"
#include "unit.h"

enum { START_MS = 5000, IDLE_CLIENTS = 10000 };

TEST(a_few_clients_never_wait_however_fast_they_return)
{
    struct crowd crowd = {0};

    for (size_t i = 0; i < 1000; i++) {
        ck_assert(!crowd_note_batch(&crowd, 1 + i % 3, 3, START_MS + i / 20));
        ck_assert_uint_eq(crowd_share(&crowd, 3, START_MS + i / 20), 1);
    }
}

TEST(small_batches_do_not_keep_a_crowd_going)
{
    struct crowd crowd = {0};

    ck_assert(crowd_note_batch(&crowd, CROWD_LEAST_BATCH, CROWD_LEAST_BATCH, START_MS));
    ck_assert(crowd_note_batch(&crowd, 1, 1, START_MS + CROWD_ENDS_AFTER_MS - 1));
    ck_assert(!crowd_note_batch(&crowd, 1, 1, START_MS + CROWD_ENDS_AFTER_MS));
}

TEST(clients_that_stay_are_spread_one_by_one)
{
    struct crowd crowd = {0};

    for (size_t i = 1; i <= 1000; i++) {
        ck_assert(crowd_note_batch(&crowd, 8, IDLE_CLIENTS + 8 * i, START_MS + i));
        ck_assert_uint_eq(crowd_share(&crowd, IDLE_CLIENTS + 8 * i, START_MS + i), 1);
    }
}

TEST(clients_that_leave_go_to_a_worker_together_until_the_crowd_ends)
{
    struct crowd crowd = {0};

    for (size_t i = 0; i < CROWD_LEAST_TO_SHARE / 8; i++) {
        ck_assert_uint_eq(crowd_share(&crowd, IDLE_CLIENTS, START_MS), 1);
        crowd_note_batch(&crowd, 8, IDLE_CLIENTS + 8, START_MS);
    }
    ck_assert_uint_eq(crowd_share(&crowd, IDLE_CLIENTS + 8, START_MS), CROWD_SHARE);
    ck_assert_uint_eq(crowd_share(&crowd, IDLE_CLIENTS + 8, START_MS + CROWD_ENDS_AFTER_MS), 1);
}
