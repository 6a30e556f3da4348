/* The data of the embedded store: one per process, shared by the handles that threads open on it
 * with store_open(). Thread-safe, and needs no loop. */
#ifndef SANDGATE_STORE_EMBEDDED_H
#define SANDGATE_STORE_EMBEDDED_H

#include "base/error.h"
#include "base/slice.h"

struct embedded;
struct store_change;

/* With a path, loads that file (or creates it) and saves each write there before acknowledging
 * it; one process at a time may have the file. With NULL, the data lives in memory only. */
struct embedded *embedded_open(const char *path, struct error *error);
/* After every handle on it has been closed. Accepts NULL. */
void embedded_close(struct embedded *embedded);

/* Makes a STORE_SET or a STORE_DELETE before it returns, and tells the watchers, but saves nothing:
 * for data that is copied from elsewhere. False when memory has run out. */
bool embedded_apply(struct embedded *embedded, const struct store_change *change);
/* The same, for a string that does not expire. */
bool embedded_preset(struct embedded *embedded, struct slice key, struct slice value);

#endif
