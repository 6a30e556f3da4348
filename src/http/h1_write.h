/* Writes heads and trailers as HTTP/1.1, always afresh, so that no quirk of the sender's framing
 * reaches the next hop. No I/O. */
#ifndef SANDGATE_HTTP_H1_WRITE_H
#define SANDGATE_HTTP_H1_WRITE_H

#include "base/buffer.h"
#include "http/head.h"

struct h1_framing {
    int64_t content_length;
    bool chunked;
    struct slice connection; /* the Connection field's value, if any */
};

/* A request if the status is 0, and otherwise a reply. */
void h1_write_head(struct buffer *out, const struct head *head, const struct h1_framing *framing);
void h1_write_chunk_size(struct buffer *out, size_t size);
/* Ends a chunked body. trailers may be NULL. */
void h1_write_last_chunk(struct buffer *out, const struct head *trailers);

#endif
