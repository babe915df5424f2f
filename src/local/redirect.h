/* `redirect = [STATUS] TEMPLATE`. */
#pragma once

#include "config/config.h"
#include "http/handler.h"
#include "http/template.h"

const struct handler *redirect_compile(struct arena *arena, const struct template_scope *scope,
                                       const struct setting *setting, struct report *report);
