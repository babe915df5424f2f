/* Heads and requests made from text. They live until the test's process ends. */
#pragma once

#include "request/request.h"
#include "unit.h"

#define ASSERT_TEXT(slice, expected) ck_assert_str_eq(sample_string(slice), expected)

/* `fields` is lines of "Name: value", separated by \n. */
struct head *sample_request_head(const char *method, const char *target, const char *fields);
struct head *sample_response_head(unsigned status, const char *fields);

/* A GET, which must pass request_examine. */
struct request sample_request(const char *target, const char *fields);

/* Those that are not dropped, in the same form. */
const char *sample_fields(const struct head *head);

const char *sample_string(struct slice text);
