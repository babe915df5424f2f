#include "base/list.h"
#include "unit.h"

TEST(links_keep_their_order_through_a_splice_and_a_removal)
{
    struct list to, from, links[3] = {0};

    list_init(&to);
    list_init(&from);
    list_append(&to, &links[0]);
    list_append(&from, &links[2]);
    list_prepend(&from, &links[1]);
    list_splice(&to, &from);
    LIST_EACH(link, &to)
        if (link == &links[1])
            list_remove(link);
    list_remove(&links[1]);
    ck_assert(list_is_empty(&from) && !list_is_linked(&links[1]));
    ck_assert_ptr_eq(list_shift(&to), &links[0]);
    ck_assert_ptr_eq(list_shift(&to), &links[2]);
    ck_assert_ptr_null(list_shift(&to));
}
