/* The threads that relay, each with its own loop, listeners, proxy and route cache. Only the main
 * thread calls these functions, and each returns when every worker has done its part. */
#ifndef SANDGATE_APP_WORKERS_H
#define SANDGATE_APP_WORKERS_H

#include "app/front.h"
#include "app/snapshot.h"
#include "routes/lookup.h"

struct workers;

/* They borrow the snapshot and the lookup thread, and do not listen yet. NULL on failure. */
struct workers *workers_start(size_t count, const struct snapshot *snapshot,
                              struct lookup_thread *lookups, struct error *error);
/* Cuts what is still open, and ends the threads. Accepts NULL. */
void workers_stop(struct workers *workers);

/* The old snapshot is not used again. */
void workers_configure(struct workers *workers, const struct snapshot *snapshot);
/* On the ports that are for workers. False when memory has run out. */
bool workers_listen(struct workers *workers, const struct link *ports);
/* Stops listening, and asks clients to finish and go elsewhere. */
void workers_drain(struct workers *workers);
size_t workers_connection_count(struct workers *workers);
/* Frees their parts. Their loops go on, to deliver the last bytes of closed connections; only
 * workers_stop() may follow. */
void workers_retire(struct workers *workers);

#endif
