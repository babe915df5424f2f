/* HTTP/1 bytes from clients, before servers that answer by themselves. */
#include "fuzz.h"
#include "script.h"

void fuzz_prepare(void)
{
    stage_prepare();
}

void fuzz_one(struct slice input)
{
    script_play((struct cast){.first_speaker = SIDE_CLIENT, .servers_answer = true}, input);
}
