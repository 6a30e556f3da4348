/* The decisions about a request that need no I/O: what it is for, whether it may go, and where to.
 * Whatever explains routing calls these too, and so cannot disagree with the proxy. */
#ifndef SANDGATE_PROXY_PLAN_H
#define SANDGATE_PROXY_PLAN_H

#include "net/dial.h"
#include "proxy/target.h"

/* On failure *detail may say more. A dial target points into the route and the options. */

/* Before any lookup. */
enum failure plan_target(const struct head *request, const struct proxy_options *options,
                         struct target *target, const char **detail);
enum failure plan_route(const struct head *request, const struct proxy_options *options,
                        const struct target *target, const struct route *route,
                        struct dial_target *dial, const char **detail);
/* The operator chose it, so no address is guarded against. */
struct dial_target plan_server(const struct proxy_options *options,
                               const struct named_server *server);
/* For a target whose source is TARGET_API. */
enum failure plan_api(const struct proxy_options *options, struct dial_target *dial);

/* What the client is told when that dial fails. route is NULL for the control plane. */
enum failure plan_dial_failure(const struct route *route, enum dial_failure failure);

#endif
