/* Collects the workers' activity at intervals, and merges it into the store's records. A process
 * has at most one, on the main thread. */
#ifndef SANDGATE_ADMIN_ACTIVITY_PUBLISHER_H
#define SANDGATE_ADMIN_ACTIVITY_PUBLISHER_H

#include "store/store.h"

struct activity_publisher;

/* Borrows the store. Workers record activity from now on. NULL when memory has run out. */
struct activity_publisher *activity_publisher_new(struct store *store, uint64_t interval_ms);
/* Close the store first, which ends the calls. Accepts NULL. */
void activity_publisher_free(struct activity_publisher *publisher);

/* The first call begins a last round. True once that is over, and for NULL. */
bool activity_publisher_finish(struct activity_publisher *publisher);

#endif
