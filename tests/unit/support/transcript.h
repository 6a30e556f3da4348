/* Feeds bytes to a real HTTP/1 server or client over a socket pair, then ends the input, and
 * writes down the stream events that follow:
 *
 *   [POST /path host|Name: value]body[end]   [200 OK][|Trailer: value][end]   [cut]   [refused 400]
 *
 * The calling thread's loop must be open, and hold no connection. */
#ifndef SANDGATE_TESTS_TRANSCRIPT_H
#define SANDGATE_TESTS_TRANSCRIPT_H

#include "base/buffer.h"
#include "http/h1_parse.h"

/* Each piece is read by itself. SIZE_MAX stands for all that is left. */
struct pieces {
    size_t first, later;
};

/* The part is H1_REQUEST or H1_REPLY. The caller clears the result. */
struct buffer transcribe(enum h1_part part, struct slice bytes, struct pieces pieces);
/* Appends one head in the same notation. */
void transcribe_head(struct buffer *text, const struct head *head);

#endif
