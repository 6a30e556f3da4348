/* /v1/status and /v1/errors: how this one process is doing. Neither asks the store. */
#ifndef SANDGATE_ADMIN_STATUS_H
#define SANDGATE_ADMIN_STATUS_H

#include "admin/endpoint.h"
#include "admin/traffic.h"
#include "routes/lookup.h"

/* The endpoints' context. It borrows what it points to. */
struct status {
    struct admin *admin;
    struct lookup_thread *lookups;
    const char *profile;
    bool uses_redis;
    struct traffic traffic;
};

extern const struct admin_endpoint status_endpoints[];

#endif
