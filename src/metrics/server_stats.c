#include "metrics/server_stats.h"

static const enum http_error errors[SERVER_COUNTS] = {
#define ROW(name) [SERVER_##name] = HTTP_ERROR_##name,
    SERVER_ERRORS(ROW)
#undef ROW
};

enum server_count server_count_of_error(enum http_error error)
{
    enum server_count which = SERVER_FAIL_STATUS + 1;

    while (which < SERVER_COUNTS && errors[which] != error)
        which++;
    return which;
}

const char *server_error_type(enum server_count which)
{
    return which == SERVER_FAIL_STATUS ? "fail_status" : http_error_info(errors[which])->type;
}
