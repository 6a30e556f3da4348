#include "app/platforms/cube_presets.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "app/platforms/nginx_variables.h"
#include "base/address.h"
#include "base/invariant.h"
#include "http/url.h"

#define NGINX_ROOT "/usr/local/openresty/nginx/"
#define GLOBAL_CONF NGINX_ROOT "conf/global/global.conf"
#define CERTIFICATE NGINX_ROOT "certs/cube.app+3.pem"
#define KEY NGINX_ROOT "certs/cube.app+3-key.pem"
#define DEFAULT_PLACE "profile cube"

enum {
    HEARTBEAT_MIN_MS = 1000
};

struct sources {
    struct presets *presets;
    const char *path; /* of global.conf; NULL without one */
    struct buffer conf;
    struct error *error;
};

/* Where Redis is. Whatever is not given is NULL. */
struct redis_place {
    const char *host, *port, *password, *database;
    const char *primary_name, *sentinels, *sentinel_password, *cluster_nodes;
};

/* NULL when it is unset or empty. */
static const char *conf_value(const struct sources *from, const char *name)
{
    const char *value = nginx_variable(&from->conf, name);

    return value == NULL || value[0] == '\0' ? NULL : value;
}

/* From global.conf, or else from the variable that the Helm chart would write there. */
static bool add_value(const struct sources *from, const char *setting, const char *variable,
                      const char *name)
{
    const char *value = conf_value(from, name);

    return value == NULL
               ? presets_add_variable(from->presets, setting, variable, from->error)
               : presets_add(from->presets, setting, from->path, from->error, "%s", value);
}

static bool add_default(const struct sources *from, const char *setting, const char *value)
{
    return presets_add(from->presets, setting, DEFAULT_PLACE, from->error, "%s", value);
}

static void append_escaped(struct buffer *url, const char *before, const char *text,
                           const char *after)
{
    if (text == NULL)
        return;
    buffer_append(url, slice_of(before));
    url_append_escaped(url, slice_of(text));
    buffer_append(url, slice_of(after));
}

static void append_hosts(struct buffer *url, const char *hosts)
{
    const char *comma = "";

    for (struct slice rest = slice_of(hosts); rest.size > 0;) {
        struct slice host = slice_trim(slice_split(&rest, ','));

        if (host.size > 0) {
            buffer_printf(url, "%s%.*s", comma, SLICE_ARGS(host));
            comma = ",";
        }
    }
}

static void write_redis_url(struct buffer *url, const struct redis_place *redis)
{
    bool is_cluster = redis->cluster_nodes != NULL,
         has_sentinels = !is_cluster && redis->primary_name != NULL;

    buffer_printf(url, "redis%s://", is_cluster ? "+cluster" : has_sentinels ? "+sentinel" : "");
    append_escaped(url, ":", redis->password, "@");
    if (is_cluster) {
        append_hosts(url, redis->cluster_nodes);
        return;
    }
    if (has_sentinels) {
        append_hosts(url, redis->sentinels);
        append_escaped(url, "/", redis->primary_name, "");
    } else {
        bool needs_brackets = strchr(redis->host, ':') != NULL && redis->host[0] != '[';

        buffer_printf(url, needs_brackets ? "[%s]" : "%s", redis->host);
        append_escaped(url, ":", redis->port, "");
    }
    append_escaped(url, "/", redis->database, "");
    if (has_sentinels)
        append_escaped(url, "?sentinel_password=", redis->sentinel_password, "");
}

static bool add_redis_at(const struct sources *from, const struct redis_place *redis,
                         const char *place)
{
    struct buffer url = { 0 };

    if (redis->host == NULL && redis->primary_name == NULL && redis->cluster_nodes == NULL)
        return true;
    write_redis_url(&url, redis);
    bool ok = url.failed ? error_set(from->error, "out of memory")
                         : presets_add(from->presets, "redis", place, from->error, "%.*s",
                                       SLICE_ARGS(buffer_view(&url)));

    buffer_clear(&url);
    return ok;
}

static const char *variable_of(const struct sources *from, const char *prefix, const char *suffix)
{
    char name[64];

    snprintf(name, sizeof name, "%s%s", prefix, suffix);
    return presets_variable(from->presets, name);
}

static bool add_redis_variables(const struct sources *from, const char *prefix, const char *place)
{
    struct redis_place redis = {
        .host = variable_of(from, prefix, "HOST"),
        .port = variable_of(from, prefix, "PORT"),
        .password = variable_of(from, prefix, "PASSWORD"),
        .database = variable_of(from, prefix, "DB"),
        .primary_name = variable_of(from, prefix, "MASTER_NAME"),
        .sentinels = variable_of(from, prefix, "SENTINEL_NODES"),
        .sentinel_password = variable_of(from, prefix, "SENTINEL_PASSWORD"),
    };

    return add_redis_at(from, &redis, place);
}

/* All three name the same Redis. The Helm chart makes global.conf from REDIS_*. */
static bool add_redis(const struct sources *from)
{
    struct redis_place redis = {
        conf_value(from, "redis_ip"),          conf_value(from, "redis_port"),
        conf_value(from, "redis_pd"),          conf_value(from, "redis_index"),
        conf_value(from, "redis_master_name"), conf_value(from, "redis_sentinel_nodes"),
        conf_value(from, "redis_sentinel_pd"), conf_value(from, "redis_cluster_nodes"),
    };

    return add_redis_variables(from, "CUBE_PROXY_REGISTRY_REDIS_", "CUBE_PROXY_REGISTRY_REDIS_*") &&
           add_redis_variables(from, "REDIS_", "REDIS_*") && add_redis_at(from, &redis, from->path);
}

