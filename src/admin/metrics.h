/* /metrics, in Prometheus's text format. */
#ifndef SANDGATE_ADMIN_METRICS_H
#define SANDGATE_ADMIN_METRICS_H

#include "admin/endpoint.h"

/* Needs no context. */
extern const struct admin_endpoint metrics_endpoints[];

#endif
