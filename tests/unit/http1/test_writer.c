#include "http/sample.h"
#include "http1/writer.h"

static struct buffer out;

TEST(a_request_gets_the_host_and_framing_that_it_lacks)
{
    struct head *head = sample_request_head("PUT", "/a", "Keep-Alive: 1\na: b");

    head_drop_all(head, FIELD_BIT(FIELD_KEEP_ALIVE));
    head->default_host = SLICE("app");
    head->body_length = BODY_UNKNOWN;
    http1_write_request(&out, head);
    ASSERT_TEXT(buffer_slice(&out),
                "PUT /a HTTP/1.1\r\nHost: app\r\na: b\r\nTransfer-Encoding: chunked\r\n\r\n");
}

TEST(connection_options_share_one_field)
{
    struct head *head = sample_request_head("GET", "/", "Host: a");

    head->upgrades = head->wants_trailers = true;
    http1_write_request(&out, head);
    ASSERT_TEXT(buffer_slice(&out),
                "GET / HTTP/1.1\r\nHost: a\r\nTE: trailers\r\nConnection: TE, Upgrade\r\n\r\n");
}

TEST_EACH(a_length_is_written_once, has_field, 2)
{
    struct head *head = sample_response_head(404, has_field ? "Content-Length: 12" : "");

    head->body_length = 12;
    http1_write_response(&out, head, false, SLICE("close"));
    ASSERT_TEXT(buffer_slice(&out),
                "HTTP/1.1 404 Not Found\r\nContent-Length: 12\r\nConnection: close\r\n\r\n");
}

TEST_EACH(chunks_are_sized_in_hexadecimal_and_end_with_any_trailers, has_trailers, 2)
{
    http1_write_chunk(&out, SLICE("0123456789abcdef"));
    http1_write_last_chunk(&out, has_trailers ? sample_response_head(200, "Sum: 7") : NULL);
    ASSERT_TEXT(buffer_slice(&out), has_trailers ? "10\r\n0123456789abcdef\r\n0\r\nSum: 7\r\n\r\n"
                                                 : "10\r\n0123456789abcdef\r\n0\r\n\r\n");
}
