/* /v1/activity. The context of these endpoints is a struct route_table. */
#ifndef SANDGATE_ADMIN_ACTIVITY_API_H
#define SANDGATE_ADMIN_ACTIVITY_API_H

#include "admin/endpoint.h"

extern const struct admin_endpoint activity_endpoints[];

#endif
