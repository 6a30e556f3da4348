/* What the operator decides about placement. Replicas should agree on all of it. */
#ifndef SANDGATE_FLEET_OPTIONS_H
#define SANDGATE_FLEET_OPTIONS_H

#include <stdint.h>

enum {
    FLEET_SAMPLE_MAX = 32
};

struct fleet_options {
    uint64_t sample_size; /* 1 to FLEET_SAMPLE_MAX */
    /* How much of what a node has may be given out. */
    uint64_t cpu_ceiling_percent, memory_ceiling_percent;

    uint64_t commit_timeout_ms; /* a placement expires unless it is committed by then */
    uint64_t node_timeout_ms;   /* a node that is silent for longer gets no work */
    uint64_t report_lag_ms;     /* for how long a commit or a release outranks reports */
};

#endif
