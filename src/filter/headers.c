#include "filter/headers.h"

#include "base/escape.h"

struct rule {
    struct slice name;
    const struct text_template *value;
    const char *text;
};

struct headers {
    struct filter filter;
    struct rule *rules;
    size_t count;
};

static const struct headers *headers_of(const struct filter *filter)
{
    return CONTAINER_OF(filter, struct headers, filter);
}

/* A field whose value comes out empty is left out, so a backend cannot take the client's own for it. */
static void apply(const struct rule *rule, const struct request *request, struct head *head)
{
    struct buffer value = {0};

    template_render(rule->value, request, escape_controls, &value);
    head_drop_alike(head, rule->name);
    head->failed |= value.failed;
    if (slice_trim(buffer_slice(&value)).length)
        head_add(head, rule->name, head_copy(head, slice_trim(buffer_slice(&value))));
    buffer_clear(&value);
}

static struct verdict admit(const struct filter *filter, struct passage *passage)
{
    const struct headers *headers = headers_of(filter);

    for (size_t i = 0; i < headers->count; i++)
        apply(&headers->rules[i], passage->request, passage->request->head);
    return (struct verdict){0};
}

static void describe(const struct filter *filter, struct buffer *out)
{
    const struct headers *headers = headers_of(filter);

    for (size_t i = 0; i < headers->count; i++)
        buffer_printf(out, "%ssets the request's %s", i ? "\n" : "", headers->rules[i].text);
}

static bool read_rule(const struct filter_source *source, const struct setting *setting, struct rule *rule)
{
    struct slice value = slice_from(setting->text);
    struct slice name = slice_trim(slice_cut(&value, ':'));
    enum field_id id = field_identify(name);

    if (!is_token(name) || !value.data || !field_value_is_clean(value)) {
        report_error(source->report, setting->origin, "\"%s\" is not a header; write Name: value",
                     setting->text);
        return false;
    }
    if (id == FIELD_CONTENT_LENGTH || fields_with(TRAIT_HOP) & FIELD_BIT(id)) {
        report_error(source->report, setting->origin,
                     "\"%.*s\" belongs to the connection, and Headrace sets it itself; leave it out",
                     SLICE_ARGUMENTS(name));
        return false;
    }
    *rule = (struct rule){
        name,
        template_compile_in(source->scope, source->arena, slice_trim(value), setting->origin, source->report),
        setting->text};
    return true;
}

struct filter *request_headers_compile(const struct filter_source *source)
{
    static const struct filter_methods methods = {.admit = admit, .describe = describe};
    const struct setting *settings = source->route->set_request_header;

    if (!settings)
        return NULL;

    struct headers *headers = ARENA_NEW(source->arena, struct headers);
    headers->filter.methods = &methods;
    headers->rules = ARENA_ARRAY(source->arena, struct rule, setting_count(settings));
    SETTING_EACH(setting, settings)
        headers->count += read_rule(source, setting, &headers->rules[headers->count]);
    return &headers->filter;
}
