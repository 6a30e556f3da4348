/* Decodes the lines around the chunks of an HTTP/1.1 body. No I/O; any split of the input will do.
 * Chunk extensions are checked, bounded and dropped. */
#ifndef SANDGATE_HTTP_H1_CHUNKED_H
#define SANDGATE_HTTP_H1_CHUNKED_H

#include "http/h1_parse.h"

/* Zeroed, it is at the start of a body. */
struct h1_chunked {
    uint32_t overhead;
    uint8_t state;
};

/* Takes bytes off *input up to the next chunk's data. On H1_COMPLETE the caller takes *size bytes
 * of data before it calls again; a size of 0 means that the trailers come next. Until then,
 * *size holds the digits so far. */
enum h1_verdict h1_chunked_next(struct h1_chunked *chunked, struct slice *input, uint64_t *size);

#endif
