#include "process/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "base/log.h"

enum { ENTRY_BYTES = 64 * 1024 };

struct account account_find(const struct global_config *global, struct report *report)
{
    struct account account = {geteuid(), getegid()};
    struct passwd user_room, *user = NULL;
    struct group group_room, *group = NULL;
    char room[ENTRY_BYTES];

    if (global->user && getpwnam_r(global->user->text, &user_room, room, sizeof room, &user) == 0 && user)
        account = (struct account){user->pw_uid, user->pw_gid};
    else if (global->user)
        report_error(report, global->user->origin, "unknown user \"%s\"; create it, or name another",
                     global->user->text);
    if (global->group && getgrnam_r(global->group->text, &group_room, room, sizeof room, &group) == 0 &&
        group)
        account.gid = group->gr_gid;
    else if (global->group)
        report_error(report, global->group->origin, "unknown group \"%s\"; create it, or name another",
                     global->group->text);
    return account;
}

static bool become(struct account account, const struct setting *user)
{
    if (geteuid() == 0 && (user ? initgroups(user->text, account.gid) : setgroups(1, &account.gid)) != 0)
        return false;
    return setresgid(account.gid, account.gid, account.gid) == 0 &&
           setresuid(account.uid, account.uid, account.uid) == 0;
}

bool account_assume(const struct global_config *global, struct report *report)
{
    const struct setting *named = global->user ? global->user : global->group;
    struct account account = account_find(global, report);

    if (named && !become(account, global->user))
        report_error(report, named->origin, "cannot become \"%s\": %s; start as root, or remove the line",
                     named->text, error_text(errno));
    else if (geteuid() == 0)
        report_warning(report, (struct origin){0}, "running as root; set \"user\" in [global]");
    return !report->errors;
}
