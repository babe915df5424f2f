#include "config/sections.h"

#include "config/suggest.h"
#include "config/text.h"
#include "config/values.h"

const char *section_title(struct arena *arena, const struct section *section)
{
    return arena_printf(arena, "[%s%s%.200s]", section->type->name, *section->name ? " " : "", section->name);
}

static const char *type_title(struct arena *arena, const struct section_type *type)
{
    return arena_printf(arena, "[%s%s]", type->name, type->named ? " NAME" : "");
}

static struct section *allocate(struct loader *loader, const struct section_type *type)
{
    return arena_alloc(loader->arena, 1, type->size, _Alignof(max_align_t));
}

static const struct section *prototype_of(struct loader *loader, const struct section_type *type)
{
    struct draft_list *list = &loader->drafts[section_kind(type)];

    if (list->prototype)
        return list->prototype;
    list->prototype = allocate(loader, type);
    *list->prototype = (struct section){.name = "", .type = type};
    for (const struct key *key = type->keys; key < type->keys + type->key_count; key++)
        if (key->fallback)
            values_store(loader, list->prototype, key, &(struct row_state){0}, slice_from(key->fallback),
                         (struct origin){0});
    return list->prototype;
}

/* On no list: its keys are checked and have no effect. */
static struct draft *new_draft(struct loader *loader, const struct section_type *type, const char *name,
                               struct origin origin)
{
    struct draft *draft = ARENA_NEW(loader->arena, struct draft);

    draft->section = memcpy(allocate(loader, type), prototype_of(loader, type), type->size);
    draft->section->name = name;
    draft->section->origin = draft->opening = origin;
    draft->section->origins = ARENA_ARRAY(loader->arena, struct origin, type->key_count);
    draft->rows = ARENA_ARRAY(loader->arena, struct row_state, type->key_count);
    return draft;
}

struct draft *sections_add(struct loader *loader, enum section_kind kind, const char *name,
                           struct origin origin)
{
    struct draft_list *list = &loader->drafts[kind];
    struct draft *draft = new_draft(loader, &section_types[kind], name, origin);

    draft->section->index = list->count++;
    *(list->last ? &list->last->next : &list->first) = draft;
    list->last = draft;
    table_put(&list->by_name, loader->arena, slice_from(name), draft);
    return draft;
}

/* The type that `word` names or comes near to, or NULL. */
static const struct section_type *read_type(struct loader *loader, struct slice word, struct origin origin)
{
    const struct section_type *type = section_type_find(word);
    struct suggestion suggestion = {.written = word};

    if (type)
        return type;
    for (size_t kind = 0; kind < SECTION_KINDS; kind++)
        suggestion_offer(&suggestion, slice_from(section_types[kind].name));
    if (suggestion.nearest.data) {
        report_error(loader->report, origin, "unknown section \"%.*s\"; did you mean \"%s\"?", EXCERPT(word),
                     suggestion.nearest.data);
        return section_type_find(suggestion.nearest);
    }
    const char *known = type_title(loader->arena, section_types);
    for (size_t kind = 1; kind < SECTION_KINDS; kind++)
        known = arena_printf(loader->arena, "%s, %s", known, type_title(loader->arena, &section_types[kind]));
    report_error(loader->report, origin, "unknown section \"%.*s\"; use one of %s", EXCERPT(word), known);
    return NULL;
}

/* Returns the type, and leaves the name. */
static struct slice split_header(struct slice *header)
{
    struct slice text = slice_trim(*header);
    size_t length = 0;

    while (length < text.length && !strchr(" \t:\"", text.data[length]))
        length++;

    struct slice name = slice_trim(slice_skip(text, length));
    if (slice_starts_with(name, SLICE(":")))
        name = slice_trim(slice_skip(name, 1));
    if (name.length >= 2 && strchr("\"'", name.data[0]) && name.data[name.length - 1] == name.data[0])
        name = slice_between(name.data + 1, slice_end(name) - 1);
    *header = name;
    return slice_take(text, length);
}

static struct draft *open_section(struct loader *loader, const struct section_type *type, const char *name,
                                  struct origin origin)
{
    struct draft *earlier = table_get(&loader->drafts[section_kind(type)].by_name, slice_from(name));

    if (!earlier || (type->named && !*name))
        return sections_add(loader, section_kind(type), name, origin);
    /* An included file needs a [global] of its own to include others. */
    if (section_kind(type) == SECTION_GLOBAL && earlier->opening.file != origin.file &&
        earlier->section->origin.file != origin.file) {
        earlier->opening = origin;
        return earlier;
    }
    struct origin first = earlier->opening.file == origin.file ? earlier->opening : earlier->section->origin;
    report_error(loader->report, origin, "%s is already defined at %s:%u; merge the two%s",
                 section_title(loader->arena, earlier->section), first.file, first.line,
                 type->named ? ", or rename one" : "");
    return new_draft(loader, type, name, origin);
}

