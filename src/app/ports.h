/* The process's listening sockets, whether it bound them or was given them. They belong to the
 * main thread; other threads only watch them. */
#ifndef SANDGATE_APP_PORTS_H
#define SANDGATE_APP_PORTS_H

#include "app/settings.h"

enum port_role {
    PORT_UNCLAIMED, /* inherited, and not matched with a setting yet */
    PORT_CLEARTEXT,
    PORT_TLS,
    PORT_ADMIN,
    PORT_PROBES,
    PORT_ANNEX
};

/* All the sockets on one address. */
struct port {
    struct link link;
    struct address address;
    enum port_role role;
    bool expects_proxy;
    bool borrowed; /* from the service manager, which goes on listening without us */
    size_t socket_count;
    int *sockets;
};

/* The main thread serves the others. */
static inline bool port_is_for_workers(const struct port *port)
{
    return port->role < PORT_ADMIN;
}

/* Takes a listening socket that the process was started with. */
bool ports_inherit(struct link *ports, int fd, bool borrowed, struct error *error);
/* Gives each configured address its inherited sockets, or else binds one for each worker. */
bool ports_open(struct link *ports, const struct settings *settings, size_t workers,
                struct error *error);

/* Closing a socket resets the connections in its queue. So these two come first: one lets no new
 * client begin to connect, and the other says when those who had begun have all been accepted.
 * Both pass over the main thread's ports, and borrowed ones. */
void ports_seal(const struct link *ports);
bool ports_are_vacant(const struct link *ports);

/* Once no thread watches them. */
void ports_close(struct link *ports, bool admin_too);

#endif
