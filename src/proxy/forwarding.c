#include "proxy/forwarding.h"

void forwarding_fields_set(struct request *request)
{
    struct head *head = request->head;

    head_drop_all(head, fields_with(TRAIT_FORWARDING));
    head_add_known(head, FIELD_X_FORWARDED_FOR, request->ip_text);
    head_add_known(head, FIELD_X_FORWARDED_PROTO, request_scheme(request));
    if (request->authority.data)
        head_add_known(head, FIELD_X_FORWARDED_HOST, request->authority);
    head_add_known(head, FIELD_X_REAL_IP, request->ip_text);
}