void sections_read_header(struct loader *loader, struct source *source, struct slice header,
                          struct origin origin)
{
    const char *lookalike = text_find_lookalike(header);

    source->past_header = true;
    source->draft = NULL;
    if (lookalike) {
        report_error(loader->report, origin, "\"[%.*s]\" holds %s; retype it in plain ASCII", EXCERPT(header),
                     lookalike);
        loader->incomplete = true;
        return;
    }
    const struct section_type *type = read_type(loader, split_header(&header), origin);
    const char *name = arena_copy(loader->arena, header);
    if (!type) {
        table_put(&loader->lost_names, loader->arena, slice_from(name), source);
        return;
    }
    if (type->named && !*name)
        report_error(loader->report, origin, "[%s] has no name; write [%s NAME]", type->name, type->name);
    if (!type->named && *name) {
        report_error(loader->report, origin, "[%s] takes no name; remove \"%.*s\"", type->name,
                     EXCERPT(header));
        name = "";
    }
    source->draft = open_section(loader, type, name, origin);
}

static const struct key *nearest_key(const struct section_type *type, struct slice name)
{
    struct suggestion suggestion = {.written = name};

    for (size_t row = 0; row < type->key_count; row++)
        if (key_is_allowed(type, &type->keys[row]))
            suggestion_offer(&suggestion, slice_from(type->keys[row].name));
    return suggestion.nearest.data ? key_find(type, suggestion.nearest) : NULL;
}

void sections_suppress_errors(struct source *source, struct slice line)
{
    size_t length = 0;

    if (!source->draft)
        return;
    while (length < line.length &&
           (ascii_is_letter(line.data[length]) || line.data[length] == '_' || line.data[length] == '-'))
        length++;

    const struct section_type *type = source->draft->section->type;
    const struct key *key = nearest_key(type, slice_take(line, length));
    if (key)
        source->draft->rows[key - type->keys].attempted = true;
}

/* The sections in which a key of this name may stand, or NULL. */
static const char *sections_with_key(struct arena *arena, struct slice name)
{
    const char *sections = NULL;

    for (const struct section_type *type = section_types; type < section_types + SECTION_KINDS; type++)
        if (!type->applies_to && key_find(type, name))
            sections = sections ? arena_printf(arena, "%s or %s", sections, type_title(arena, type))
                                : type_title(arena, type);
    return sections;
}

static void refuse_key(struct loader *loader, struct source *source, struct slice name, struct origin origin)
{
    const char *title = section_title(loader->arena, source->draft->section);
    const char *sections = sections_with_key(loader->arena, name);
    const struct key *nearest = nearest_key(source->draft->section->type, name);

    if (sections)
        report_error(loader->report, origin, "\"%.*s\" does not belong in %s; move it to %s", EXCERPT(name),
                     title, sections);
    else if (nearest)
        report_error(loader->report, origin, "unknown key \"%.*s\" in %s; did you mean \"%s\"?",
                     EXCERPT(name), title, nearest->name);
    else
        report_error(loader->report, origin, "unknown key \"%.*s\" in %s; see proxy.ini(5) for its keys",
                     EXCERPT(name), title);
    sections_suppress_errors(source, name);
}

static void refuse_early_key(struct loader *loader, struct slice name, struct origin origin)
{
    const char *sections = sections_with_key(loader->arena, name);

    report_error(loader->report, origin, "\"%.*s\" stands before any section; put %s above it", EXCERPT(name),
                 sections ? sections : "a section header");
}

void sections_set(struct loader *loader, struct draft *draft, const struct key *key, struct slice value,
                  struct origin origin)
{
    size_t row = (size_t)(key - draft->section->type->keys);
    struct origin *first = &draft->section->origins[row];

    if (first->file && !(key->flags & (KEY_REPEATS | KEY_LIST))) {
        report_error(loader->report, origin, "\"%s\" is already set at %s:%u; remove one of the two",
                     key->name, first->file, first->line);
        return;
    }
    if (!first->file)
        *first = origin;
    draft->rows[row].attempted = true;
    if (value.data)
        values_store(loader, draft->section, key, &draft->rows[row], value, origin);
}

struct slice sections_read_key(struct loader *loader, struct source *source, struct slice name,
                               struct slice value, struct origin origin)
{
    if (!source->draft) {
        if (!source->past_header)
            refuse_early_key(loader, name, origin);
        return NO_SLICE;
    }
    const struct section_type *type = source->draft->section->type;
    const struct key *key = key_find(type, name);
    if (!key || !key_is_allowed(type, key)) {
        refuse_key(loader, source, name, origin);
        return NO_SLICE;
    }
    value = text_read_value(loader, key, value, origin);
    sections_set(loader, source->draft, key, value, origin);
    if (section_kind(type) != SECTION_GLOBAL || key->offset != offsetof(struct global_config, include))
        return NO_SLICE;
    value = slice_trim(value);
    loader->incomplete |= !value.length;
    return value;
}
