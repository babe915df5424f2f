#include "filter/error_page.h"

#include <errno.h>

#include "base/file.h"
#include "base/log.h"
#include "dispatch/fixed.h"
#include "http/media_types.h"
#include "http/status_set.h"

enum { LARGEST_PAGE_BYTES = 1 << 20 };

struct page {
    struct status_set statuses;
    struct slice body, media_type;
    const char *text;
};

struct pages {
    struct filter filter;
    const struct page **pages;
    size_t count;
};

static struct decision on_error(const struct filter *filter, struct filter_context *context,
                                enum http_error error)
{
    const struct pages *pages = CONTAINER_OF(filter, struct pages, filter);

    (void)context;
    for (size_t i = pages->count; i-- > 0;)
        if (status_set_has(&pages->pages[i]->statuses, http_error_info(error)->status))
            return decide_answer(fixed_error_page(error, pages->pages[i]->media_type, pages->pages[i]->body));
    return decide_pass();
}

static void describe(const struct filter *filter, struct buffer *out)
{
    const struct pages *pages = CONTAINER_OF(filter, struct pages, filter);

    for (size_t i = 0; i < pages->count; i++)
        buffer_printf(out, "%shas an error page for %s", i ? "\n" : "", pages->pages[i]->text);
}

/* A page is written for people, so one whose name says nothing is taken for HTML. */
static struct slice type_of_page(const struct filter_source *source, const char *path)
{
    struct table *types = shared_state_find(source->shared, "common media types");

    if (!types) {
        types = ARENA_NEW(source->arena, struct table);
        media_types_load_common(types, source->arena);
        shared_state_add(source->shared, source->arena, "common media types", types);
    }

    struct slice type = media_type_of(types, slice_from(path), SLICE("text/html"));
    return slice_starts_with(type, SLICE("text/"))
               ? slice_from(arena_printf(source->arena, "%.*s; charset=utf-8", SLICE_ARGUMENTS(type)))
               : type;
}

static const struct page *load(const struct filter_source *source, const struct setting *setting)
{
    struct page *page = ARENA_NEW(source->arena, struct page);
    struct slice rest = slice_from(setting->text), list, status;

    /* A comma may be followed by a blank. */
    do {
        list = slice_next_word(&rest);
        for (struct slice left = list; token_list_next(&left, &status);)
            status_set_add(&page->statuses, status, setting->origin, source->report);
    } while (rest.length && slice_end(list)[-1] == ',');
    page->text = setting->text;
    if (!rest.length) {
        report_error(source->report, setting->origin,
                     "\"%s\" names no file; write STATUS FILE, as in 502,503 down.html", setting->text);
        return page;
    }
    const char *path = rest.data[0] == '/' ? rest.data
                                           : arena_printf(source->arena, "%s/%s",
                                                          setting_folder(source->arena, setting), rest.data);
    page->media_type = type_of_page(source, path);
    page->body = file_read_whole(source->arena, path, LARGEST_PAGE_BYTES);
    if (!page->body.data)
        report_error(source->report, setting->origin,
                     "cannot read the page \"%s\": %s; name a file of at most 1 MiB that this user may read",
                     path, error_text(errno));
    return page;
}

struct filter *error_page_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {.on_error = on_error, .describe = describe};
    const struct setting *settings = source->route->error_page;

    if (!settings)
        return NULL;

    struct pages *pages = ARENA_NEW(source->arena, struct pages);
    pages->filter.methods = &methods;
    pages->pages = ARENA_ARRAY(source->arena, const struct page *, setting_count(settings));
    SETTING_EACH(setting, settings) {
        const char *key =
            arena_printf(source->arena, "error_page %s:%u", setting->origin.file, setting->origin.line);
        const struct page *page = shared_state_find(source->shared, key);
        if (!page)
            shared_state_add(source->shared, source->arena, key, (void *)(page = load(source, setting)));
        pages->pages[pages->count++] = page;
    }
    return &pages->filter;
}
