/* The settings in force, parsed and checked. They never change: a reload makes new ones. They own
 * all that they point to, and name files without opening them. */
#ifndef SANDGATE_APP_SETTINGS_H
#define SANDGATE_APP_SETTINGS_H

#include "app/platforms/cube.h"
#include "app/platforms/dev.h"
#include "app/platforms/e2b.h"
#include "app/platforms/kruise.h"
#include "app/value.h"
#include "base/list.h"
#include "fleet/options.h"
#include "http/options.h"
#include "net/tls.h"
#include "proxy/options.h"
#include "routes/options.h"
#include "routes/route.h"
#include "store/url.h"

/* How the process was started. The arrays end with NULL. */
struct invocation {
    char *const *arguments; /* all of them */
    char *const *flags;     /* those after the command */
    char *const *environment;
    bool dev;
};

/* Those of a repeatable setting, in the order given. */
struct values {
    void *items;
    size_t count;
};

/* What has no value and no default is zero. */
struct settings { /* NOLINT(clang-analyzer-optin.performance.Padding): grouped by topic */
    bool dev;
    struct link assignments; /* the text that all this came from */

    struct values listen, listen_tls; /* struct endpoint */
    struct endpoint admin, probes, platform_listen;
    const char *admin_token, *admin_token_file;
    struct http_origin admin_url;
    struct values tls_cert, tls_key, tls_ticket_secret; /* const char * */
    uint64_t tls_ticket_rotation_ms;

    const struct platform *platform;
    uint64_t node_port;
    enum route_protocol node_protocol;
    struct values domain, allow_origin; /* const char * */
    struct values trusted_proxy;        /* struct network */
    struct http_origin api;
    struct values link_secret; /* const char * */
    struct http_url resume_url;
    uint64_t activity_interval_ms;

    struct redis_url redis;
    const char *redis_ca, *redis_ca_base64, *redis_server_name, *store_file;
    struct tls_identity redis_identity;
    uint64_t max_record_size;

    const char *upstream_ca;
    struct tls_identity upstream_identity;
    struct address dns_server;

    uint64_t workers, max_connections, max_buffered;
    const char *user, *access_log;
    uint64_t drain_delay_ms, drain_timeout_ms;

    struct dev_settings in_dev;
    struct e2b_settings e2b;
    struct cube_settings cube;
    struct kruise_settings kruise;

    struct http_options http;
    struct route_options routes;
    struct fleet_options fleet;
    struct proxy_options proxy; /* only its plain values: a snapshot adds the rest */
};

/* The error names the place of the mistake. NULL on failure. */
struct settings *settings_load(const struct invocation *invocation, struct error *error);
/* The same, but what needs a restart keeps its running value, and a change to it is logged. */
struct settings *settings_reload(const struct settings *running,
                                 const struct invocation *invocation, struct error *error);
/* Accepts NULL. */
void settings_free(struct settings *settings);

/* For a link of `assignments`. NULL unless its value is an address to listen on. */
const struct endpoint *settings_endpoint_at(const struct link *link);

static inline bool settings_use_redis(const struct settings *settings)
{
    return settings->redis.endpoint_count > 0;
}

#endif
