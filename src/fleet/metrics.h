/* What this replica's fleet has done since it started. */
#ifndef SANDGATE_FLEET_METRICS_H
#define SANDGATE_FLEET_METRICS_H

#include <stdint.h>

/* Each counter's name and meaning. */
#define FLEET_METRICS(X)                                                                           \
    X(placements, "Sandboxes given a node.")                                                       \
    X(placements_refused, "Placements for which no node had room.")                                \
    X(commits, "Placements committed.")                                                            \
    X(releases, "Placements released or paused.")                                                  \
    X(underflows_skipped, "Releases not subtracted, since a counter would have gone below zero.")  \
    X(reports, "Reports of nodes that were applied.")                                              \
    X(reports_ignored, "Reports of nodes that were repeated or overtaken.")                        \
    X(write_conflicts, "Conditional writes that lost a race and were tried again.")

#define AS_FLEET_METRIC(name, help) uint64_t name;
struct fleet_metrics {
    FLEET_METRICS(AS_FLEET_METRIC)
};

struct fleet;

/* On the fleet's own thread. */
const struct fleet_metrics *fleet_metrics(const struct fleet *fleet);

#endif
