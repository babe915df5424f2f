/* Text with {variables} in it. Braces around anything but a name are text, and so is `\{`. */
#pragma once

#include "base/arena.h"
#include "base/report.h"
#include "http/request.h"

/* A chain of parts. NULL is the empty template. */
struct text_template;

/* Appends a variable's value in the way that its destination needs. */
typedef void template_escape(struct buffer *out, struct slice value);

/* Reports unknown names, and leaves them out. */
const struct text_template *template_compile(struct arena *arena, struct slice text, struct origin origin,
                                             struct report *report);

void template_render(const struct text_template *parts, const struct request *request,
                     template_escape *escape, struct buffer *out);
