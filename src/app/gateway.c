#include "app/gateway.h"

#include "admin/activity_api.h"
#include "app/admin_tokens.h"
#include "app/machine.h"
#include "app/user.h"
#include "base/invariant.h"
#include "base/log.h"
#include "base/metric.h"
#include "net/conn.h"
#include "net/pipe.h"

enum {
    FILE_CHECK_MS = 500,
    /* Descriptors that are not for relayed connections. The first covers Redis, the admin port,
     * files and an upgrade; the second a loop, its mailboxes, name lookups and pipes. */
    RESERVED_FOR_PROCESS = 96,
    RESERVED_FOR_WORKER = 12 + 2 * PIPES_PER_THREAD,
};

static const char *const results[] = { "failed", "applied" };

METRIC(reloads, "sandgate_reloads_total", METRIC_COUNTER,
       "Reloads, after SIGHUP or a change of the TLS or token files.",
       METRIC_LABEL("result", results));
METRIC(certificate_expiry, "sandgate_certificate_expiry_timestamp_seconds", METRIC_GAUGE,
       "When the first of the served certificates expires; 0 without any.");

/* Under a very low limit, half of it: splicing does without pipes when there are none to be had. */
static size_t affordable_connections(const struct gateway *gateway)
{
    size_t reserve = RESERVED_FOR_PROCESS + gateway->worker_count * RESERVED_FOR_WORKER;

    LIST_EACH (link, &gateway->ports)
        reserve += CONTAINER_OF(link, struct port, link)->socket_count;
    return size_max(size_minus(gateway->descriptor_limit, reserve), gateway->descriptor_limit / 2);
}

static size_t connection_limit(const struct gateway *gateway)
{
    size_t chosen = gateway->snapshot->settings->max_connections;

    return chosen != 0 ? chosen : affordable_connections(gateway);
}

/* Applies the snapshot to all that is not a worker's own. */
static void configure_process(const struct gateway *gateway)
{
    http_options = gateway->snapshot->settings->http;
    tickets_configure(&gateway->snapshot->tickets);
    metric_set(&certificate_expiry, 0, gateway->snapshot->first_expiry);
    conn_set_limit(connection_limit(gateway));
    if (connection_limit(gateway) > affordable_connections(gateway))
        log_warning("max-connections is %zu, but the descriptor limit of %zu allows only %zu",
                    connection_limit(gateway), gateway->descriptor_limit,
                    affordable_connections(gateway));
}

/* Sandboxes are served even if the admin API cannot be. */
static void add_generated_token(const struct snapshot *snapshot, bool announce)
{
    char path[PATH_MAX];
    struct error error;

    if (snapshot->settings->admin.count == 0 || admin_tokens_are_given(snapshot->settings))
        return;
    if (!admin_tokens_add_generated(snapshot->callers, path, &error))
        log_warning("the admin API refuses every call until admin-token is set: %s", error.text);
    else if (announce)
        log_info("the admin token is in %s", path);
}

static bool replace_snapshot(struct gateway *gateway, const struct settings *settings,
                             struct error *error)
{
    /* Taken first, so that a write during the loading counts as a change. */
    uint64_t files = snapshot_files_version(settings);
    struct snapshot *old = gateway->snapshot,
                    *fresh = snapshot_new(settings, gateway->platform_state, error);

    if (fresh == NULL || !snapshot_open_log(fresh, error)) {
        snapshot_free(fresh);
        return false;
    }
    add_generated_token(fresh, old == NULL && !settings->dev);
    gateway->snapshot = fresh;
    gateway->files_tried = files;
    configure_process(gateway);
    if (gateway->workers != NULL)
        workers_configure(gateway->workers, fresh);
    if (gateway->admin != NULL)
        admin_configure(gateway->admin, fresh->callers, &fresh->proxy);
    if (gateway->fleet != NULL)
        fleet_configure(gateway->fleet, &settings->fleet);
    snapshot_free(old);
    return true;
}

/* Files are loaded once they have stopped changing, since a certificate and its key are seldom
 * written at one moment. */
