#include "store/url.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>

#include "base/invariant.h"

enum {
    REDIS_PORT = 6379,
    SENTINEL_PORT = 26379
};

static const struct scheme {
    const char *prefix;
    enum redis_topology topology;
    bool tls, is_unix;
} schemes[] = {
    { "redis://", REDIS_SINGLE },
    { "rediss://", REDIS_SINGLE, .tls = true },
    { "unix://", REDIS_SINGLE, .is_unix = true },
    { "redis+unix://", REDIS_SINGLE, .is_unix = true },
    { "redis+sentinel://", REDIS_SENTINEL },
    { "rediss+sentinel://", REDIS_SENTINEL, .tls = true },
    { "redis+cluster://", REDIS_CLUSTER },
    { "rediss+cluster://", REDIS_CLUSTER, .tls = true },
};

bool redis_endpoint_set(struct redis_endpoint *endpoint, struct slice host, uint16_t port)
{
    if (host.size == 0 || host.size >= sizeof endpoint->host)
        return false;
    *slice_copy(endpoint->host, host) = '\0';
    endpoint->port = port;
    return true;
}

bool redis_endpoint_equals(const struct redis_endpoint *a, const struct redis_endpoint *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

const char *redis_endpoint_format(const struct redis_endpoint *endpoint,
                                  char text[REDIS_ENDPOINT_TEXT_SIZE])
{
    if (endpoint->port == 0)
        snprintf(text, REDIS_ENDPOINT_TEXT_SIZE, "%s", endpoint->host);
    else if (strchr(endpoint->host, ':') != NULL)
        snprintf(text, REDIS_ENDPOINT_TEXT_SIZE, "[%s]:%u", endpoint->host, endpoint->port);
    else
        snprintf(text, REDIS_ENDPOINT_TEXT_SIZE, "%s:%u", endpoint->host, endpoint->port);
    return text;
}

static bool unescape(struct slice text, char *to, size_t room, const char *what,
                     struct error *error)
{
    size_t size = 0;

    while (text.size > 0) {
        char c;

        if (slice_take_unescaped(&text, &c) ? c == '\0' : c == '%')
            return error_set(error, "the %s has a bad escape; write %% as %%25", what);
        if (size + 1 == room)
            return error_set(error, "the %s is longer than %zu bytes", what, room - 1);
        to[size++] = c;
    }
    to[size] = '\0';
    return true;
}

/* Takes "[USER:]PASSWORD@" off the front of *rest, if it is there. */
static bool parse_login(struct slice *rest, struct redis_login *login, struct error *error)
{
    struct slice authority = slice_first(*rest, strcspn(rest->data, "/?"));
    const char *at = memrchr(authority.data, '@', authority.size);

    if (at == NULL)
        return true;
    struct slice password = slice_first(*rest, (size_t)(at - rest->data)), user = { 0 };

    *rest = slice_skip(*rest, password.size + 1);
    if (slice_contains(password, ':'))
        user = slice_split(&password, ':');
    return unescape(user, login->user, sizeof login->user, "user name", error) &&
           unescape(password, login->password, sizeof login->password, "password", error);
}

static bool parse_endpoint(struct slice text, uint16_t port, struct redis_endpoint *endpoint)
{
    struct slice digits, host = authority_split(text, &digits);
    struct address address;

    if (digits.size > 0 && !port_parse(digits, &port))
        return false;
    if (slice_starts_with(host, SLICE("["))) {
        if (!address_parse_ip(host, &address))
            return false;
        host = slice_skip(slice_first(host, host.size - 1), 1);
    } else if (!is_host_name(host)) {
        return false;
    }
    return redis_endpoint_set(endpoint, host, port);
}

static bool parse_endpoints(struct slice list, struct redis_url *url, struct error *error)
{
    uint16_t port = url->topology == REDIS_SENTINEL ? SENTINEL_PORT : REDIS_PORT;

    do {
        if (url->endpoint_count == REDIS_ENDPOINTS_MAX)
            return error_set(error, "there are more than %d hosts", REDIS_ENDPOINTS_MAX);
        if (!parse_endpoint(slice_trim(slice_split(&list, ',')), port,
                            &url->endpoints[url->endpoint_count++]))
            return error_set(error, "expected HOST or HOST:PORT, with a port from 1 to 65535 "
                                    "(in a password, write / as %%2F and ? as %%3F)");
    } while (list.size > 0);
    if (url->topology == REDIS_SINGLE && url->endpoint_count > 1)
        return error_set(error, "several hosts need redis+sentinel:// or redis+cluster://");
    return true;
}

static bool parse_database(struct slice digits, struct redis_url *url, struct error *error)
{
    uint64_t number;

    if (!slice_to_number(digits, INT32_MAX, &number))
        return error_set(error, "the database must be a number");
    if (number != 0 && url->topology == REDIS_CLUSTER)
        return error_set(error, "a cluster has only database 0");
    url->database = (uint32_t)number;
    return true;
}

static bool parse_servers(struct slice text, struct redis_url *url, struct error *error)
{
    if (!parse_endpoints(slice_split(&text, '/'), url, error))
        return false;
    if (url->topology == REDIS_SENTINEL) {
        struct slice name = slice_split(&text, '/');

        if (name.size == 0)
            return error_set(error, "the primary's name must follow the Sentinels, as in "
                                    "redis+sentinel://HOST:26379/mymaster");
        if (!unescape(name, url->primary_name, sizeof url->primary_name, "primary's name", error))
            return false;
    }
    return text.size == 0 || parse_database(text, url, error);
}

static bool parse_socket(struct slice path, struct redis_url *url, struct error *error)
{
    struct sockaddr_un local;

    if (!slice_starts_with(path, SLICE("/")))
        return error_set(error, "expected an absolute path, as in unix:///run/redis.sock");
    url->endpoint_count = 1;
    return unescape(path, url->endpoints[0].host, sizeof local.sun_path, "socket's path", error);
}

static bool parse_parameter(struct slice value, struct redis_url *url, struct error *error)
{
    struct slice name = slice_split(&value, '=');
    struct redis_login *login = &url->sentinel_login;

    if (slice_equals(name, SLICE("db")))
        return parse_database(value, url, error);
    if (url->topology == REDIS_SENTINEL && slice_equals(name, SLICE("sentinel_user")))
        return unescape(value, login->user, sizeof login->user, "sentinel_user", error);
    if (url->topology == REDIS_SENTINEL && slice_equals(name, SLICE("sentinel_password")))
        return unescape(value, login->password, sizeof login->password, "sentinel_password", error);
    return error_set(error, "unknown parameter; there are db and, with Sentinel, sentinel_user "
                            "and sentinel_password");
}

bool redis_url_parse(const char *text, struct redis_url *url, struct error *error)
{
    struct slice rest = slice_of(text);
    const struct scheme *scheme = schemes;

    while (!slice_starts_with_nocase(rest, slice_of(scheme->prefix))) {
        if (++scheme == schemes + COUNT_OF(schemes))
            return error_set(error, "expected a URL that begins with redis://, rediss://, unix://, "
                                    "redis+sentinel:// or redis+cluster://");
    }
    *url = (struct redis_url){ .topology = scheme->topology, .tls = scheme->tls };
    rest = slice_skip(rest, strlen(scheme->prefix));
    if (!parse_login(&rest, &url->login, error))
        return false;
    struct slice place = slice_split(&rest, '?');

    if (!(scheme->is_unix ? parse_socket(place, url, error) : parse_servers(place, url, error)))
        return false;
    while (rest.size > 0) {
        if (!parse_parameter(slice_split(&rest, '&'), url, error))
            return false;
    }
    return true;
}
