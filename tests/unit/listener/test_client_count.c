#include "listener/client_count.h"
#include "unit.h"

TEST(a_place_counts_from_its_reservation_until_its_client_leaves)
{
    client_count_set_limit(2);
    ck_assert(client_count_reserve() && client_count_reserve() && !client_count_reserve());
    client_count_assign(1);
    client_count_unreserve();
    ck_assert_uint_eq(client_count_total(), 1);
    ck_assert(client_count_of_worker(0) == 0 && client_count_of_worker(1) == 1);
    client_count_leave(1);
    ck_assert(client_count_total() == 0 && client_count_of_worker(1) == 0);
}

TEST(a_lowered_limit_admits_nobody_until_enough_have_left)
{
    client_count_set_limit(2);
    ck_assert(client_count_reserve() && client_count_reserve());
    client_count_set_limit(1);
    client_count_unreserve();
    ck_assert(!client_count_reserve());
    client_count_unreserve();
    ck_assert(client_count_reserve());
}
