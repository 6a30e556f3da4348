/* CubeSandbox's routing table: a hash for each sandbox, under one of two names. Beside it we keep
 * the state that the lifecycle manager last pushed to any replica. The two are joined when a route
 * is read, so a cached route has nothing more to look up. */
#ifndef SANDGATE_PROFILES_CUBE_RECORDS_H
#define SANDGATE_PROFILES_CUBE_RECORDS_H

#include "routes/format.h"

/* Then the ID. A running sandbox has no such key. */
#define CUBE_STATE_PREFIX "sandgate:cube:state:"

struct cube_record_options {
    /* The node whose sandboxes are dialled directly. Unspecified: any address of this machine. */
    struct address host_ip;
    bool unexposed_ports; /* those sandboxes are reached at any port */
};

/* The format borrows the options. */
struct route_format cube_route_format(const struct cube_record_options *options);

#endif
