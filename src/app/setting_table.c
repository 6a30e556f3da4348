#include "app/setting_table.h"

#include "app/platform.h"
#include "app/settings.h"
#include "app/spelling.h"
#include "base/invariant.h"

/* clang-format off */
static const struct setting common[] = {
    { "listen", &value_listener, FIELD(listen),
      "Accept HTTP/1.1 and h2c here. HOST is an IP address, or `localhost` or `*` for both IP "
      "families. With `+proxy` after the port, a PROXY protocol header must come first. There is "
      "no default when `listen-tls` is set.",
      "localhost:8080", .traits = SETTING_LIST | SETTING_FIXED, .heading = "Listeners" },
    { "listen-tls", &value_listener, FIELD(listen_tls),
      "The same with TLS, for HTTP/2 and HTTP/1.1.",
      .traits = SETTING_LIST | SETTING_FIXED, .needs = "tls-cert" },
    { "tls-cert", &value_file, FIELD(tls_cert),
      "A PEM certificate with its chain. Of several, SNI chooses one, or else the first serves.",
      .traits = SETTING_LIST, .needs = "tls-key" },
    { "tls-key", &value_file, FIELD(tls_key),
      "The PEM key of each certificate, in the same order.",
      .traits = SETTING_LIST, .needs = "tls-cert" },
    { "tls-ticket-secret", &value_file, FIELD(tls_ticket_secret),
      "At least 32 random bytes. Replicas that share them resume each other's TLS sessions. The "
      "first file seals new tickets; up to three more only open old ones.",
      .traits = SETTING_LIST },
    { "tls-ticket-rotation", &value_duration, FIELD(tls_ticket_rotation_ms),
      "How often the key that seals tickets changes. Replicas must agree on it.",
      "6h", RANGE("1s", "7d") },
    { "trusted-proxy", &value_network, FIELD(trusted_proxy),
      "Keep the forwarding headers that come from this network.",
      .traits = SETTING_LIST },

    { "admin", &value_admin_listener, FIELD(admin),
      "Serve `/v1`, `/healthz`, `/readyz` and `/metrics` here, or nowhere with `off`.",
      "127.0.0.1:9901", .traits = SETTING_FIXED, .heading = "The admin API" },
    { "probes", &value_admin_listener, FIELD(probes),
      "Also serve all but `/v1` here, for balancers and scrapers that should not reach the API.",
      "off", .traits = SETTING_FIXED },
    { "platform-listen", &value_admin_listener, FIELD(platform_listen),
      "Serve here the health and admin endpoints that the `profile`'s platform calls.",
      "off", .traits = SETTING_FIXED | SETTING_SERVE_ONLY },
    { "admin-token", &value_token, FIELD(admin_token),
      "The bearer token for `/v1`. With neither this nor a file, one is generated for the user.",
      .traits = SETTING_SECRET },
    { "admin-token-file", &value_file, FIELD(admin_token_file),
      "Tokens, one a line: `TOKEN [owner=NAME] [networks=CIDR,...]`. Commands use the first." },
    { "admin-url", &value_http_origin, FIELD(admin_url),
      "Where commands such as `sandgate route` find the API, if not at `admin`." },

    { "domain", &value_domain, FIELD(domain),
      "Sandboxes are at `<port>-<id>.DOMAIN`, and other domains get 421. With none, any will do.",
      .dev_fallback = "sbx.localhost", .traits = SETTING_LIST, .heading = "Targets" },
    { "profile", &value_profile, FIELD(platform),
      "Whose gateway to stand in for: `native`, `e2b`, `cube` or `kruise`.",
      "native", .traits = SETTING_FIXED | SETTING_SERVE_ONLY },
    { "node-port", &value_count, FIELD(node_port),
      "The port of the node proxy, for `e2b` records, which name none.",
      "5007", RANGE("1", "65535"), .traits = SETTING_FIXED },
    { "node-protocol", &value_protocol, FIELD(node_protocol),
      "How to speak to that node proxy: `auto`, `http1`, `h2c` or `h2c-shared`.",
      "auto", .traits = SETTING_FIXED },
    { "path-routing", &value_boolean, FIELD(proxy.path_routing),
      "Also route `/sandbox/<id>/<port>/...`. This puts all sandboxes in one browser origin.",
      "false" },
    { "api", &value_http_origin, FIELD(api),
      "Send requests for `api.DOMAIN` to this control plane." },
    { "allow-origin", &value_web_origin, FIELD(allow_origin),
      "Let this site's pages call sandboxes, as other sites' may not.",
      .traits = SETTING_LIST | SETTING_DEV_ONLY },
    { "max-hops", &value_count, FIELD(proxy.max_hops),
      "A request that has passed this many sandgates already gets 508.",
      "5", RANGE("1", "100") },

    { "link-secret", &value_signing_secret, FIELD(link_secret),
      "The key of signed links, the same on every replica. The first signs; any of them opens a "
      "link, so that keys can rotate. Without one, no link is valid.",
      .traits = SETTING_LIST | SETTING_SECRET, .heading = "Access and waking" },
    { "shared-cookies", &value_boolean, FIELD(proxy.shared_cookies),
      "Let a sandbox set cookies for the parent domain, which all sandboxes then get.",
      "false" },
    { "max-requests", &value_count, FIELD(proxy.max_requests),
      "How many requests one sandbox may have in flight on this replica, unless its route has "
      "`max_requests`. More get 429.",
      "10000", RANGE("1", "1000000000") },
    { "resume-url", &value_http_url, FIELD(resume_url),
      "Hold requests for a paused sandbox, and ask for it to be resumed by a POST to this URL." },
    { "resume-token", &value_header_secret, FIELD(proxy.resume_token),
      "Send this bearer token to `resume-url`.",
      .traits = SETTING_SECRET, .needs = "resume-url" },
    { "wake-timeout", &value_duration, FIELD(proxy.wake_timeout_ms),
      "How long a request is held for a paused sandbox.",
      "30s", RANGE("10ms", "1h") },
    { "max-wake-waiters", &value_count, FIELD(proxy.max_wake_waiters),
      "How many requests may be held for paused sandboxes; a quarter of them for any one.",
      "4000", RANGE("1", "1000000") },
    { "activity-interval", &value_duration, FIELD(activity_interval_ms),
      "Publish each sandbox's activity to the store this often. Without it, none is recorded.",
      RANGE("10ms", "1h"), .traits = SETTING_FIXED },

    { "redis", &value_redis_url, FIELD(redis),
      "Where the routes are: `redis://[USER:PASSWORD@]HOST[:PORT][/DB]`, `unix:///PATH`, "
      "`redis+sentinel://HOST,.../NAME` or `redis+cluster://HOST,...`; `rediss` means TLS. "
      "Without it they are in the embedded store.",
      .traits = SETTING_FIXED | SETTING_SECRET, .heading = "The store" },
    { "redis-ca", &value_file, FIELD(redis_ca),
      "Trust these certificates for Redis, instead of the system's.",
      .traits = SETTING_FIXED },
    { "redis-ca-base64", &value_certificates, FIELD(redis_ca_base64),
      "The same as text: base64 of the PEM file.",
      .traits = SETTING_FIXED | SETTING_SECRET },
    { "redis-cert", &value_file, FIELD(redis_identity.certificate),
      "A client certificate for Redis.",
      .traits = SETTING_FIXED, .needs = "redis-key" },
    { "redis-key", &value_file, FIELD(redis_identity.key),
      "Its key.",
      .traits = SETTING_FIXED, .needs = "redis-cert" },
    { "redis-server-name", &value_name, FIELD(redis_server_name),
      "The name on every Redis server's certificate, when they are reached by other names.",
      .traits = SETTING_FIXED },
    { "store-file", &value_file, FIELD(store_file),
      "Keep the embedded store in this file, and not only in memory.",
      .traits = SETTING_FIXED },
    { "lookup-timeout", &value_duration, FIELD(routes.lookup_timeout_ms),
      "How long a request waits for its route before it gets 503.",
      "1s", RANGE("1ms", "5m"), .traits = SETTING_FIXED },
    { "max-record-size", &value_size, FIELD(max_record_size),
      "A larger route record is unreadable.",
      "64k", RANGE("64", "16m"), .traits = SETTING_FIXED },

    { "route-max-age", &value_duration, FIELD(routes.max_age_ms),
      "Read a cached route again after this long, while the store sends change notices.",
      "60s", RANGE("1ms", "1d"), .heading = "The route cache" },
    { "route-max-age-unwatched", &value_duration, FIELD(routes.max_age_unwatched_ms),
      "The same while it sends none.",
      "1s", RANGE("1ms", "1d") },
    { "outage-grace", &value_duration, FIELD(routes.outage_grace_ms),
      "How long known routes through a node proxy are served while the store is down.",
      "5m", RANGE("0", "7d") },
    { "outage-serve-direct", &value_boolean, FIELD(routes.outage_serve_direct),
      "Serve direct routes then too, though the address may be another tenant's by now.",
      "false" },
    { "gone-grace", &value_duration, FIELD(routes.gone_grace_ms),
      "How long open streams outlive their route.",
      "10s", RANGE("0", "1d") },
    { "max-cached-routes", &value_count, FIELD(routes.max_cached_routes),
      "For each worker. Routes in use stay cached beyond it.",
      "200000", RANGE("1", "100000000") },
    { "max-waiting-lookups", &value_count, FIELD(routes.max_waiting_lookups),
      "For each worker. More get 503.",
      "10000", RANGE("1", "10000000") },

    { "connect-timeout", &value_duration, FIELD(proxy.connect_timeout_ms),
      "For resolving a name, connecting and TLS together.",
      "5s", RANGE("1ms", "10m"), .heading = "Sandboxes and nodes" },
    { "port-wait", &value_duration, FIELD(proxy.port_wait_ms),
      "How long to try a sandbox's closed port again before answering 502.",
      "1s", RANGE("0", "10m") },
    { "upstream-idle-timeout", &value_duration, FIELD(proxy.upstream_idle_timeout_ms),
      "How long an unused connection is kept for another request.",
      "60s", RANGE("1ms", "1d") },
    { "upstream-ca", &value_file, FIELD(upstream_ca),
      "Trust these certificates for sandboxes, nodes and `api`, instead of the system's." },
    { "upstream-cert", &value_file, FIELD(upstream_identity.certificate),
      "A client certificate for them.",
      .needs = "upstream-key" },
    { "upstream-key", &value_file, FIELD(upstream_identity.key),
      "Its key.",
      .needs = "upstream-cert" },
    { "dns-server", &value_address, FIELD(dns_server),
      "Resolve names here, instead of as resolv.conf says.",
      .traits = SETTING_FIXED },

    { "placement-sample", &value_count, FIELD(fleet.sample_size),
      "A sandbox goes to the best of this many nodes, drawn at random.",
      "3", RANGE("1", "32"), .heading = "Placement" },
    { "cpu-ceiling-percent", &value_count, FIELD(fleet.cpu_ceiling_percent),
      "How much of a node's CPUs may be given out.",
      "400", RANGE("1", "10000") },
    { "memory-ceiling-percent", &value_count, FIELD(fleet.memory_ceiling_percent),
      "The same for its memory.",
      "100", RANGE("1", "10000") },
    { "commit-timeout", &value_duration, FIELD(fleet.commit_timeout_ms),
      "A placement that is not committed within this time expires.",
      "2m", RANGE("1s", "1h") },
    { "node-timeout", &value_duration, FIELD(fleet.node_timeout_ms),
      "A node that has not reported for this long gets no work.",
      "1m", RANGE("1s", "24h") },
    { "report-lag", &value_duration, FIELD(fleet.report_lag_ms),
      "The most that a node's report can be behind. For this long, a commit or a release outranks "
      "reports.",
      "30s", RANGE("1s", "1h") },

    { "max-head-size", &value_size, FIELD(http.max_head_size),
      "A larger request head gets 431 or 414, and a larger reply head becomes 502.",
      "64k", RANGE("256", "1m"), .heading = "HTTP limits" },
    { "max-head-fields", &value_count, FIELD(http.max_head_fields),
      "The same for the number of fields in a head.",
      "256", RANGE("4", "10000") },
    { "head-timeout", &value_duration, FIELD(http.head_timeout_ms),
      "For a TLS handshake, or a whole request head.",
      "10s", RANGE("1ms", "1h") },
    { "idle-timeout", &value_duration, FIELD(http.idle_timeout_ms),
      "Close a client's connection after this long with no request. Keep it above the load "
      "balancer's.",
      "620s", RANGE("1ms", "7d") },
    { "stream-idle-timeout", &value_duration, FIELD(proxy.stream_idle_timeout_ms),
      "Cut a request or tunnel after this long with no byte in either direction.",
      "24h", RANGE("1ms", "30d") },
    { "h2-max-streams", &value_count, FIELD(http.h2_max_streams),
      "Streams at once on a client's HTTP/2 connection.",
      "1000", RANGE("1", "100000") },
    { "h2-connection-memory", &value_size, FIELD(http.h2_connection_memory),
      "What one HTTP/2 connection's streams may have us buffer, together.",
      "32m", RANGE("64k", "1g") },
    { "h2-reset-burst", &value_count, FIELD(http.h2_reset_burst),
      "Streams that a client may cancel in a burst before its connection is closed.",
      "10000", RANGE("1", "1000000000") },
    { "h2-reset-rate", &value_count, FIELD(http.h2_reset_rate),
      "How much of that allowance comes back each second.",
      "1000", RANGE("1", "1000000000") },

    { "workers", &value_count, FIELD(workers),
      "Threads that relay. The default is one for each CPU that affinity and cgroup quota allow.",
      RANGE("1", "1024"), .traits = SETTING_FIXED, .heading = "The process" },
    { "max-connections", &value_count, FIELD(max_connections),
      "Client and upstream connections together. The default is what the descriptor limit allows.",
      RANGE("8", "1000000000") },
    { "max-buffered", &value_size, FIELD(max_buffered),
      "Memory for bytes on their way, shared equally among the workers.",
      "1g", RANGE("64k", "1024g") },
    { "user", &value_name, FIELD(user),
      "Become this user once the ports are bound, and before certificates are read.",
      .traits = SETTING_FIXED },
    { "access-log", &value_log, FIELD(access_log),
      "Write a JSON line for each request to this file, or with `-` to standard output, or `off`. "
      "A reload opens the file anew. `readable` writes short lines for people to standard output.",
      "off", "readable" },
    { "drain-delay", &value_duration, FIELD(drain_delay_ms),
      "After SIGTERM, go on accepting for this long while `/readyz` says 503.",
      "15s", "0s", RANGE("0", "1h") },
    { "drain-timeout", &value_duration, FIELD(drain_timeout_ms),
      "Then give open streams this long to end.",
      "1h", "2s", RANGE("0", "30d") },
};
/* clang-format on */

