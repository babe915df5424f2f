#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "handover_fixture.h"

#define UNREADABLE "cannot read what the running process left it; restart instead"

enum { PASSED_FD = 90, OTHER_FD = 91 };

/* What the kind "note" saves, and then what it was given. */
static struct handover_record notes[4];
static size_t note_count;
static pid_t released_to;

static void save_notes(struct handover *handover)
{
    for (size_t i = 0; i < note_count; i++)
        handover_add(handover, notes[i].fd, notes[i].value);
}

static void restore_note(struct handover_record record, struct report *report)
{
    (void)report;
    ck_assert_uint_lt(note_count, COUNT_OF(notes));
    record.value.data = arena_copy(fixture_arena(), record.value);
    notes[note_count++] = record;
}

static void release_notes(pid_t successor)
{
    released_to = successor;
}

static struct handover_kind note_kind = {
    .name = "note", .save = save_notes, .restore = restore_note, .release = release_notes};

static void open_at(int fd, int flags)
{
    ck_assert_int_eq(dup3(open("/dev/null", O_RDONLY | O_CLOEXEC), fd, flags), fd);
}

TEST(records_of_a_new_kind_come_back_as_they_were_saved)
{
    const struct handover_record saved[] = {
        {-1, SLICE("two\nlines\0and more")}, {PASSED_FD, SLICE("")}, {-1, SLICE("note - 1\nx")}};

    handover_register(&note_kind);
    open_at(PASSED_FD, O_CLOEXEC);
    memcpy(notes, saved, sizeof saved);
    note_count = COUNT_OF(saved);

    struct slice bytes = fixture_saved();
    note_count = 0;
    ck_assert_str_eq(fixture_hand_over(bytes), "");
    ck_assert_uint_eq(note_count, COUNT_OF(saved));
    for (size_t i = 0; i < COUNT_OF(saved); i++)
        ck_assert(notes[i].fd == saved[i].fd && slice_equal(notes[i].value, saved[i].value));
}

TEST(only_the_descriptors_of_records_reach_the_successor)
{
    handover_register(&note_kind);
    open_at(PASSED_FD, O_CLOEXEC);
    open_at(OTHER_FD, O_CLOEXEC);
    notes[note_count++] = (struct handover_record){PASSED_FD, SLICE("")};
    ck_assert(slice_equal(fixture_successor("cd /proc/self/fd; echo 9?"), SLICE("90\n")));
    ck_assert_int_eq(fcntl(PASSED_FD, F_GETFD), FD_CLOEXEC);
}

TEST(a_restored_descriptor_is_closed_on_exec_again)
{
    handover_register(&note_kind);
    open_at(PASSED_FD, 0);
    ck_assert_str_eq(fixture_hand_over(SLICE(HEADING "note 90 0\n")), "");
    ck_assert_int_eq(fcntl(PASSED_FD, F_GETFD), FD_CLOEXEC);
}

TEST(an_unknown_record_is_skipped_and_its_descriptor_closed)
{
    handover_register(&note_kind);
    open_at(PASSED_FD, 0);
    ck_assert_str_eq(fixture_hand_over(SLICE(HEADING "notes 90 10\nnote - 1\nxnote - 1\ny")), "");
    ck_assert_uint_eq(note_count, 1);
    ck_assert(slice_equal(notes[0].value, SLICE("y")));
    ck_assert_int_eq(fcntl(PASSED_FD, F_GETFD), -1);
}

#define FIRST_NOTE HEADING "note - 1\na"
#define SECOND_NOTE "note - 3\nbcd"

TEST_EACH(a_record_that_is_cut_short_is_never_restored, kept, sizeof SECOND_NOTE - 1)
{
    handover_register(&note_kind);
    fixture_hand_over((struct slice){FIRST_NOTE SECOND_NOTE, strlen(FIRST_NOTE) + (size_t)kept});
    ck_assert_uint_eq(note_count, 1);
    ck_assert(slice_equal(notes[0].value, SLICE("a")));
}

static const char *const unreadable[] = {
    "",
    "headrace heritage 1",
    "headrace heritage 2\nnote - 1\na",
    /* A descriptor that is not open. */
    HEADING "note 90 1\na",
};

TEST_EACH(what_cannot_be_read_is_an_error, i, COUNT_OF(unreadable))
{
    handover_register(&note_kind);
    ck_assert_ptr_nonnull(strstr(fixture_hand_over(slice_from(unreadable[i])), UNREADABLE));
    ck_assert_uint_eq(note_count, 0);
}

TEST(a_process_without_a_predecessor_has_no_channel)
{
    struct report report = {0};

    handover_receive(&report);
    ck_assert_uint_eq(report.errors, 0);
    ck_assert_int_eq(handover_channel(), -1);
}

TEST(a_kind_that_cannot_be_saved_keeps_the_successor_from_starting)
{
    static struct handover_kind failing = {.name = "failing", .save = handover_fail};
    char program[] = "/bin/true";

    handover_register(&failing);
    ck_assert_int_eq(handover_spawn(program, (char *[]){program, NULL}, STDIN_FILENO), -1);
    ck_assert_int_eq(errno, ENOMEM);
}

TEST(a_kind_is_told_when_the_successor_serves)
{
    handover_register(&note_kind);
    handover_release(4321);
    ck_assert_int_eq(released_to, 4321);
}
