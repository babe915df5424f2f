#include "plan.h"

#include <err.h>
#include <execinfo.h>
#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FRAMES = 32, POINTS = 1 << 14, MOST_DESCRIPTORS = 1024 };

struct point {
    uint64_t key, round, passes, failed_passes;
};

/* injector.py repeats the layout as far as `points`. */
static struct plan {
    _Atomic uint64_t fault, round, most_passes;
    _Atomic uint64_t burst; /* how many calls fail in a row, from the point on */
    _Atomic uint64_t strikes, descriptors_at_exit;
    _Atomic int64_t calendar_shift_s;
    char call[64];
    void *frames[FRAMES];
    struct point points[POINTS];
    atomic_flag lock;
} * plan;

/* The program is linked to a fixed address, and the libraries are not. */
extern char etext[];

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("HEADRACE_FAULTS");

    if (!path)
        return;
    int fd = open(path, O_RDWR);
    void *memory = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED || lseek(fd, 0, SEEK_END) < (off_t)sizeof *plan)
        errx(2, "cannot map %s", path);
    close(fd);
    plan = memory;
}

__attribute__((destructor)) static void count_descriptors(void)
{
    uint64_t count = 0;

    if (!plan)
        return;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    plan->descriptors_at_exit = count;
}

static uint64_t mix(uint64_t key, uint64_t value)
{
    key = (key ^ value) * 0x9e3779b97f4a7c15;
    return key ^ key >> 32;
}

static struct point *find_point(uint64_t key)
{
    for (size_t probe = 0; probe < POINTS; probe++) {
        struct point *point = &plan->points[(key + probe) % POINTS];
        if (!point->key || point->key == key) {
            point->key = key;
            return point;
        }
    }
    errx(2, "too many points");
}

static bool is_new(struct point *point)
{
    if (point->round != plan->round)
        point->passes = 0;
    point->round = plan->round;
    if (++point->passes <= point->failed_passes || point->passes > plan->most_passes)
        return false;
    point->failed_passes = point->passes;
    return true;
}

static bool pass(enum fault fault, uint64_t key, const char *call)
{
    while (atomic_flag_test_and_set(&plan->lock))
        sched_yield();

    bool strikes =
        plan->fault == fault && (plan->strikes ? plan->strikes < plan->burst : is_new(find_point(key)));
    if (strikes && plan->strikes++ == 0) {
        snprintf(plan->call, sizeof plan->call, "%s", call);
        backtrace(plan->frames, FRAMES);
    }
    atomic_flag_clear(&plan->lock);
    return strikes;
}

static bool is_armed(enum fault fault)
{
    return plan && plan->fault == fault && plan->strikes < plan->burst;
}

bool plan_strikes(enum fault fault, const char *call)
{
    void *frames[FRAMES];
    uint64_t key = 1;

    if (!is_armed(fault))
        return false;
    for (int i = backtrace(frames, FRAMES); i-- > 0;)
        if ((uintptr_t)frames[i] < (uintptr_t)etext)
            key = mix(key, (uintptr_t)frames[i]);
    return pass(fault, key, call);
}

bool plan_strikes_at(enum fault fault, const char *file, int line)
{
    uint64_t key = mix(1, (uint64_t)line);

    if (!is_armed(fault))
        return false;
    for (const char *letter = file; *letter; letter++)
        key = mix(key, (unsigned char)*letter);
    return pass(fault, key, file);
}

int64_t plan_calendar_shift_s(void)
{
    return plan ? plan->calendar_shift_s : 0;
}
