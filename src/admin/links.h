/* POST /v1/links/{id}: signs a link to one port of a private sandbox. */
#ifndef SANDGATE_ADMIN_LINKS_H
#define SANDGATE_ADMIN_LINKS_H

#include "admin/endpoint.h"

/* The context of the table. */
struct link_api {
    struct admin *admin;
    /* Under `dev`, where browsers come straight to us: our cleartext port. Otherwise 0. */
    uint16_t dev_port;
};

extern const struct admin_endpoint link_endpoints[];

#endif
