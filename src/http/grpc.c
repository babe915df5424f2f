#include "http/grpc.h"

enum grpc_status {
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16,
};

static const struct {
    uint16_t http;
    enum grpc_status grpc;
} statuses[] = {
    {401, GRPC_UNAUTHENTICATED},    {403, GRPC_PERMISSION_DENIED},  {404, GRPC_UNIMPLEMENTED},
    {408, GRPC_DEADLINE_EXCEEDED},  {413, GRPC_RESOURCE_EXHAUSTED}, {429, GRPC_RESOURCE_EXHAUSTED},
    {431, GRPC_RESOURCE_EXHAUSTED}, {502, GRPC_UNAVAILABLE},        {503, GRPC_UNAVAILABLE},
    {504, GRPC_DEADLINE_EXCEEDED},
};

static enum grpc_status status_for(unsigned http_status)
{
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].http == http_status)
            return statuses[i].grpc;
    return GRPC_INTERNAL;
}

void grpc_add_status(struct head *head, enum http_error error)
{
    const struct http_error_info *info = http_error_info(error);

    head_add(head, SLICE("grpc-status"), head_copy_number(head, status_for(info->status)));
    head_add(head, SLICE("grpc-message"), slice_from(info->text));
}
