#include "app/cube_presets.h"

#include <event2/http.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "app/nginx_variables.h"
#include "base/invariant.h"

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

static bool add_conf_value(const struct sources *from, const char *setting, const char *name)
{
    const char *value = conf_value(from, name);

    return value == NULL ||
           presets_add(from->presets, setting, from->path, from->error, "%s", value);
}

static bool add_default(const struct sources *from, const char *setting, const char *value)
{
    return presets_add(from->presets, setting, DEFAULT_PLACE, from->error, "%s", value);
}

static void append_escaped(struct buffer *url, const char *before, const char *text,
                           const char *after)
{
    char *escaped = text == NULL ? NULL : evhttp_encode_uri(text);

    if (escaped != NULL)
        buffer_printf(url, "%s%s%s", before, escaped, after);
    url->failed |= text != NULL && escaped == NULL;
    free(escaped);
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

/* The registry's variables name the same Redis, so they do where global.conf names none. */
static bool add_redis(const struct sources *from)
{
    const struct presets *presets = from->presets;
    struct redis_place of_registry = {
        presets_variable(presets, "CUBE_PROXY_REGISTRY_REDIS_HOST"),
        presets_variable(presets, "CUBE_PROXY_REGISTRY_REDIS_PORT"),
        presets_variable(presets, "CUBE_PROXY_REGISTRY_REDIS_PASSWORD"),
        presets_variable(presets, "CUBE_PROXY_REGISTRY_REDIS_DB"),
    };
    struct redis_place of_routes = {
        conf_value(from, "redis_ip"),          conf_value(from, "redis_port"),
        conf_value(from, "redis_pd"),          conf_value(from, "redis_index"),
        conf_value(from, "redis_master_name"), conf_value(from, "redis_sentinel_nodes"),
        conf_value(from, "redis_sentinel_pd"), conf_value(from, "redis_cluster_nodes"),
    };

    return add_redis_at(from, &of_registry, "CUBE_PROXY_REGISTRY_REDIS_*") &&
           add_redis_at(from, &of_routes, from->path);
}

static bool add_manager(const struct sources *from)
{
    const char *address = nginx_variable(&from->conf, "cube_sidecar_addr");

    if (!presets_add_variable(from->presets, "cube-admin-token", "CUBE_ADMIN_TOKEN", from->error) ||
        !presets_add_variable(from->presets, "cube-admin-token", "CUBE_PROXY_ADMIN_TOKEN",
                              from->error) ||
        !add_conf_value(from, "cube-admin-token", "cube_admin_token"))
        return false;
    return (address != NULL && address[0] == '\0') ||
           presets_add(from->presets, "resume-url", address == NULL ? DEFAULT_PLACE : from->path,
                       from->error, "http://%s/internal/resume",
                       address == NULL ? "127.0.0.1:8083" : address);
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

static bool add_listener(const struct sources *from, const char *setting, const char *host,
                         const char *variable, const char *image_port)
{
    const char *port = presets_variable(from->presets, variable);

    return presets_add(from->presets, setting, port != NULL ? variable : DEFAULT_PLACE, from->error,
                       "%s:%.*s", host,
                       SLICE_ARGS(slice_trim(slice_of(port != NULL ? port : image_port))));
}

static bool add_listeners(const struct sources *from)
{
    bool has_token = presets_given(from->presets, "cube-admin-token") != NULL;

    if (presets_given(from->presets, "tls-cert") == NULL && access(CERTIFICATE, F_OK) == 0 &&
        !(add_default(from, "tls-cert", CERTIFICATE) && add_default(from, "tls-key", KEY)))
        return false;
    return add_listener(from, "listen", "*", "CUBE_PROXY_HTTP_PORT", "8081") &&
           add_listener(from, "listen", "*", "CUBE_PROXY_GRPC_PORT", "9090") &&
           add_listener(from, "platform-listen", has_token ? "*" : "127.0.0.1",
                        "CUBE_PROXY_ADMIN_PORT", "8082") &&
           (presets_given(from->presets, "tls-cert") == NULL ||
            add_listener(from, "listen-tls", "*", "CUBE_PROXY_HTTPS_PORT", "8080"));
}

bool cube_preset(struct presets *presets, struct error *error)
{
    struct sources from = { presets, presets_given(presets, "cube-global-conf"), .error = error };

    if (from.path == NULL && access(GLOBAL_CONF, F_OK) == 0)
        from.path = GLOBAL_CONF;
    bool ok = (from.path == NULL || nginx_variables_read(from.path, &from.conf, error)) &&
              add_redis(&from) && add_conf_value(&from, "cube-host-ip", "cube_proxy_host_ip") &&
              add_manager(&from) && add_registry(&from) && add_listeners(&from) &&
              add_default(&from, "path-routing", "true") &&
              add_default(&from, "connect-timeout", "3s") && add_default(&from, "drain-delay", "0");

    buffer_clear(&from.conf);
    return ok;
}
