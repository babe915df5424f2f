#include "route/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/context.h"

enum {
    MOST_STEPS = 100 * 1000,
    MOST_STEPS_OVER_ALL_STARTS = 16 * 1000 * 1000,
    MOST_DEPTH = 20 * 1000,
    MOST_HEAP_KIB = 4096,
    LEAST_STACK_BYTES = 32 * 1024,
    MOST_STACK_BYTES = 512 * 1024,
};

struct regex {
    pcre2_code *code;
    struct slice text;
    uint32_t options;
    bool anchored;
    struct regex *caseless;
};

/* Made at a thread's first match. */
struct workspace {
    pcre2_match_data *data;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
};

static void workspace_free(void);
CONTEXT_SLOT(struct workspace, own_workspace, .stop = workspace_free, .stage = STOP_POOLS)

static void workspace_free(void)
{
    struct workspace *workspace = own_workspace();

    pcre2_match_data_free(workspace->data);
    pcre2_match_context_free(workspace->context);
    pcre2_jit_stack_free(workspace->stack);
    *workspace = (struct workspace){0};
}

static bool workspace_create(struct workspace *workspace)
{
    workspace->data = pcre2_match_data_create(REGEX_MOST_GROUPS + 1, NULL);
    workspace->context = pcre2_match_context_create(NULL);
    if (!workspace->data || !workspace->context) {
        workspace_free();
        return false;
    }
    /* Without a stack of its own, compiled code uses a little of the thread's. */
    workspace->stack = pcre2_jit_stack_create(LEAST_STACK_BYTES, MOST_STACK_BYTES, NULL);
    pcre2_jit_stack_assign(workspace->context, NULL, workspace->stack);
    pcre2_set_depth_limit(workspace->context, MOST_DEPTH);
    pcre2_set_heap_limit(workspace->context, MOST_HEAP_KIB);
    return true;
}

static uint32_t number_about(const struct regex *regex, uint32_t what)
{
    uint32_t number = 0;

    pcre2_pattern_info(regex->code, what, &number);
    return number;
}

static void release_code(void *code)
{
    pcre2_code_free(code);
}

static struct regex *compile(struct arena *arena, struct slice text, uint32_t options, const char **fault)
{
    struct regex *regex = ARENA_NEW(arena, struct regex);
    int error = 0;
    size_t offset = 0;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text.data, text.length, options, &error, &offset, NULL);

    if (!code) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(error, message, sizeof message);
        *fault = arena_printf(arena, "has a malformed regular expression: %s; mend it at byte %zu",
                              (const char *)message, offset);
        return NULL;
    }
    *regex = (struct regex){.code = arena_defer(arena, release_code, code), .text = text, .options = options};
    regex->anchored = number_about(regex, PCRE2_INFO_ALLOPTIONS) & PCRE2_ANCHORED;
    /* Where executable memory is denied this fails, and the interpreter does the work. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    return regex;
}

struct regex *regex_compile(struct regexes *regexes, struct slice text, enum regex_span span,
                            const char **fault)
{
    /* A decoded path may hold a newline, which must not stop a dot or satisfy a dollar. */
    uint32_t options =
        PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | (span == REGEX_WHOLE ? PCRE2_ANCHORED | PCRE2_ENDANCHORED : 0);
    struct regex *regex = table_get(&regexes->by_text[span], text);

    if (regex)
        return regex;
    if (!(regex = compile(regexes->arena, text, options, fault)))
        return NULL;
    if (regex_group_count(regex) > REGEX_MOST_GROUPS) {
        *fault = arena_printf(regexes->arena, "has more than %d groups; write (?:...) for some",
                              REGEX_MOST_GROUPS);
        return NULL;
    }
    table_put(&regexes->by_text[span], regexes->arena, text, regex);
    return regex;
}

struct regex *regex_caseless(struct regex *regex, struct arena *arena)
{
    const char *fault;

    if (!regex->caseless)
        regex->caseless = compile(arena, regex->text, regex->options | PCRE2_CASELESS, &fault);
    if (!regex->caseless)
        arena_give_up(arena);
    return regex->caseless;
}

struct slice regex_text(const struct regex *regex)
{
    return regex->text;
}

bool regex_is_whole(const struct regex *regex)
{
    return regex->options & PCRE2_ENDANCHORED;
}

enum regex_result regex_match(const struct regex *regex, struct slice subject)
{
    if (subject.length > REGEX_LONGEST_SUBJECT)
        return REGEX_GAVE_UP;
    if (!own_workspace()->data && !workspace_create(own_workspace()))
        return REGEX_NO_MEMORY;

    /* PCRE2 counts afresh at each place where a match could start. */
    uint32_t starts = regex->anchored ? 1 : (uint32_t)subject.length + 1;
    pcre2_set_match_limit(own_workspace()->context, LESSER(MOST_STEPS, MOST_STEPS_OVER_ALL_STARTS / starts));

    int result = pcre2_match(regex->code, (PCRE2_SPTR)subject.data, subject.length, 0, 0,
                             own_workspace()->data, own_workspace()->context);
    if (result >= 0)
        return REGEX_MATCH;
    if (result == PCRE2_ERROR_NOMATCH)
        return REGEX_MISS;
    return result == PCRE2_ERROR_NOMEMORY ? REGEX_NO_MEMORY : REGEX_GAVE_UP;
}

bool regex_group(const struct regex *regex, size_t index, struct regex_group *group)
{
    PCRE2_SPTR row = NULL;

    if (index >= number_about(regex, PCRE2_INFO_NAMECOUNT))
        return false;
    pcre2_pattern_info(regex->code, PCRE2_INFO_NAMETABLE, &row);
    row += index * number_about(regex, PCRE2_INFO_NAMEENTRYSIZE);
    *group = (struct regex_group){slice_from((const char *)row + 2), (unsigned)row[0] << 8 | row[1]};
    return true;
}

unsigned regex_group_count(const struct regex *regex)
{
    return number_about(regex, PCRE2_INFO_CAPTURECOUNT);
}

static bool has_first_byte(const struct regex *regex)
{
    return number_about(regex, PCRE2_INFO_FIRSTCODETYPE) == 1;
}

bool regex_may_start_with(const struct regex *regex, char byte)
{
    const uint8_t *bitmap = NULL, unit = (uint8_t)byte;

    if (!regex->anchored)
        return true;
    if (has_first_byte(regex))
        return number_about(regex, PCRE2_INFO_FIRSTCODEUNIT) == unit;
    pcre2_pattern_info(regex->code, PCRE2_INFO_FIRSTBITMAP, (void *)&bitmap);
    return !bitmap || bitmap[unit / 8] & 1U << unit % 8;
}

bool regex_needs(const struct regex *regex, char byte)
{
    return (has_first_byte(regex) && number_about(regex, PCRE2_INFO_FIRSTCODEUNIT) == (uint8_t)byte) ||
           (number_about(regex, PCRE2_INFO_LASTCODETYPE) == 1 &&
            number_about(regex, PCRE2_INFO_LASTCODEUNIT) == (uint8_t)byte);
}

bool regex_captured(unsigned number, size_t *start, size_t *end)
{
    const size_t *pair = pcre2_get_ovector_pointer(own_workspace()->data) + (size_t)2 * number;

    *start = pair[0];
    *end = pair[1];
    return *start != PCRE2_UNSET && *start <= *end;
}
