/* Whether a request may go on. The same for every protocol and way of naming the target. */
#ifndef SANDGATE_PROXY_ACCESS_H
#define SANDGATE_PROXY_ACCESS_H

#include "proxy/target.h"

/* What each gateway adds to CDN-Loop (RFC 8586). */
#define LOOP_MARK "sandgate"

/* What can be told before any lookup. */
enum failure access_check_request(const struct head *request, const struct proxy_options *options);
enum failure access_check_route(const struct head *request, const struct target *target,
                                const struct route *route);

#endif
