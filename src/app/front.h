/* One thread's way in for one HTTP service: its listeners, and the connections that they accept.
 * It borrows the ports while it listens. */
#ifndef SANDGATE_APP_FRONT_H
#define SANDGATE_APP_FRONT_H

#include "app/ports.h"
#include "http/server.h"

/* Zero it. */
struct front {
    struct http_server *server;
    SSL_CTX *tls;           /* borrowed; replace it at any time between events */
    bool tls_on_every_port; /* cleartext ports take it as well */
    struct link doors;
};

/* Both return false when memory has run out. */
bool front_open(struct front *front, const struct http_service *service, void *owner);
/* Watches this thread's share of the port's sockets, as thread `index` of `threads`. */
bool front_listen(struct front *front, const struct port *port, size_t index, size_t threads);
void front_stop_listening(struct front *front);
/* Cuts what is still open. May be repeated. */
void front_close(struct front *front);

#endif
