/* Runs every test that registered itself. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Only there to end a hang, even on a loaded machine. */
enum { TIMEOUT_SECONDS = 120 };

static struct unit_test *first_test;
static struct unit_test **last_link = &first_test;

void unit_register(struct unit_test *test)
{
    *last_link = test;
    last_link = &test->next;
}

static const char *case_name(const struct unit_test *test)
{
    static const char root[] = "tests/unit/";
    const char *start = strstr(test->check.file, root);
    return start ? start + strlen(root) : test->check.file;
}

/* Adds the tests of one file, which registered in a row, and returns the first of the next file. */
static const struct unit_test *add_file(SRunner *runner, const struct unit_test *test)
{
    /* Check keeps names without copying them. */
    static char folders[4096][32];
    static size_t folder_count;
    if (folder_count == sizeof folders / sizeof *folders)
        abort();

    const char *name = case_name(test);
    char *folder = folders[folder_count++];
    snprintf(folder, sizeof *folders, "%.*s", (int)strcspn(name, "/"), name);

    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    for (; test && strcmp(case_name(test), name) == 0; test = test->next)
        tcase_add_loop_test(tests, &test->check, 0, test->rounds);

    Suite *suite = suite_create(folder);
    suite_add_tcase(suite, tests);
    srunner_add_suite(runner, suite);
    return test;
}

int main(void)
{
    SRunner *runner = srunner_create(NULL);
    for (const struct unit_test *test = first_test; test;)
        test = add_file(runner, test);

    srunner_run_all(runner, CK_ENV);
    int ran = srunner_ntests_run(runner);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);

    if (ran == 0)
        fputs("No test ran.\n", stderr);
    return ran > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
