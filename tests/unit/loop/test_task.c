#include <string.h>

#include "base/context.h"
#include "loop/task.h"
#include "unit.h"

static char order[64];

/* Notes its name for each piece of work. */
struct worker {
    struct task task;
    char name;
    enum work work;
    size_t piece_cost, pieces;
};

static void note(char name)
{
    order[strlen(order)] = name;
}

static void work(struct task *task)
{
    struct worker *self = CONTAINER_OF(task, struct worker, task);

    for (; self->pieces && task_budget(self->work); self->pieces--) {
        task_spend(self->piece_cost);
        note(self->name);
    }
    if (self->pieces)
        task_line_up(task);
}

static struct worker long_worker(char name, size_t pieces)
{
    return (struct worker){{.run = work}, name, WORK_LONG, TASK_BUDGET, pieces};
}

/* Each turn ends with a bar. */
static const char *run_out(void)
{
    for (bool busy = true; busy; note('|'))
        busy = tasks_run();
    return order;
}

TEST(those_in_line_take_one_turn_each)
{
    struct worker workers[] = {long_worker('a', 3), long_worker('b', 2), long_worker('c', 3)};

    context_start(NULL);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        task_wake(&workers[i].task);
    ck_assert_str_eq(run_out(), "aa|b|c|a|b|c|c|");
}

TEST(only_brief_work_passes_the_line_and_only_within_the_budget)
{
    struct worker waiting = long_worker('w', 1), late = long_worker('l', 1),
                  brief = {{.run = work}, 'b', WORK_BRIEF, TASK_BUDGET / 2, 3};

    context_start(NULL);
    task_line_up(&waiting.task);
    task_wake(&late.task);
    task_wake(&brief.task);
    ck_assert_str_eq(run_out(), "bbw|l|b|");
}

TEST(a_task_keeps_its_place_when_woken_and_leaves_it_when_cancelled)
{
    struct worker workers[] = {long_worker('a', 1), long_worker('b', 1), long_worker('c', 1)};

    context_start(NULL);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        task_line_up(&workers[i].task);
    task_wake(&workers[0].task);
    task_cancel(&workers[1].task);
    ck_assert_str_eq(run_out(), "a|c|");
}

static void write_out(struct task *task)
{
    (void)task;
    note('>');
}

static struct task writer = {.run = write_out};

static void work_and_write(struct task *task)
{
    work(task);
    task_defer(&writer);
}

TEST(output_leaves_both_before_the_line_is_called_and_after)
{
    struct worker worker = long_worker('a', 1);

    context_start(NULL);
    worker.task.run = work_and_write;
    task_line_up(&worker.task);
    task_defer(&writer);
    ck_assert_str_eq(run_out(), ">a>|");
}
