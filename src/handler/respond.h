/* `respond = STATUS [TEMPLATE]`. The template's first character tells JSON and HTML from plain text. */
#pragma once

#include "config/config.h"
#include "dispatch/handler.h"
#include "request/template.h"

const struct handler *respond_compile(struct arena *arena, const struct setting *setting,
                                      const struct template_scope *scope, struct report *report);
