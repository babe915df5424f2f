/* Keeps a field that was removed from a head from arriving after the body instead. */
#pragma once

#include "http/head.h"

/* Like head_drop_alike, and bars the name from the message's trailers. The name is not kept. */
void trailers_bar(struct head *head, struct slice name);

/* For the stream that yields both. Drops the fields that the head bars, and returns `trailers`, even NULL. */
struct head *trailers_screen(struct head *trailers, const struct head *head);
