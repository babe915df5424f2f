#include "server/greeting.h"

#include "http1/serve.h"

void greeting_run(struct task *task)
{
    task->run = http1_serve;
    task->run(task);
}
