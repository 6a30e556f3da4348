/* POST /v1/explain: takes a URL through the proxy's own decisions, reports each, and asks the
 * upstream whether it answers. The context is the admin. */
#ifndef SANDGATE_ADMIN_EXPLAIN_H
#define SANDGATE_ADMIN_EXPLAIN_H

#include "admin/endpoint.h"

extern const struct admin_endpoint explain_endpoints[];

#endif
