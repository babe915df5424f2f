/* `redirect = [STATUS] TEMPLATE`. */
#pragma once

#include "config/config.h"
#include "dispatch/handler.h"
#include "request/template.h"

const struct handler *redirect_compile(struct arena *arena, const struct template_scope *scope,
                                       const struct setting *setting, struct report *report);
