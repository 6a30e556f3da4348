/* Deletes the states of sandboxes that no longer have a record. `paused` never expires, and the
 * manager does not repeat a deletion that it could not deliver. On the main thread. */
#ifndef SANDGATE_PROFILES_CUBE_SWEEP_H
#define SANDGATE_PROFILES_CUBE_SWEEP_H

#include "base/buffer.h"
#include "net/timer.h"
#include "store/store.h"

/* Zero it. */
struct cube_sweep {
    struct store *store; /* NULL unless it runs */
    struct timer next_page;
    struct buffer cursor;
    size_t calls; /* of this page, still under way */
};

/* Sweeps now, and then every hour. */
void cube_sweep_start(struct cube_sweep *sweep, struct store *store);
/* Keep the struct until the store has closed. */
void cube_sweep_stop(struct cube_sweep *sweep);

#endif