static void check_files(struct timer *timer)
{
    struct gateway *gateway = CONTAINER_OF(timer, struct gateway, file_check);
    uint64_t files = snapshot_files_version(gateway->snapshot->settings);
    struct error error;

    if (files != gateway->files_tried && files == gateway->files_seen) {
        bool applied = replace_snapshot(gateway, gateway->snapshot->settings, &error);

        metric_add(&reloads, applied, 1);
        gateway->files_tried = files;
        if (applied)
            log_info("loaded the changed TLS or token files");
        else
            log_error("TLS or token files have changed, but the old ones stay in force: %s",
                      error.text);
    }
    gateway->files_seen = files;
    timer_start(timer, FILE_CHECK_MS);
}

void gateway_reload(struct gateway *gateway)
{
    struct error error;
    struct settings *settings = settings_reload(gateway->started, gateway->invocation, &error);
    bool applied = settings != NULL && replace_snapshot(gateway, settings, &error);

    metric_add(&reloads, applied, 1);
    if (!applied) {
        log_error("the reload failed, and the old settings stay in force: %s", error.text);
        settings_free(settings);
        return;
    }
    settings_free(gateway->reloaded);
    gateway->reloaded = settings;
    log_info("reloaded the settings and certificates");
}

static bool open_fleet(struct gateway *gateway, struct error *error)
{
    struct route_table *table = admin_route_table(gateway->admin);

    if (!table->read_only) {
        table->fleet = gateway->fleet =
            fleet_open(&gateway->routing.store, &gateway->started->fleet, error);
        if (gateway->fleet == NULL)
            return false;
    }
    return (admin_mount(gateway->admin, node_endpoints, table) &&
            admin_mount(gateway->admin, placement_endpoints, table)) ||
           error_set(error, "out of memory");
}

static bool open_links(struct gateway *gateway)
{
    const struct settings *settings = gateway->started;
    const struct endpoint *first = settings->listen.items;

    gateway->link_api.admin = gateway->admin;
    if (settings->dev && settings->listen.count > 0)
        gateway->link_api.dev_port = first->addresses[0].port;
    return admin_mount(gateway->admin, link_endpoints, &gateway->link_api);
}

static bool open_activity(struct gateway *gateway)
{
    struct route_table *table = admin_route_table(gateway->admin);
    uint64_t interval_ms = gateway->started->activity_interval_ms;

    if (interval_ms != 0)
        gateway->activity = activity_publisher_new(table->store, interval_ms);
    return (interval_ms == 0 || gateway->activity != NULL) &&
           admin_mount(gateway->admin, activity_endpoints, table);
}

static bool open_admin(struct gateway *gateway, struct error *error)
{
    const struct platform *platform = gateway->started->platform;
    const struct routing *routing = &gateway->routing;
    struct admin_options options = { routing->lookups,
                                     &routing->store,
                                     &routing->format,
                                     platform->owns_table,
                                     { platform->why_unready, gateway->platform_state },
                                     platform->name };

    gateway->admin = admin_new(&options, error);
    if (gateway->admin == NULL || !open_fleet(gateway, error))
        return false;
    admin_configure(gateway->admin, gateway->snapshot->callers, &gateway->snapshot->proxy);
    return (open_links(gateway) && open_activity(gateway) &&
            front_open(&gateway->admin_front, &admin_service, gateway->admin) &&
            front_open(&gateway->probe_front, &probe_service, gateway->admin) &&
            front_open(&gateway->annex_front, &annex_service, gateway->admin)) ||
           error_set(error, "out of memory");
}

static bool start_platform(struct gateway *gateway, struct error *error)
{
    const struct platform *platform = gateway->started->platform;
    struct platform_parts parts = { &gateway->routing.store, gateway->routing.lookups,
                                    gateway->admin };

    gateway->platform_is_started = platform->start != NULL;
    if (platform->start != NULL && !platform->start(gateway->platform_state, &parts, error))
        return false;
    if (parts.annex.endpoints != NULL)
        admin_add_annex(gateway->admin, &parts.annex);
    return parts.annex.endpoints != NULL || gateway->started->platform_listen.count == 0 ||
           error_set(error, "profile %s has nothing to serve at platform-listen", platform->name);
}

