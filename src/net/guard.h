/* Which addresses a route may lead to. Routes are data, so one could name a metadata service, our
 * own admin port or our Redis; every such dial is checked here, after name resolution.
 * Thread-safe. */
#ifndef SANDGATE_NET_GUARD_H
#define SANDGATE_NET_GUARD_H

#include "base/address.h"

enum guard {
    GUARD_NONE, /* the operator chose the address */
    GUARD_ROUTE,
    GUARD_NO_LOOPBACK, /* the same, and loopback is refused too */
};

/* Puts a listener of ours out of reach for good. The unspecified address stands for all of this
 * machine's addresses. False when memory has run out. */
bool guard_protect_listener(const struct address *address);
/* The same for a server that we depend on. If it is on this machine, it is protected under each of
 * the machine's addresses, since we cannot see which of them it has bound. */
bool guard_protect_server(const struct address *address);

/* Loopback, or an address of one of our interfaces. */
bool address_is_this_machine(const struct address *address);

bool guard_permits(enum guard guard, const struct address *address);

#endif
