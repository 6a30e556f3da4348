/* Our side of CubeSandbox's lifecycle manager: it finds us in the registry, tells us which
 * sandboxes are paused, and asks which are in use. On the main thread, except where noted. */
#ifndef SANDGATE_PROFILES_CUBE_LIFECYCLE_H
#define SANDGATE_PROFILES_CUBE_LIFECYCLE_H

#include "admin/annex.h"
#include "net/mailbox.h"
#include "profiles/cube/activity.h"
#include "profiles/cube/registry.h"
#include "profiles/cube/sweep.h"
#include "routes/lookup.h"

/* Zero it. */
struct cube_lifecycle {
    const char *token;      /* borrowed; may be NULL */
    struct address host_ip; /* without a token, only this and loopback may call */
    struct store *store;
    struct lookup_thread *lookups;
    struct mailbox *mailbox;
    struct cube_activity activity;
    struct cube_registry registry;
    struct cube_sweep sweep;
};

/* The store must be Redis. Stop it even after a failure, once workers make no more calls. */
bool cube_lifecycle_start(struct cube_lifecycle *lifecycle, const struct store_options *store,
                          struct lookup_thread *lookups, struct error *error);
void cube_lifecycle_stop(struct cube_lifecycle *lifecycle);

/* The routes under /admin/. */
struct annex cube_lifecycle_annex(struct cube_lifecycle *lifecycle);
/* The manager has resumed this sandbox at our request. From any thread. */
void cube_lifecycle_note_resumed(struct cube_lifecycle *lifecycle, struct slice id);

#endif
