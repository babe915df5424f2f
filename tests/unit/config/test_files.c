#include <sys/stat.h>
#include <unistd.h>

#include "config/loader.h"
#include "fixture.h"

static void assert_reported(const char *message)
{
    ck_assert_msg(strstr(fixture_report(), message) && !strchr(fixture_report(), '\n'), "%s",
                  fixture_report());
}

TEST(includes_are_read_in_place_in_name_order_from_the_including_folder)
{
    fixture_write("a[1]/main.ini", SLICE("[global]\ninclude = d/*.ini\ninclude = none/*\nworkers = 3\n" WEB));
    fixture_write("a[1]/d/2.ini", SLICE("[route two]\nupstream = unix:s\n"));
    fixture_write("a[1]/d/1.ini", SLICE("[route one]\nupstream = unix:./s\n[global]\ninclude = e/x\n"));
    fixture_write("a[1]/d/e/x", SLICE("[route nested]\nupstream = unix:s\n"));

    const struct config *config = fixture_load_path("a[1]/main.ini");
    ck_assert_str_eq(fixture_report(), "");
    ck_assert_uint_eq(config->global->workers, 3);
    ck_assert_str_eq(config->routes[0]->section.name, "one");
    ck_assert_str_eq(config->routes[1]->section.name, "nested");
    ck_assert_ptr_eq(config->routes[0]->target, config->routes[2]->target);
    ck_assert_str_eq(setting_folder(fixture_arena(), config->routes[1]->target->server),
                     arena_printf(fixture_arena(), "%s/a[1]/d/e", fixture_folder()));
}

static const char *const bad_includes[][2] = {
    {"[global]\ninclude = proxy.ini\n", "a.ini:2: cannot include \"proxy.ini\": it would include itself"},
    {"[global]\ninclude = absent\n", "a.ini:2: cannot include \"absent\": No such file"},
    {"[global]\ninclude = b.ini\ninclude = b.ini\n",
     "a.ini:3: cannot include \"b.ini\": it is already included at a.ini:2"},
    {"[global]\nworkers = 2\n", "a.ini:2: \"workers\" is already set at proxy.ini:4"},
    {"pin_workers = on\n", "a.ini:1: \"pin_workers\" stands before any section"},
    {WEB, "a.ini:1: [listener web] is already defined at proxy.ini:1"},
};

TEST_EACH(a_mistake_in_an_included_file_is_blamed_there, i, COUNT_OF(bad_includes))
{
    fixture_write("a.ini", slice_from(bad_includes[i][0]));
    fixture_write("b.ini", SLICE(""));
    fixture_load(SLICE(WEB "[global]\nworkers = 1\ninclude = a.ini\n"));
    assert_reported(bad_includes[i][1]);
}

TEST(includes_nest_to_a_bound)
{
    for (int depth = 0; depth <= CONFIG_INCLUDE_DEPTH; depth++)
        fixture_write(arena_printf(fixture_arena(), "%d", depth),
                      slice_from(arena_printf(fixture_arena(), "[global]\ninclude = %d\n", depth + 1)));
    fixture_write(arena_printf(fixture_arena(), "%d", CONFIG_INCLUDE_DEPTH + 1), SLICE(WEB));
    fixture_load_path("1");
    ck_assert_str_eq(fixture_report(), "");
    fixture_load_path("0");
    assert_reported("includes nest more than 8 deep");
}

TEST(only_a_regular_file_is_read)
{
    ck_assert_ptr_nonnull(fixture_load_path("absent")->global);
    assert_reported("absent: cannot be read: No such file");
    fixture_load_path(".");
    assert_reported("it is a directory");
    ck_assert_int_eq(mkfifo("fifo", 0600), 0);
    fixture_load_path("fifo");
    assert_reported("it is not a regular file");
}

TEST(a_file_may_be_16_mib_and_no_more)
{
    /* UTF-16 is refused only once the size has passed, and spares the test from parsing it all. */
    fixture_write("large", SLICE("\xff\xfe"));
    ck_assert_int_eq(truncate("large", CONFIG_FILE_BYTES), 0);
    fixture_load_path("large");
    assert_reported("UTF-16");
    ck_assert_int_eq(truncate("large", CONFIG_FILE_BYTES + 1), 0);
    fixture_load_path("large");
    assert_reported("larger than 16 MiB");
}