static bool is_among(const struct setting *setting, struct setting_table table)
{
    return (uintptr_t)setting - (uintptr_t)table.rows < table.count * sizeof *setting;
}

const struct setting *setting_after(const struct setting *setting)
{
    struct setting_table table = { common, COUNT_OF(common) };
    bool is_due = setting == NULL;

    for (size_t next = 0;; table = platform_at(next++)->settings) {
        if (is_due && table.count > 0)
            return table.rows;
        is_due |= is_among(setting, table);
        if (is_among(setting, table) && setting + 1 < table.rows + table.count)
            return setting + 1;
        if (platform_at(next) == NULL)
            return NULL;
    }
}

const struct platform *setting_platform(const struct setting *setting)
{
    size_t index = 0;

    while (platform_at(index) != NULL && !is_among(setting, platform_at(index)->settings))
        index++;
    return platform_at(index);
}

const struct setting *setting_named(struct slice name)
{
    const struct setting *nearest = setting_nearest(name);

    return spelling_distance(name, slice_of(nearest->name)) == 0 ? nearest : NULL;
}

/* A name with a word too many or too few, such as "redis-url", is a near miss too. */
static size_t remoteness(struct slice name, struct slice candidate)
{
    size_t shorter = size_min(name.size, candidate.size);
    size_t distance = spelling_distance(name, candidate);

    return spelling_distance(slice_first(name, shorter), slice_first(candidate, shorter)) == 0
               ? size_min(distance, 3)
               : distance;
}

const struct setting *setting_nearest(struct slice name)
{
    const struct setting *nearest = common;
    size_t least = SIZE_MAX;

    SETTING_EACH (setting) {
        size_t distance = remoteness(name, slice_of(setting->name));

        if (distance < least) {
            least = distance;
            nearest = setting;
        }
    }
    return nearest;
}
