/* What the operator and the profile decide about proxying. Whoever fills this owns all that it
 * points to. */
#ifndef SANDGATE_PROXY_OPTIONS_H
#define SANDGATE_PROXY_OPTIONS_H

#include <openssl/types.h>

#include "base/address.h"
#include "proxy/dialect.h"

/* One that the settings name. */
struct named_server {
    const char *host; /* NULL when there is none; an IPv6 address has no brackets */
    uint16_t port;
    bool tls;
};

enum log_style {
    LOG_JSON,
    LOG_READABLE,
    LOG_COLOURED /* readable, for a terminal */
};

struct proxy_options {
    const struct dialect *dialect; /* never NULL */
    /* In lower case, with no dot at either end. With none, any domain will do. */
    const char *const *domains;
    size_t domain_count;
    bool path_routing;
    struct named_server api;
    struct {
        const char *domain; /* NULL outside remote mode, which needs a domain of ours and an api */
        struct named_server gateway;
        bool fronts_api; /* api is that gateway, which knows it as api.<domain> */
    } remote;

    const struct network *trusted_proxies;
    size_t trusted_proxy_count;
    uint64_t max_hops;

    /* Routes reach any loopback port, and so other sites' pages are refused. */
    bool dev;
    /* Exceptions to that refusal, as "scheme://host[:port]". */
    const char *const *allowed_origins;
    size_t allowed_origin_count;

    /* The first signs links; any of them opens one. */
    const char *const *link_secrets;
    size_t link_secret_count;
    bool shared_cookies;
    uint64_t max_requests; /* for a route that sets none */

    struct named_server resume;
    const char *resume_path;
    const char *resume_token; /* may be NULL */
    uint64_t wake_timeout_ms;
    uint64_t max_wake_waiters;

    struct sink *access_log; /* NULL for none */
    enum log_style log_style;

    SSL_CTX *upstream_tls; /* never NULL */
    uint64_t connect_timeout_ms;
    uint64_t port_wait_ms;
    uint64_t upstream_idle_timeout_ms;
    uint64_t stream_idle_timeout_ms;
};

#endif
