/* HTTP/2 frames from clients, and from servers if the input gives them a part. /two leads to one. */
#include "fuzz.h"
#include "script.h"

void fuzz_prepare(void)
{
    stage_prepare();
}

void fuzz_one(struct slice input)
{
    bool servers_speak = memmem(input.data, input.length, "@@s", 3);

    script_play((struct cast){.first_speaker = SIDE_CLIENT, .http2 = true, .servers_answer = !servers_speak},
                input);
}