static bool add_resume_url(const struct sources *from)
{
    const char *address = nginx_variable(&from->conf, "cube_sidecar_addr"), *place = from->path;

    if (address == NULL) {
        place = "CUBE_SIDECAR_LISTEN_ADDR";
        address = presets_variable(from->presets, place);
    }
    if (address == NULL) {
        place = DEFAULT_PLACE;
        address = "127.0.0.1:8083";
    }
    return address[0] == '\0' || presets_add(from->presets, "resume-url", place, from->error,
                                             "http://%s/internal/resume", address);
}

static bool add_heartbeat_interval(const struct sources *from)
{
    static const char variable[] = "CUBE_PROXY_HEARTBEAT_INTERVAL_MS";
    const char *text = presets_variable(from->presets, variable);
    uint64_t ms;

    if (text == NULL)
        return true;
    if (!slice_to_number(slice_trim(slice_of(text)), UINT32_MAX, &ms))
        return error_set(from->error, "%s: expected a number of milliseconds", variable);
    return presets_add(from->presets, "cube-heartbeat-interval", variable, from->error,
                       "%" PRIu64 "ms", ms < HEARTBEAT_MIN_MS ? HEARTBEAT_MIN_MS : ms);
}

static bool add_registry(const struct sources *from)
{
    static const char *const names[][2] = {
        { "cube-proxy-id", "CUBE_PROXY_ID" },
        { "cube-admin-url", "CUBE_PROXY_ADMIN_URL" },
        { "cube-resume-url", "CUBE_PROXY_RESUME_URL" },
        { "cube-node-ip", "CUBE_PROXY_NODE_IP" },
        { "cube-version", "CUBE_PROXY_VERSION" },
    };
    const char *enable = presets_variable(from->presets, "CUBE_PROXY_REGISTRY_ENABLE");

    if (!slice_equals(slice_trim(slice_of(enable)), SLICE("1")))
        return true;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!presets_add_variable(from->presets, names[i][0], names[i][1], from->error))
            return false;
    }
    if (presets_given(from->presets, "cube-proxy-id") == NULL)
        return error_set(from->error, "CUBE_PROXY_REGISTRY_ENABLE needs CUBE_PROXY_ID as well");
    return add_heartbeat_interval(from);
}

/* The chart and the installer each have a variable for the port. */
static bool add_listener(const struct sources *from, const char *setting, struct slice host,
                         const char *of_chart, const char *of_installer, struct slice otherwise)
{
    const char *variable =
        presets_variable(from->presets, of_chart) != NULL ? of_chart : of_installer;
    struct slice port = slice_trim(slice_of(presets_variable(from->presets, variable)));

    return presets_add(from->presets, setting, port.size > 0 ? variable : DEFAULT_PLACE,
                       from->error, "%.*s:%.*s", SLICE_ARGS(host),
                       SLICE_ARGS(port.size > 0 ? port : otherwise));
}

/* The installer's container learns its admin port only from the URL that it announces. */
static bool add_admin_listener(const struct sources *from)
{
    struct slice url = slice_of(presets_given(from->presets, "cube-admin-url")), port;
    struct slice host =
        slice_trim(slice_of(presets_variable(from->presets, "CUBE_PROXY_ADMIN_LISTEN")));

    if (host.size == 0)
        host = url.size > 0 || presets_given(from->presets, "cube-admin-token") != NULL
                   ? SLICE("*")
                   : SLICE("127.0.0.1");
    url = slice_skip(url, slice_starts_with(url, SLICE("http://")) ? strlen("http://") : url.size);
    authority_split(slice_split(&url, '/'), &port);
    return add_listener(from, "platform-listen", host, "CUBE_PROXY_ADMIN_PORT",
                        "CUBE_PROXY_ADMIN_PORT", port.size > 0 ? port : SLICE("8082"));
}

static bool add_listeners(const struct sources *from)
{
    if (presets_given(from->presets, "tls-cert") == NULL && access(CERTIFICATE, F_OK) == 0 &&
        !(add_default(from, "tls-cert", CERTIFICATE) && add_default(from, "tls-key", KEY)))
        return false;
    return add_listener(from, "listen", SLICE("*"), "CUBE_PROXY_HTTP_LISTEN_PORT",
                        "CUBE_PROXY_HTTP_PORT", SLICE("8081")) &&
           add_listener(from, "listen", SLICE("*"), "CUBE_PROXY_GRPC_LISTEN_PORT",
                        "CUBE_PROXY_GRPC_PORT", SLICE("9090")) &&
           (presets_given(from->presets, "tls-cert") == NULL ||
            add_listener(from, "listen-tls", SLICE("*"), "CUBE_PROXY_HTTPS_LISTEN_PORT",
                         "CUBE_PROXY_HTTPS_PORT", SLICE("8080"))) &&
           add_admin_listener(from);
}

bool cube_preset(struct presets *presets, struct error *error)
{
    struct sources from = { presets, presets_given(presets, "cube-global-conf"), .error = error };

    if (from.path == NULL && access(GLOBAL_CONF, F_OK) == 0)
        from.path = GLOBAL_CONF;
    bool ok = (from.path == NULL || nginx_variables_read(from.path, &from.conf, error)) &&
              add_redis(&from) &&
              add_value(&from, "cube-host-ip", "NODE_IP", "cube_proxy_host_ip") &&
              add_value(&from, "cube-admin-token", "CUBE_PROXY_ADMIN_TOKEN", "cube_admin_token") &&
              add_resume_url(&from) && add_registry(&from) && add_listeners(&from) &&
              add_default(&from, "path-routing", "true") &&
              add_default(&from, "connect-timeout", "3s") && add_default(&from, "drain-delay", "0");

    buffer_clear(&from.conf);
    return ok;
}
