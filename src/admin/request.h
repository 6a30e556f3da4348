/* Takes a request on the admin port to its endpoint: checks the token, the path and the query. */
#ifndef SANDGATE_ADMIN_REQUEST_H
#define SANDGATE_ADMIN_REQUEST_H

#include "admin/call_state.h"

struct mount {
    struct link link;
    const struct admin_endpoint *table;
    void *context;
};

/* With no callers, only the probes and metrics exist, unless it is a call to the annex.
 * The call is answered or handed on. */
void request_dispatch(struct call_state *state, const struct head *request, bool end,
                      const struct link *mounts, struct callers *callers);

#endif
