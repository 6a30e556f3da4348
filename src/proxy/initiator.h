/* Whose page made a browser send a request, as far as Origin, Referer and Sec-Fetch-* tell. A page
 * can withhold some of these, but forge none. */
#ifndef SANDGATE_PROXY_INITIATOR_H
#define SANDGATE_PROXY_INITIATOR_H

#include "proxy/target.h"

/* A page outside our domains and the allowed origins, doing more than following a link. */
bool initiator_is_foreign(const struct head *request, const struct proxy_options *options);
/* The same, for a page that is not the target sandbox's own. */
bool initiator_is_stranger(const struct head *request, const struct target *target,
                           const struct proxy_options *options);
/* For a navigation: is the page to be shown inside another? */
bool initiator_asks_for_frame(const struct head *request);
/* May the request use our cookie? All sandboxes are one site, so SameSite cannot decide this. */
bool initiator_may_use_cookie(const struct head *request, bool is_for_frames,
                              const struct target *target, const struct proxy_options *options);

#endif
