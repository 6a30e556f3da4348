/* The part of the front target that concerns credentials, cookies and reserved paths. */
#ifndef SANDGATE_FUZZ_FRONT_ACCESS_H
#define SANDGATE_FUZZ_FRONT_ACCESS_H

#include "proxy/target.h"

void check_access(const struct head *request, const struct target *target,
                  const struct proxy_options *options);
/* The same fields also stand for a reply's. This changes the request. */
void check_filters(struct head *request);

#endif
