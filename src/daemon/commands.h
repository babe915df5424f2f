/* What the commands of the control socket do. */
#pragma once

#include "admin/control.h"

extern const struct control_command daemon_commands[];
