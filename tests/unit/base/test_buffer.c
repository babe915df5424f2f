#include "base/buffer.h"
#include "unit.h"

TEST(bytes_leave_in_the_order_they_came)
{
    struct buffer buffer = {0};
    uint64_t oldest = 10000, number;

    for (uint64_t newest = 10000; oldest < 11000; newest++) {
        if (newest < 11000)
            buffer_append_number(&buffer, newest);
        if (newest % 3 == 0)
            continue;
        buffer_shrink(&buffer);
        ck_assert(slice_to_number(slice_take(buffer_slice(&buffer), 5), &number) && number == oldest++);
        buffer_consume(&buffer, 5);
    }
    ck_assert_ptr_null(buffer.data);
}

TEST(printing_grows_the_buffer_and_a_failure_sticks)
{
    struct buffer buffer = {0};

    buffer_printf(&buffer, "%05000d", 1);
    ck_assert_uint_eq(strlen(buffer_string(&buffer)), 5000);
    ck_assert_ptr_null(buffer_reserve(&buffer, SIZE_MAX));
    buffer_consume(&buffer, 5000);
    ck_assert(buffer.failed);
}
