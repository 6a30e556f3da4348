/* /v1/routes. The context of these endpoints is a struct route_table. */
#ifndef SANDGATE_ADMIN_ROUTES_H
#define SANDGATE_ADMIN_ROUTES_H

#include "admin/endpoint.h"

extern const struct admin_endpoint route_endpoints[];

/* The handler of the listing. */
void route_list(struct call *call);

#endif
