#include "http/date.h"

#include "base/macros.h"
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

bool date_parse(struct slice text, time_t *time)
{
    static const char *const forms[] = {"%a, %d %b %Y %H:%M:%S GMT", "%a, %d-%b-%y %H:%M:%S GMT",
                                        "%a %b %d %H:%M:%S %Y"};
    char string[sizeof "Wednesday, 09-Nov-94 08:49:37 GMT"] = "";

    if (!text.length || text.length >= sizeof string)
        return false;
    memcpy(string, text.data, text.length);
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct tm parts = {0};
        if (strptime(string, forms[i], &parts) == string + text.length) {
            *time = timegm(&parts);
            return true;
        }
    }
    return false;
}
