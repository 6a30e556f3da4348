/* Accepting connections. Listening sockets belong to the process; a listener only watches one on
 * the calling thread's loop. Out of connections or descriptors, it waits and never spins. */
#ifndef SANDGATE_NET_LISTENER_H
#define SANDGATE_NET_LISTENER_H

#include "base/address.h"
#include "base/error.h"
#include "net/conn.h"

struct listener;

/* Opens count listening sockets on one address, among which the kernel spreads connections, and
 * tells the guard about it. Fails if another process has the address. */
bool listener_bind(const struct address *address, int *fds, size_t count, struct error *error);

/* The callee owns conn. */
typedef void listener_accept_fn(void *owner, struct conn *conn, const struct address *peer);

/* An essential listener goes on accepting at the connection limit. NULL on failure. */
struct listener *listener_start(int fd, bool essential, listener_accept_fn *accept, void *owner);
/* Leaves the socket open. Accepts NULL. */
void listener_stop(struct listener *listener);

#endif
