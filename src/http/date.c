#include "http/date.h"

#include "loop/clock.h"

struct slice date_format(time_t time, char room[DATE_BYTES])
{
    struct tm parts = {0};

    /* The names are English, since nothing calls setlocale. */
    gmtime_r(&time, &parts);
    return (struct slice){room, strftime(room, DATE_BYTES, "%a, %d %b %Y %H:%M:%S GMT", &parts)};
}

struct slice date_now(void)
{
    static _Thread_local char room[DATE_BYTES];
    static _Thread_local struct slice text;
    static _Thread_local time_t shown;
    time_t now = (time_t)(clock_calendar_ms() / 1000);

    if (now != shown || !text.data) {
        shown = now;
        text = date_format(now, room);
    }
    return text;
}
