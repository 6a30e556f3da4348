/* The character rules of RFC 9110, and the field rules that both HTTP versions share. */
#ifndef SANDGATE_HTTP_SYNTAX_H
#define SANDGATE_HTTP_SYNTAX_H

#include "http/head.h"

/* Fields that concern one connection only, whether or not Connection names them. */
#define HOP_BY_HOP_FIELDS                                                                          \
    (FIELD_BIT(FIELD_CONNECTION) | FIELD_BIT(FIELD_KEEP_ALIVE) |                                   \
     FIELD_BIT(FIELD_PROXY_CONNECTION) | FIELD_BIT(FIELD_TRANSFER_ENCODING) |                      \
     FIELD_BIT(FIELD_UPGRADE) | FIELD_BIT(FIELD_HTTP2_SETTINGS))

/* Each gives the length of the longest prefix that is made of such characters. */
size_t span_token(struct slice text);
size_t span_target(struct slice text);
size_t span_field_value(struct slice text);

bool is_token(struct slice text);
bool is_lower_case_token(struct slice text);
/* A host with an optional port, and no user. */
bool is_authority(struct slice text);
/* A path with an optional query, or the "*" of OPTIONS. */
bool is_origin_target(struct slice method, struct slice target);

/* What follows the "://" of an Origin field's value; empty for "null". */
struct slice origin_authority(struct slice origin);

/* Sets head->content_length from the fields. False unless there is at most one plain number. */
bool read_content_length(struct head *head);
/* Drops fields that a recipient which merges trailers into the head would act on. */
void clean_trailers(struct head *trailers);

#endif
