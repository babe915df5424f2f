/* `respond = STATUS [TEMPLATE]`. The template's first character tells JSON and HTML from plain text. */
#pragma once

#include "config/config.h"
#include "http/handler.h"
#include "http/template.h"

const struct handler *respond_compile(struct arena *arena, const struct setting *setting,
                                      const struct template_scope *scope, struct report *report);
