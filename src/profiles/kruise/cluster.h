/* All that the profile knows of its cluster. The main thread does the work, and workers ask it
 * about the sandboxes that have no route. */
#ifndef SANDGATE_PROFILES_KRUISE_CLUSTER_H
#define SANDGATE_PROFILES_KRUISE_CLUSTER_H

#include <stdatomic.h>

#include "profiles/kruise/watch.h"
#include "proxy/miss.h"
#include "store/store.h"

struct cluster_options {
    uint64_t stale_after_ms, reads_per_second;
};

/* Runs on the thread that asked. state and is_sure are as a question's. */
typedef void cluster_answer_fn(struct miss *miss, enum sandbox_state state, bool is_sure);

/* Embedded in its owner, who zeroes it. */
struct cluster {
    _Atomic enum watch_health health;
    struct mirror *mirror;
    struct watch *watch;
    struct reader *reader;
    struct mailbox *mailbox;
    atomic_size_t errand_count;
};

/* kube and the store must last until it stops. False when memory or descriptors have run out. */
bool cluster_start(struct cluster *cluster, const struct cluster_options *options,
                   const struct kube_options *kube, const struct store_options *store);
/* Once nobody asks any more, even if the start failed. */
void cluster_stop(struct cluster *cluster);

/* From a worker. answer is called later, unless the client leaves first. False when too many wait,
 * or memory has run out. */
bool cluster_ask(struct cluster *cluster, struct slice id, struct miss *miss,
                 cluster_answer_fn *answer);

#endif
