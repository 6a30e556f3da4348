/* The environment of E2B's client-proxy, as our settings. */
#include <event2/http.h>
#include <stdlib.h>

#include "app/platforms/e2b.h"
#include "base/invariant.h"
#include "http/head.h"
#include "store/url.h"

#define PLACE "the e2b profile"

static struct slice variable(const struct presets *presets, const char *name)
{
    return slice_trim_space(slice_of(presets_variable(presets, name)));
}

/* HOST[:PORT], with nothing that would mean more in a URL. */
static bool is_address(struct slice text)
{
    struct slice digits, host = authority_split(text, &digits);
    struct address ip;
    uint16_t port;

    return (is_host_name(host) || address_parse_ip(host, &ip)) &&
           (digits.size == 0 || port_parse(digits, &port));
}

static bool read_tls_switch(const struct presets *presets, bool *is_on, struct error *error)
{
    struct slice text = variable(presets, "REDIS_TLS_ENABLED");

    *is_on = text.size > 0 && token_list_has(SLICE("true, t, 1"), text);
    return *is_on || text.size == 0 || token_list_has(SLICE("false, f, 0"), text) ||
           error_set(error, "REDIS_TLS_ENABLED: expected true or false");
}

static bool add_redis_url(struct presets *presets, const char *name, bool is_cluster, bool tls,
                          struct error *error)
{
    struct slice address = variable(presets, name);
    const char *password = presets_variable(presets, "REDIS_PASSWORD");
    char *escaped = evhttp_uriencode(password == NULL ? "" : password, -1, 0);
    bool ok = escaped == NULL ? error_set(error, "out of memory")
                              : presets_add(presets, "redis", name, error, "%s%s://:%s@%.*s",
                                            tls ? "rediss" : "redis", is_cluster ? "+cluster" : "",
                                            escaped, SLICE_ARGS(address));

    free(escaped);
    return ok;
}

static bool read_redis(struct presets *presets, const char *name, bool is_cluster,
                       struct error *error)
{
    static const char *const for_tls[] = { "REDIS_PASSWORD", "REDIS_TLS_CA_BASE64", NULL };
    struct slice address = variable(presets, name);
    bool tls;

    if (!is_address(address))
        return error_set(error, "%s: expected HOST:PORT, and not a URL", name);
    if (!read_tls_switch(presets, &tls, error))
        return false;
    for (const char *const *other = for_tls; !tls && *other != NULL; other++) {
        if (presets_variable(presets, *other) != NULL)
            return error_set(error, "%s needs REDIS_TLS_ENABLED=true", *other);
    }
    return add_redis_url(presets, name, is_cluster, tls, error) &&
           (presets_given(presets, "redis-ca") != NULL ||
            presets_add_variable(presets, "redis-ca-base64", "REDIS_TLS_CA_BASE64", error));
}

/* Empty outside client-proxy's job, unless the variable is set. */
static struct slice port_in(const struct presets *presets, const char *name, bool is_job,
                            const char *fallback)
{
    struct slice port = variable(presets, name);

    return port.size == 0 && is_job ? slice_of(fallback) : port;
}

static bool add_listener(struct presets *presets, const char *setting, const char *name,
                         struct slice port, struct error *error)
{
    uint16_t number;

    if (port.size == 0)
        return true;
    return port_parse(port, &number)
               ? presets_add(presets, setting, name, error, "*:%u", number)
               : error_set(error, "%s: expected a port from 1 to 65535", name);
}

static bool listens_on(const struct presets *presets, const char *setting, struct slice port)
{
    struct slice own_port;

    authority_split(slice_of(presets_given(presets, setting)), &own_port);
    return slice_equals(own_port, port);
}

