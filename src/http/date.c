#include "http/date.h"

#include "base/context.h"
#include "base/macros.h"
#include "loop/clock.h"

struct cached_date {
    time_t time;
    size_t length;
    char text[DATE_BYTES];
};

CONTEXT_SLOT(struct cached_date[DATE_FORMS], own_dates)

/* The names are English, since nothing calls setlocale. */
struct slice date_format(enum date_form form, time_t time, char room[DATE_BYTES])
{
    struct tm parts = {0};

    gmtime_r(&time, &parts);
    switch (form) {
    case DATE_HTTP:
        return (struct slice){room, strftime(room, DATE_BYTES, "%a, %d %b %Y %H:%M:%S GMT", &parts)};
    case DATE_COMMON_LOG:
        return (struct slice){room, strftime(room, DATE_BYTES, "%d/%b/%Y:%H:%M:%S +0000", &parts)};
    case DATE_ISO: return (struct slice){room, strftime(room, DATE_BYTES, "%Y-%m-%dT%H:%M:%S", &parts)};
    }
    UNREACHABLE();
}

struct slice date_now(enum date_form form)
{
    struct cached_date *date = &(*own_dates())[form];
    time_t now = (time_t)(clock_calendar_ms() / 1000);

    if (now != date->time || !date->length) {
        date->time = now;
        date->length = date_format(form, now, date->text).length;
    }
    return (struct slice){date->text, date->length};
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
