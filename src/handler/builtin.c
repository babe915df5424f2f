#include "handler/builtin.h"

#include "handler/acme_webroot.h"
#include "handler/to_https.h"

/* Each gives NULL unless the listener asks for it. An earlier one wins. */
static struct builtin *(*const compilers[])(struct arena *, const struct listener_config *,
                                            struct report *) = {acme_compile, to_https_compile};

const struct builtin *builtins_compile(struct arena *arena, const struct listener_config *listener,
                                       struct report *report)
{
    const struct builtin *first = NULL, **end = &first;

    for (size_t i = 0; i < COUNT_OF(compilers); i++) {
        struct builtin *builtin = compilers[i](arena, listener, report);
        if (builtin) {
            *end = builtin;
            end = &builtin->next;
        }
    }
    return first;
}
