/* Announces this replica in Redis, where the lifecycle manager and CubeMaster look for it. */
#ifndef SANDGATE_PROFILES_CUBE_REGISTRY_H
#define SANDGATE_PROFILES_CUBE_REGISTRY_H

#include "net/timer.h"
#include "store/store.h"

struct cube_registry_options {
    const char *proxy_id, *admin_url;
    const char *resume_url, *node_ip, *version; /* may be NULL */
    uint64_t interval_ms;
};

/* Zero it. */
struct cube_registry {
    struct cube_registry_options options;
    struct store *store;
    char *row;
    struct timer beat;
    uint64_t beat_at, pushed_at; /* Unix ms; the latter is 0 until a heartbeat has arrived */
};

/* Borrows the store, which must be Redis, and the options' texts. */
bool cube_registry_start(struct cube_registry *registry, struct store *store,
                         const struct cube_registry_options *options, struct error *error);
/* Harmless when repeated. The entries stay until the manager expires them. Keep the struct until
 * the store has closed. */
void cube_registry_stop(struct cube_registry *registry);

#endif
