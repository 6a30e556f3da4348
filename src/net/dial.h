/* Opens a connection: resolves the name, tries each address, and completes TLS, all within one
 * deadline. */
#ifndef SANDGATE_NET_DIAL_H
#define SANDGATE_NET_DIAL_H

#include "net/conn.h"
#include "net/guard.h"
#include "net/tls.h"

struct dial;

/* Copied by dial_start(). */
struct dial_target {
    const char *host; /* an IP address, a name, or the path of a Unix socket if port is 0 */
    uint16_t port;
    enum guard guard;
    uint64_t timeout_ms;
    struct tls_peer tls; /* without a server_name, the certificate must bear host */
};

enum dial_failure {
    DIAL_REFUSED,
    DIAL_UNREACHABLE, /* no such name, no way there, or no answer in time */
    DIAL_FORBIDDEN,
    DIAL_EXHAUSTED, /* this machine is out of descriptors, ports or memory */
    DIAL_TLS,
    DIAL_WRONG_PROTOCOL, /* for callers that greet the server before they count it as reached */
};

struct dial_result {
    struct conn *conn;      /* now the callee's, who must set its handler; NULL on failure */
    struct address address; /* the last one tried */
    struct slice early;     /* bytes that came with the end of the TLS handshake */
    enum dial_failure failure;
    const char *detail;
};

typedef void dial_done_fn(void *owner, const struct dial_result *result);

/* done is called once, and never from this call; the dial is gone after that. NULL when memory
 * has run out. */
struct dial *dial_start(const struct dial_target *target, dial_done_fn *done, void *owner);
/* Accepts NULL. */
void dial_cancel(struct dial *dial);

#endif
