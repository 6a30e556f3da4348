/* client-proxy's health port: /readyz in other words, for any method and path. */
#ifndef SANDGATE_PROFILES_E2B_HEALTH_H
#define SANDGATE_PROFILES_E2B_HEALTH_H

#include "admin/admin.h"

struct annex e2b_health_annex(struct admin *admin);

#endif
