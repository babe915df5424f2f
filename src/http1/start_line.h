/* Request lines and status lines, given without their CR LF. The head's slices point into the line. */
#pragma once

#include "http/error.h"
#include "http/head.h"

enum http_error request_line_parse(struct head *head, struct slice line);
enum http_error status_line_parse(struct head *head, struct slice line);
