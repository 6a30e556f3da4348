/* Carries one local connection to a sandbox's port, by a CONNECT to the gateway. */
#ifndef SANDGATE_APP_TUNNEL_H
#define SANDGATE_APP_TUNNEL_H

#include "net/dial.h"

/* All borrowed, for as long as a tunnel is open. */
struct tunnel_options {
    struct dial_target gateway;
    const char *authority; /* the sandbox's host, with the gateway's port */
    const char *token;     /* may be NULL */
    uint64_t timeout_ms;   /* for the gateway's answer */
};

/* failure is NULL if both directions ended in good order, and all their bytes have been sent. */
typedef void tunnel_done_fn(void *owner, const char *failure);

/* Takes the connection, which is reset if the tunnel fails. False when memory has run out;
 * otherwise done is called once, from the loop. */
bool tunnel_open(const struct tunnel_options *options, struct conn *local, tunnel_done_fn *done,
                 void *owner);
/* Resets this thread's tunnels, and calls nobody. */
void tunnel_cut_all(void);

#endif
