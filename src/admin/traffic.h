/* The last minutes of this process's requests, a sample a second, so that the status page has its
 * charts as soon as it opens. It runs on the main thread, and costs the workers nothing. */
#ifndef SANDGATE_ADMIN_TRAFFIC_H
#define SANDGATE_ADMIN_TRAFFIC_H

#include <jansson.h>

#include "base/metric.h"
#include "net/timer.h"

enum {
    TRAFFIC_SAMPLES = 300
};

struct traffic_counts {
    int64_t requests, client_errors, server_errors;
};

struct traffic_sample {
    uint64_t end_ms, length_ms;
    struct traffic_counts counts;
    int64_t p50_us, p99_us; /* negative when no upstream replied */
};

/* Its times count from started_at. */
struct traffic {
    struct timer timer;
    uint64_t started_at, sampled_at;
    struct traffic_counts totals;
    int64_t buckets[HISTOGRAM_BUCKETS + 1];
    size_t taken;
    struct traffic_sample samples[TRAFFIC_SAMPLES];
};

/* It must be zeroed. */
void traffic_start(struct traffic *traffic);
void traffic_stop(struct traffic *traffic);
/* The samples that ended after this time, oldest first. NULL when memory has run out. */
json_t *traffic_view(const struct traffic *traffic, uint64_t after_ms);

#endif
