/* The part of parsing that llhttp does. The parsers are pooled by thread. */
#pragma once

#include "http/error.h"
#include "http/head.h"

struct field_parser;

/* One that expects a head's fields, or NULL. `bodiless` tolerates contradictory framing fields. */
struct field_parser *field_parser_take(bool bodiless);

/* NULL is ignored. */
void field_parser_give(struct field_parser *parser);

/* Adds the `count` fields of a block that ends with its empty line and lies in the head's storage. */
enum http_error field_parser_read(struct field_parser *parser, struct slice block, size_t count,
                                  struct head *head);

/* Whether the fields that were read leave it expecting chunks. */
bool field_parser_is_chunked(const struct field_parser *parser);

/* Feeds it the next bytes of a chunked body. False if they are malformed. */
bool field_parser_feed(struct field_parser *parser, struct slice bytes);

/* What is left of the current chunk. */
uint64_t field_parser_chunk_size(const struct field_parser *parser);
