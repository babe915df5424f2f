#include "http/variable.h"

#define READER(name)                                                               \
    static struct slice read_##name(const struct request *request,                 \
                                    __attribute__((unused)) struct slice argument, \
                                    __attribute__((unused)) struct buffer *scratch)

READER(client_ip)
{
    return request->ip_text;
}

READER(scheme)
{
    return request_scheme(request);
}

READER(host)
{
    return request->host;
}

READER(authority)
{
    return request->authority;
}

READER(method)
{
    return request->head ? request->head->method : NO_SLICE;
}

READER(path)
{
    return request->path;
}

READER(query)
{
    return request->query;
}

/* In origin form, so that it can follow a host. A target that was refused is shown as it came. */
READER(target)
{
    if (!request->path.data)
        return request->target;
    if (!request->query.data)
        return request->path;
    buffer_append(scratch, request->path);
    buffer_append_byte(scratch, '?');
    buffer_append(scratch, request->query);
    return buffer_slice(scratch);
}

READER(protocol)
{
    return request->head ? head_protocol(request->head) : NO_SLICE;
}

/* Repeated fields are one list. */
READER(header)
{
    bool found = false;

    if (!request->head)
        return NO_SLICE;
    HEAD_EACH(field, request->head) {
        if (!slice_equal_nocase(field_name(field), argument))
            continue;
        if (found)
            buffer_append(scratch, field->id == FIELD_COOKIE ? SLICE("; ") : SLICE(", "));
        buffer_append(scratch, field_value(field));
        found = true;
    }
    return found ? buffer_slice(scratch) : NO_SLICE;
}

READER(cookie)
{
    return request->head ? head_get_cookie(request->head, argument) : NO_SLICE;
}

const struct variable variables[] = {
    {"client_ip", read_client_ip}, {"scheme", read_scheme},  {"host", read_host},
    {"authority", read_authority}, {"method", read_method},  {"path", read_path},
    {"query", read_query},         {"target", read_target},  {"protocol", read_protocol},
    {"header.", read_header},      {"cookie.", read_cookie}, {NULL, NULL},
};

const struct variable *variable_find(struct slice name, struct slice *argument)
{
    const char *dot = slice_find(name, '.');
    struct slice family = dot ? slice_between(name.data, dot + 1) : name;

    *argument = slice_skip(name, family.length);
    if (dot && !argument->length)
        return NULL;
    for (const struct variable *variable = variables; variable->name; variable++)
        if (slice_equal_nocase(family, slice_from(variable->name)))
            return variable;
    return NULL;
}
