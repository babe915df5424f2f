#include "admin/admin_pages.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "admin/status.h"
#include "dispatch/fixed.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define NONCE_MARK "{nonce}"

__asm__(".pushsection .rodata\n"
        ".globl status_html\n"
        ".hidden status_html\n"
        "status_html: .incbin \"src/admin/status.html\"\n"
        ".byte 0\n"
        ".popsection");
extern const char status_html[];

static void fill_in_nonce(struct buffer *out, const char *text, const char *nonce)
{
    for (const char *mark; (mark = strstr(text, NONCE_MARK)); text = mark + strlen(NONCE_MARK)) {
        buffer_append(out, slice_between(text, mark));
        buffer_append(out, slice_from(nonce));
    }
    buffer_append(out, slice_from(text));
}

/* The policy lets the page run its own script and style, and fetch from this port; nothing else. */
static void write_dashboard(struct buffer *body, struct head *head)
{
    struct buffer policy = {0};
    uint64_t random[2] = {0};
    char nonce[33];

    head->failed |= getrandom(random, sizeof random, GRND_NONBLOCK) != sizeof random;
    snprintf(nonce, sizeof nonce, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    fill_in_nonce(body, status_html, nonce);
    fill_in_nonce(
        &policy,
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        nonce);
    head_add(head, SLICE("Content-Security-Policy"), head_keep(head, &policy));
}

static void write_refusal(struct buffer *body, struct head *head)
{
    head_add(head, SLICE("Allow"), SLICE("GET, HEAD"));
    buffer_append(body, SLICE("405 Method Not Allowed: The admin port is read-only.\n"));
}

/* One of the last three makes the body. */
struct page {
    const char *path;
    unsigned status;
    const char *type;
    const char *text;
    void (*write)(struct buffer *body);
    void (*write_with_head)(struct buffer *body, struct head *head);
};

static const struct page pages[] = {
    {"/", 200, "text/html; charset=utf-8", .write_with_head = write_dashboard},
    {"/metrics", 200, "text/plain; version=0.0.4; charset=utf-8", .write = status_write_metrics},
    {"/status", 200, "application/json", .write = status_write_json},
    {"/healthz", 200, PLAIN_TEXT, .text = "ok\n"},
};

static const struct page refused = {NULL, 405, PLAIN_TEXT, .write_with_head = write_refusal};
static const struct page missing = {NULL, 404, PLAIN_TEXT,
                                    .text = "404 Not Found: Try /, /metrics, /status or /healthz.\n"};

static const struct page *find_page(const struct request *request)
{
    if (request->head->method_id != METHOD_GET && request->head->method_id != METHOD_HEAD)
        return &refused;
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        if (slice_equal(request->path, slice_from(pages[i].path)))
            return &pages[i];
    return &missing;
}

static struct decision open_page(const struct handler *handler, struct filter_context *context)
{
    const struct page *page = find_page(context->request);
    struct head *head = fixed_head(page->status, 0);
    struct buffer body = {0};

    (void)handler;
    if (!head)
        return decide_fail(HTTP_ERROR_OVERLOADED);
    head_add_known(head, FIELD_CONTENT_TYPE, slice_from(page->type));
    head_add_known(head, FIELD_CACHE_CONTROL, SLICE("no-store"));
    head_add(head, SLICE("X-Content-Type-Options"), SLICE("nosniff"));
    if (page->text)
        buffer_append(&body, slice_from(page->text));
    else if (page->write)
        page->write(&body);
    else
        page->write_with_head(&body, head);
    head->failed |= body.failed;

    struct stream *answer = fixed_answer_at_once(head, buffer_slice(&body));
    buffer_clear(&body);
    return decide_answer(answer);
}

const struct handler admin_pages_handler = {.open = open_page};
