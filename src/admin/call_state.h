/* The side of a call that handlers do not see. */
#ifndef SANDGATE_ADMIN_CALL_STATE_H
#define SANDGATE_ADMIN_CALL_STATE_H

#include "admin/annex.h"
#include "base/buffer.h"
#include "http/stream.h"
#include "net/timer.h"

/* The calls that have not been answered. Zero it. */
struct calls {
    struct link list;
    size_t count;
    const char *id_extras; /* the dialect's */
};

struct parameter {
    struct parameter *next;
    struct slice name, value;
};

struct call_state {
    struct call call;
    struct link link;
    struct calls *calls;
    const struct admin_endpoint *endpoint;
    const struct annex *annex; /* NULL on our own ports */
    struct callers *callers;   /* keeps call.caller alive */
    struct caller_load *load; /* that it adds to; NULL unless a limited token's call was admitted */
    size_t body_size;
    struct parameter *parameters;

    struct stream *stream; /* NULL once the client has left */
    struct head reply;     /* fields that the answer will have */
    bool head_only;
    bool handled;
    struct buffer body;
    struct timer body_deadline;

    struct allocation *allocations;
    json_t *kept;
};

/* Takes the stream, even when it returns NULL for lack of memory. */
struct call_state *call_open(struct calls *calls, struct stream *stream,
                             const struct head *request);
/* Reads the body, if there is one, and then runs the endpoint's handler. */
void call_receive(struct call_state *state, const struct head *request, bool end);
/* The error reply, for a status that is not in CALL_ERRORS too. */
void call_refuse(struct call *call, unsigned status, const char *reason, struct slice message);

#endif