bool gateway_open(struct gateway *gateway, struct error *error)
{
    const struct settings *settings = gateway->started;

    gateway->descriptor_limit = machine_raise_descriptor_limit();
    gateway->worker_count = settings->workers != 0 ? settings->workers : machine_usable_cpus();
    /* Certificates are read as the user, so that one which could not be renewed fails now. */
    if (!ports_open(&gateway->ports, settings, gateway->worker_count, error) ||
        (settings->user != NULL && !user_become(settings->user, error)) ||
        !platform_create(settings, &gateway->platform_state, error) ||
        !replace_snapshot(gateway, settings, error) ||
        !routing_open(&gateway->routing, settings, gateway->platform_state, error))
        return false;
    gateway->workers =
        workers_start(gateway->worker_count, gateway->snapshot, gateway->routing.lookups, error);
    if (gateway->workers == NULL || !open_admin(gateway, error) || !start_platform(gateway, error))
        return false;
    gateway->file_check.fire = check_files;
    timer_start(&gateway->file_check, FILE_CHECK_MS);
    return true;
}

static void log_start(const struct gateway *gateway)
{
    static const char *const purposes[] = { [PORT_CLEARTEXT] = "HTTP",
                                            [PORT_TLS] = "HTTPS",
                                            [PORT_ADMIN] = "admin",
                                            [PORT_PROBES] = "probes",
                                            [PORT_ANNEX] = "the platform" };

    log_info("started: workers %zu, max-connections %zu, profile %s, routes in %s",
             gateway->worker_count, connection_limit(gateway), gateway->started->platform->name,
             settings_use_redis(gateway->started) ? "Redis" : "the embedded store");
    LIST_EACH (link, &gateway->ports) {
        const struct port *port = CONTAINER_OF(link, struct port, link);
        char text[ADDRESS_TEXT_SIZE];

        log_info("listening on %s for %s", address_format(&port->address, text).data,
                 purposes[port->role]);
    }
}

bool gateway_listen(struct gateway *gateway, struct error *error)
{
    bool ok = workers_listen(gateway->workers, &gateway->ports);

    LIST_EACH (link, &gateway->ports) {
        const struct port *port = CONTAINER_OF(link, struct port, link);

        if (port->role == PORT_ADMIN)
            ok &= front_listen(&gateway->admin_front, port, 0, 1);
        else if (port->role == PORT_PROBES)
            ok &= front_listen(&gateway->probe_front, port, 0, 1);
        else if (port->role == PORT_ANNEX)
            ok &= front_listen(&gateway->annex_front, port, 0, 1);
    }
    if (!ok)
        return error_set(error, "cannot accept connections: out of memory");
    if (!gateway->started->dev)
        log_start(gateway);
    return true;
}

void gateway_announce_drain(struct gateway *gateway)
{
    admin_announce_drain(gateway->admin);
    if (gateway->started->platform->drain != NULL)
        gateway->started->platform->drain(gateway->platform_state);
}

void gateway_drain_own_ports(struct gateway *gateway)
{
    struct front *fronts[] = { &gateway->admin_front, &gateway->probe_front,
                               &gateway->annex_front };

    if (gateway->started->platform->hand_over != NULL)
        gateway->started->platform->hand_over(gateway->platform_state);
    for (size_t i = 0; i < COUNT_OF(fronts); i++) {
        front_stop_listening(fronts[i]);
        http_server_drain(fronts[i]->server);
    }
}

size_t gateway_own_connection_count(const struct gateway *gateway)
{
    return http_server_connection_count(gateway->admin_front.server) +
           http_server_connection_count(gateway->probe_front.server) +
           http_server_connection_count(gateway->annex_front.server);
}

void gateway_retire(struct gateway *gateway)
{
    timer_stop(&gateway->file_check);
    if (gateway->workers != NULL)
        workers_retire(gateway->workers);
    front_close(&gateway->admin_front);
    front_close(&gateway->probe_front);
    front_close(&gateway->annex_front);
    if (gateway->platform_is_started && gateway->started->platform->stop != NULL)
        gateway->started->platform->stop(gateway->platform_state);
    gateway->platform_is_started = false;
    fleet_close(gateway->fleet);
    gateway->fleet = NULL;
    admin_free(gateway->admin);
    gateway->admin = NULL;
    activity_publisher_free(gateway->activity);
    gateway->activity = NULL;
    routing_close(&gateway->routing);
    ports_close(&gateway->ports, true);
}

void gateway_close(struct gateway *gateway)
{
    gateway_retire(gateway);
    workers_stop(gateway->workers);
    snapshot_free(gateway->snapshot);
    platform_destroy(gateway->started->platform, gateway->platform_state);
    settings_free(gateway->reloaded);
}
