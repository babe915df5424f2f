#include "filter/error_page.h"

#include <errno.h>

#include "base/file.h"
#include "base/log.h"
#include "dispatch/fixed.h"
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

static struct stream *present(const struct filter *filter, enum http_error error)
{
    const struct pages *pages = CONTAINER_OF(filter, struct pages, filter);

    for (size_t i = pages->count; i-- > 0;)
        if (status_set_has(&pages->pages[i]->statuses, http_error_info(error)->status))
            return fixed_error_page(error, pages->pages[i]->media_type, pages->pages[i]->body);
    return NULL;
}

static void describe(const struct filter *filter, struct buffer *out)
{
    const struct pages *pages = CONTAINER_OF(filter, struct pages, filter);

    for (size_t i = 0; i < pages->count; i++)
        buffer_printf(out, "%shas an error page for %s", i ? "\n" : "", pages->pages[i]->text);
}

static struct slice media_type_of(const char *path)
{
    const char *extension = strrchr(path, '.');

    if (extension && strcasecmp(extension, ".json") == 0)
        return SLICE("application/json");
    return extension && strcasecmp(extension, ".txt") == 0 ? SLICE("text/plain; charset=utf-8")
                                                           : SLICE("text/html; charset=utf-8");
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
    page->media_type = media_type_of(path);
    page->body = file_read_whole(source->arena, path, LARGEST_PAGE_BYTES);
    if (!page->body.data)
        report_error(source->report, setting->origin,
                     "cannot read the page \"%s\": %s; name a file of at most 1 MiB that this user may read",
                     path, error_text(errno));
    return page;
}

struct filter *error_page_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {.present = present, .describe = describe};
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
