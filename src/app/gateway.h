/* A running gateway: all its parts, wired together, and what they are configured with. It belongs
 * to the main thread, which also serves the admin port and does whatever else may be slow. */
#ifndef SANDGATE_APP_GATEWAY_H
#define SANDGATE_APP_GATEWAY_H

#include "admin/activity_publisher.h"
#include "admin/admin.h"
#include "admin/fleet_api.h"
#include "admin/links.h"
#include "app/platform.h"
#include "app/routing.h"
#include "app/workers.h"
#include "net/timer.h"

/* Zero it, and set invocation and started. Ports that were inherited may be added too. */
struct gateway {
    const struct invocation *invocation;
    const struct settings *started; /* borrowed; right for whatever needs a restart */
    struct settings *reloaded;      /* NULL until the first reload */
    struct snapshot *snapshot;      /* its settings are those in force */

    struct link ports;
    struct routing routing;
    struct workers *workers;
    size_t worker_count, descriptor_limit;
    struct admin *admin;
    struct fleet *fleet;
    struct link_api link_api;
    struct activity_publisher *activity; /* NULL without activity-interval */
    struct front admin_front, probe_front, annex_front;
    void *platform_state;
    bool platform_is_started;

    struct timer file_check;
    uint64_t files_tried, files_seen; /* see snapshot_files_version() */
};

/* Binds, gives up root and starts the threads. It must be closed even after a failure. */
bool gateway_open(struct gateway *gateway, struct error *error);
/* Begins to accept connections. */
bool gateway_listen(struct gateway *gateway, struct error *error);
/* Reads the settings and certificates again, and logs the outcome. */
void gateway_reload(struct gateway *gateway);
/* Probes fail from now on. */
void gateway_announce_drain(struct gateway *gateway);
/* For the ports that the main thread serves, once a successor has them. */
void gateway_drain_own_ports(struct gateway *gateway);
size_t gateway_own_connection_count(const struct gateway *gateway);
/* Closes everything but the workers' loops, which go on delivering closed connections' last bytes.
 * Only gateway_close() may follow. */
void gateway_retire(struct gateway *gateway);
void gateway_close(struct gateway *gateway);

#endif
