/* CubeSandbox's routing table: a hash for each sandbox, under one of two names. Beside it we keep
 * the state that the lifecycle manager last pushed to any replica. The two are joined when a route
 * is read, so a cached route has nothing more to look up. */
#ifndef SANDGATE_PROFILES_CUBE_RECORDS_H
#define SANDGATE_PROFILES_CUBE_RECORDS_H

#include "routes/format.h"

struct ifaddrs;

/* Then the ID. A running sandbox has no such key. docs/migrate-cube.md has the stored format. */
#define CUBE_STATE_PREFIX "sandgate:cube:state:"

struct cube_record_options {
    /* The node whose sandboxes are dialled directly. Unspecified: any address of this machine. */
    struct address host_ip;
    bool unexposed_ports; /* those sandboxes are reached at any port */
};

struct cube_records {
    const struct cube_record_options *options; /* borrowed */
    /* Without a host_ip. They are listed once, since a guess in a shortage of descriptors would
     * lead to whichever sandbox has the same address on this node. */
    struct ifaddrs *interfaces;
};

bool cube_records_open(struct cube_records *records, const struct cube_record_options *options,
                       struct error *error);
void cube_records_close(struct cube_records *records);

/* The format borrows the records. */
struct route_format cube_route_format(const struct cube_records *records);
/* A sandbox's hash, from either key, on the terms of store_get(). */
bool cube_record_read(struct store *store, struct slice id, store_done_fn *done, void *owner);

#endif
