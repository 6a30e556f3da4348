/* Parses HTTP/1 heads and trailers. It does no I/O and keeps no state. It is strict: whatever two
 * parsers might frame differently is refused. */
#ifndef SANDGATE_HTTP_H1_PARSE_H
#define SANDGATE_HTTP_H1_PARSE_H

#include "http/head.h"

enum h1_part {
    H1_REQUEST,
    H1_REPLY,
    H1_TRAILERS
};
enum h1_verdict {
    H1_COMPLETE,
    H1_PARTIAL,
    H1_INVALID
};

struct h1_message {
    /* Points into the bytes. The caller releases it, whatever the verdict. A request in absolute
     * form has a target that may lack its leading "/". */
    struct head head;
    size_t size;
    bool chunked, keep_alive;
    /* How long the peer says that it keeps an idle connection; 0 when it does not say. */
    uint16_t keep_alive_seconds;
    /* For H1_INVALID: the status that a server would answer, and the cause. */
    unsigned refusal;
    const char *why;
};

/* Obeys the limits in http_options. */
enum h1_verdict h1_parse(enum h1_part part, struct slice bytes, struct h1_message *message);
/* After H1_PARTIAL for the first `seen` bytes: is parsing again worth it? Asking this first keeps
 * the time linear when a head trickles in. */
bool h1_may_be_complete(struct slice bytes, size_t seen);

#endif
