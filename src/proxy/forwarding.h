/* The fields that tell a backend who asked, and how. */
#pragma once

#include "http/request.h"

void forwarding_fields_set(struct request *request);
