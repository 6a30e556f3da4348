/* What the operator decides about a worker's route cache. */
#ifndef SANDGATE_ROUTES_OPTIONS_H
#define SANDGATE_ROUTES_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

struct route_options {
    uint64_t lookup_timeout_ms;
    /* Both count for each worker. Routes in use stay cached even beyond the bound. */
    uint64_t max_waiting_lookups;
    uint64_t max_cached_routes;

    uint64_t max_age_ms;
    uint64_t max_age_unwatched_ms; /* without change notices */

    uint64_t outage_grace_ms;
    bool outage_serve_direct;
    uint64_t gone_grace_ms;
};

#endif
