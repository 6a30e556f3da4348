/* Whose page made a browser send a request, as far as Origin, Referer and Sec-Fetch-* tell. A page
 * can withhold some of these, but forge none. */
#ifndef SANDGATE_PROXY_INITIATOR_H
#define SANDGATE_PROXY_INITIATOR_H

#include "proxy/target.h"

/* A page outside our domains and the allowed origins, doing more than following a link. */
bool initiator_is_foreign(const struct head *request, const struct proxy_options *options);
/* May the request use our cookie? All sandboxes are one site, so SameSite cannot decide this. */
bool initiator_may_use_cookie(const struct head *request, const struct target *target,
                              const struct proxy_options *options);

#endif
