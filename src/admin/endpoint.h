/* What the admin port serves, as tables. A request reaches its handler only once its token, its
 * ID, the names in its query and its body have been checked. */
#ifndef SANDGATE_ADMIN_ENDPOINT_H
#define SANDGATE_ADMIN_ENDPOINT_H

#include "admin/call.h"

enum endpoint_trait {
    ENDPOINT_PUBLIC = 1 << 0,     /* needs no token, and is also on the probe listener */
    ENDPOINT_FOR_OWNERS = 1 << 1, /* takes limited tokens too: the handler enforces their limits */
    ENDPOINT_NEEDS_BODY = 1 << 2, /* a JSON object; otherwise one is optional */
    ENDPOINT_COSTLY = 1 << 3,     /* a limited token may have only a few such calls at once */
    ENDPOINT_NOT_FOR_PROBES = 1 << 4, /* public, but only on the admin port */
};

/* A table ends with a zeroed row. */
struct admin_endpoint {
    const char *method; /* GET answers HEAD too */
    const char *path;   /* one segment may be {id}, a sandbox ID, or {name}, which is freer */
    void (*handle)(struct call *call);
    unsigned traits;
    const char *parameters; /* the names allowed in the query, with commas between them */
};

struct admin;

/* Borrows both until admin_free(). False when memory has run out. */
bool admin_mount(struct admin *admin, const struct admin_endpoint *table, void *context);

#endif
