#include <stdlib.h>

#include "config/values.h"
#include "fixture.h"

static const struct key duration = {"k", KEY_TYPE_DURATION, .flags = KEY_OFF};
static const struct key size = {"k", KEY_TYPE_SIZE, .minimum = 256, .maximum = 1 << 30};
static const struct key number = {"k", KEY_TYPE_NUMBER, .flags = KEY_AUTO | KEY_ZERO};
static const struct key integer = {"k", KEY_TYPE_INTEGER, .minimum = -5, .maximum = 5};
static const struct key mode = {"k", .type = KEY_TYPE_MODE};
static const struct key boolean = {"k", .type = KEY_TYPE_BOOLEAN};
static const struct key choice = {"k", KEY_TYPE_CHOICE, .choices = "off|on|auto"};
static const struct key path = {"k", KEY_TYPE_PATH, .flags = KEY_OFF, .choices = "stdout"};

static const struct {
    const struct key *key;
    const char *text;
    uint64_t value;
    const char *complaint;
} values[] = {
    {&duration, "250ms", 250, NULL},
    {&duration, "30", 30000, NULL},
    {&duration, "1.5 S", 1500, NULL},
    {&duration, ".001", 1, NULL},
    {&duration, "5m", 300000, NULL},
    {&duration, "1h", 3600000, NULL},
    {&duration, "OFF", UNLIMITED, NULL},
    {&duration, "0", 0, "k \"0\" is too small; write at least 1ms, or off for no limit"},
    {&duration, "0.4ms", 0, "at least 1ms"},
    {&duration, "3651d", 0, "is too large; write at most 3650d"},
    {&duration, "9223372036854775807h", 0, "is too large"},
    {&duration, "-1s", 0, "is not a duration"},
    {&duration, "1h30m", 0, "is not a duration"},
    {&duration, "1,5s", 0, "is not a duration"},
    {&duration, "s", 0, "is not a duration"},
    {&size, "256", 256, NULL},
    {&size, "1.5k", 1536, NULL},
    {&size, "10 MB", 10 << 20, NULL},
    {&size, "1GiB", 1 << 30, NULL},
    {&size, "255", 0, "at least 256"},
    {&size, "1073741825", 0, "at most 1g"},
    {&size, "off", 0, "is not a size"},
    {&number, "0", 0, NULL},
    {&number, "Auto", CONFIG_AUTO, NULL},
    {&number, "18446744073709551615", 0, "is too large"},
    {&number, "1.5", 0, "is not a whole number; write digits alone, or auto"},
    {&integer, "-5", (uint64_t)-5, NULL},
    {&integer, "+5", 5, NULL},
    {&integer, "-6", 0, "at least -5"},
    {&integer, "6", 0, "at most 5"},
    {&integer, "-", 0, "is not a whole number"},
    {&mode, "777", 0777, NULL},
    {&mode, "1000", 0, "is not a file mode"},
    {&mode, "0680", 0, "is not a file mode"},
    {&boolean, "Yes", 1, NULL},
    {&boolean, "0", 0, NULL},
    {&boolean, "maybe", 0, "write on or off"},
    {&choice, "true", 1, NULL},
    {&choice, "AUTO", 2, NULL},
    {&choice, "atuo", 0, "is not off, on or auto; did you mean \"auto\"?"},
    {&path, "on", 0, "is not a path; write stdout, off or a path"},
};

TEST_EACH(a_value_is_read_or_explained, i, COUNT_OF(values))
{
    struct report report = {0};
    struct loader loader = {.arena = fixture_arena(), .report = &report};
    struct key key = *values[i].key;
    struct holder {
        struct section section;
        union {
            uint64_t number;
            unsigned choice;
            bool boolean;
        };
    } holder = {0};

    key.offset = offsetof(struct holder, number);
    values_store(&loader, &holder.section, &key, &(struct row_state){0}, slice_from(values[i].text),
                 (struct origin){0});

    const char *said = buffer_string(&report.text);
    ck_assert_msg(values[i].complaint ? strstr(said, values[i].complaint) != NULL : !*said, "said: %s", said);
    ck_assert_uint_eq(key.type == KEY_TYPE_BOOLEAN  ? holder.boolean
                      : key.type == KEY_TYPE_CHOICE ? holder.choice
                                                    : holder.number,
                      values[i].value);
    report_free(&report);
}

static const char *const texts[][2] = {
    {"\"a # b ; c\" # d", "a # b ; c"},
    {"\" a \"", " a "},
    {"default-src 'self'; img-src *", "default-src 'self'; img-src *"},
    {"\"a\" or \"b\"", "\"a\" or \"b\""},
    {"\"{\"a\": \"b\"}\"", "{\"a\": \"b\"}"},
    {"\"open", "\"open"},
    {"a#b=c:d", "a#b=c:d"},
    {"\"a # \\\n b\"", "a # b"},
    {"it\xe2\x80\x99s voil\xc3\xa0", "it\xe2\x80\x99s voil\xc3\xa0"},
    {"$5 ${SET}", "$5 x # ${SET}"},
    {"a${EMPTY}b", "ab"},
    {"${EMPTY:-a:b}${HEADRACE_UNSET:-{path}}", "a:b{path}"},
    {"${HEADRACE_UNSET:-${EMPTY:-c}}", "c"},
};

TEST_EACH(text_stays_text, i, COUNT_OF(texts))
{
    setenv("SET", "x # ${SET}", 1);
    setenv("EMPTY", "", 1);

    const char *file = arena_printf(fixture_arena(), WEB "[route a]\nrespond = %s\n", texts[i][0]);
    ck_assert_str_eq(fixture_load_good(file)->routes[0]->respond->text, texts[i][1]);
}

TEST(a_variable_cannot_break_or_outgrow_a_line)
{
    setenv("BROKEN", "a\r\nb", 1);
    setenv("HALF", arena_printf(fixture_arena(), "%0*d", CONFIG_LINE_BYTES / 2, 0), 1);
    fixture_load_good(WEB "[route a]\nrespond = ${HALF}${HALF}\n");
    fixture_load(SLICE(WEB "[route a]\nrespond = ${HALF}${HALF}x\npath = ${BROKEN}\n"));
    ck_assert_ptr_nonnull(strstr(fixture_report(), ":4: \"respond\" is longer than 64 KiB"));
    ck_assert_ptr_nonnull(strstr(fixture_report(), ":5: \"${BROKEN}\" holds a line break"));
}

TEST(a_path_is_made_absolute_unless_it_is_a_keyword)
{
    const struct log_config *log = fixture_load_good(WEB "[log]\naccess = my logs/a\nerror = STDERR\n")->log;

    ck_assert_str_eq(log->access->text, arena_printf(fixture_arena(), "%s/my logs/a", fixture_folder()));
    ck_assert_str_eq(log->error->text, "stderr");
    ck_assert_ptr_null(fixture_load_good(WEB "[log]\naccess = off\n")->log->access);
}
