/* Where the two logs go. */
#pragma once

#include "config/config.h"
#include "process/account.h"

/* Descriptors that have been opened and are not yet in use; -1 for a log that is off. */
struct logs {
    int access_fd, error_fd;
};

/* Reports files that could not be opened, and creates nothing. */
void logs_check(const struct log_config *config, struct report *report);

/* Creates the files that are missing for the account that will have to reopen them. */
void logs_create_for(const struct log_config *config, struct account account, struct report *report);

/* Blocks. Reports what fails. Follow with one of the two calls below, either way. */
struct logs logs_open(const struct log_config *config, struct report *report);

void logs_commit(struct logs logs, const struct log_config *config);
void logs_close(struct logs logs);
