/* Whether a request may go on. The same for every protocol and way of naming the target; whatever
 * cannot be checked is refused. On failure *detail may say more. */
#ifndef SANDGATE_PROXY_ACCESS_H
#define SANDGATE_PROXY_ACCESS_H

#include "proxy/target.h"

/* What each gateway adds to CDN-Loop (RFC 8586). */
#define LOOP_MARK "sandgate"

/* What can be told before any lookup. */
enum failure access_check_target(const struct head *request, const struct proxy_options *options,
                                 const struct target *target, const char **detail);
enum failure access_check_route(const struct routed_request *routed, const char **detail);
/* The native part of that: a private port needs this token or, if it is empty, a link or cookie. */
enum failure access_check_credentials(const struct routed_request *routed, struct slice token,
                                      const char **detail);
/* For a navigation by a valid signed link, which is to be traded for a cookie: for how many more
 * seconds it is good. Otherwise 0. */
uint64_t access_link_to_trade(const struct head *request, const struct proxy_options *options,
                              const struct target *target, const struct route *route);

#endif
