#include "process/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "base/log.h"
#include "config/keys.h"
#include "process/logs.h"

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

/* A path that is missing may be a glob, which its own module has judged. */
static void check_readable(const char *path, struct origin origin, struct report *report)
{
    if (path && access(path, R_OK) != 0 && errno == EACCES)
        report_warning(report, origin, "a reload could not read \"%s\"; let this user read it", path);
}

static void check_section(const struct section *section, struct report *report)
{
    const struct section_type *type = section->type;
    bool names_inputs = section_kind(type) != SECTION_GLOBAL && section_kind(type) != SECTION_LOG;

    check_readable(section->origin.file, (struct origin){0}, report);
    for (size_t row = 0; row < type->key_count; row++) {
        if (section->origins[row].file != section->origin.file)
            check_readable(section->origins[row].file, (struct origin){0}, report);
        if (names_inputs && type->keys[row].type == KEY_TYPE_PATH)
            SETTING_EACH(path, key_settings(&type->keys[row], section))
                check_readable(path->text, path->origin, report);
    }
}

static void check_files(const struct generation *generation, struct report *report)
{
    const struct config *config = generation->config;
    const struct section *section;
    struct report logs = {0};

    for (enum section_kind kind = 0; kind < SECTION_KINDS; kind++)
        for (size_t i = 0; (section = config_section(config, kind, i)); i++)
            check_section(section, report);
    for (size_t i = 0; i < config->listener_count; i++)
        for (const struct pem_file *file = terminator_files(generation->terminators[i]); file;
             file = file->next)
            check_readable(file->path, file->origin, report);
    logs_check(config->log, &logs);
    for (struct slice rest = buffer_slice(&logs.text); rest.length;) {
        struct slice line = slice_cut(&rest, '\n');
        report_warning(report, (struct origin){0}, "a reload would fail: %.*s", SLICE_ARGUMENTS(line));
    }
    report_free(&logs);
}

static bool become(struct account account, const struct setting *user)
{
    if (geteuid() == 0 && (user ? initgroups(user->text, account.gid) : setgroups(1, &account.gid)) != 0)
        return false;
    return setresgid(account.gid, account.gid, account.gid) == 0 &&
           setresuid(account.uid, account.uid, account.uid) == 0;
}

bool account_assume(const struct generation *generation, struct report *report)
{
    const struct global_config *global = generation->config->global;
    const struct setting *named = global->user ? global->user : global->group;
    struct account account = account_find(global, report);

    if (named && !become(account, global->user))
        report_error(report, named->origin, "cannot become \"%s\": %s; start as root, or remove the line",
                     named->text, error_text(errno));
    else if (geteuid() == 0)
        report_warning(report, (struct origin){0}, "running as root; set \"user\" in [global]");
    else if (named)
        check_files(generation, report);
    return !report->errors;
}