static bool read_ports(struct presets *presets, bool is_job, struct error *error)
{
    struct slice proxy = port_in(presets, "PROXY_PORT", is_job, "3002"),
                 health = port_in(presets, "HEALTH_PORT", is_job, "3003");

    /* Where the operator has put our own probes on the health port, the balancer asks those. */
    return add_listener(presets, "listen", "PROXY_PORT", proxy, error) &&
           (listens_on(presets, "admin", health) || listens_on(presets, "probes", health) ||
            add_listener(presets, "platform-listen", "HEALTH_PORT", health, error));
}

static bool read_oauth(struct presets *presets, struct error *error)
{
    static const char *const pairs[][2] = {
        { "e2b-oauth-url", "API_EDGE_GRPC_OAUTH_TOKEN_URL" },
        { "e2b-oauth-client-id", "API_EDGE_GRPC_OAUTH_CLIENT_ID" },
        { "e2b-oauth-client-secret", "API_EDGE_GRPC_OAUTH_CLIENT_SECRET" },
    };
    const char *given = NULL, *missing = NULL;

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (!presets_add_variable(presets, pairs[i][0], pairs[i][1], error))
            return false;
        if (presets_variable(presets, pairs[i][1]) != NULL)
            given = pairs[i][1];
        if (presets_given(presets, pairs[i][0]) == NULL)
            missing = pairs[i][1];
    }
    return given == NULL || missing == NULL ||
           error_set(error, "%s needs %s as well", given, missing);
}

/* A gRPC target, whose port is 443 unless it says otherwise. */
static bool add_api(struct presets *presets, const char *name, const char *scheme,
                    struct error *error)
{
    static const struct slice resolver = SLICE_INIT("dns:///");
    struct slice address = variable(presets, name), port;

    if (slice_starts_with(address, resolver))
        address = slice_skip(address, resolver.size);
    if (!is_address(address))
        return error_set(error, "%s: expected HOST:PORT", name);
    authority_split(address, &port);
    return presets_add(presets, "e2b-api", name, error, "%s://%.*s%s", scheme, SLICE_ARGS(address),
                       port.size == 0 ? ":443" : "");
}

static bool read_api(struct presets *presets, struct error *error)
{
    if (presets_given(presets, "e2b-api") != NULL)
        return true;
    if (presets_variable(presets, "API_INTERNAL_GRPC_ADDRESS") != NULL)
        return add_api(presets, "API_INTERNAL_GRPC_ADDRESS", "http", error);
    return presets_variable(presets, "API_EDGE_GRPC_ADDRESS") == NULL ||
           (add_api(presets, "API_EDGE_GRPC_ADDRESS", "https", error) &&
            read_oauth(presets, error));
}

/* Nomad gives the job a day to stop, and by default a gigabyte of memory in all. */
static bool fit_job(struct presets *presets, struct error *error)
{
    return presets_add(presets, "drain-timeout", PLACE, error, "24h") &&
           presets_add(presets, "max-buffered", PLACE, error, "256m");
}

bool e2b_read_variables(struct presets *presets, struct error *error)
{
    bool is_cluster = presets_variable(presets, "REDIS_CLUSTER_URL") != NULL,
         has_own_redis = presets_given(presets, "redis") != NULL;
    const char *redis = is_cluster ? "REDIS_CLUSTER_URL" : "REDIS_URL";
    bool takes_redis = !has_own_redis && presets_variable(presets, redis) != NULL;
    /* Only in client-proxy's job do its defaults apply, since they open ports to the network. */
    bool is_job = takes_redis || presets_variable(presets, "NODE_ID") != NULL;

    if (is_job && !takes_redis && !has_own_redis)
        return error_set(error, "the e2b profile needs REDIS_URL, REDIS_CLUSTER_URL or redis");
    if ((takes_redis && !read_redis(presets, redis, is_cluster, error)) ||
        !read_ports(presets, is_job, error) || !read_api(presets, error))
        return false;
    /* The API waits up to a minute for a pause to end before it resumes. */
    return (presets_given(presets, "e2b-api") == NULL ||
            presets_add(presets, "wake-timeout", PLACE, error, "90s")) &&
           (!is_job || fit_job(presets, error));
}
