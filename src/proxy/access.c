#include "proxy/access.h"

#include <openssl/crypto.h>

#include "proxy/cookies.h"
#include "proxy/envd.h"
#include "proxy/initiator.h"
#include "proxy/pass.h"
#include "proxy/request_kind.h"

static size_t count_hops(const struct head *request)
{
    size_t hops = 0;

    for (uint32_t i = 0; head_has(request, FIELD_CDN_LOOP) && i < request->count; i++) {
        struct slice list = request->fields[i].value;

        while (request->fields[i].id == FIELD_CDN_LOOP && list.size > 0)
            hops += slice_equals(slice_trim(slice_split(&list, ',')), SLICE(LOOP_MARK));
    }
    return hops;
}

enum failure access_check_target(const struct head *request, const struct proxy_options *options,
                                 const struct target *target, const char **detail)
{
    if (count_hops(request) >= options->max_hops)
        return FAILURE_LOOP;
    if (options->dev && initiator_is_foreign(request, options))
        return FAILURE_CROSS_SITE;
    /* A tunnel to envd would lead past the check of its paths. */
    if (head_is_connect(request) && (target->source == TARGET_API || target->port == ENVD_PORT)) {
        *detail = "this port is for HTTP only";
        return FAILURE_TCP_FORBIDDEN;
    }
    if (target->port == ENVD_PORT &&
        envd_path_is_reserved(slice_skip(request->target, target->prefix.size)))
        return FAILURE_RESERVED_PATH;
    return FAILURE_NONE;
}

static bool is_private(const struct target *target, const struct route *route)
{
    return route_token_digest(route) != NULL && !route_port_is_public(route, target->port);
}

static bool is_token_of(struct slice token, const struct route *route)
{
    uint8_t digest[DIGEST_SIZE];

    digest_sha256(token, digest);
    return CRYPTO_memcmp(digest, route_token_digest(route), sizeof digest) == 0;
}

static bool opens_page(const struct head *request)
{
    return slice_equals(request->method, SLICE("GET")) && !head_asks_for_tunnel(request) &&
           request_is_navigation(request);
}

/* On a host that all sandboxes share, any sandbox's page could use the cookie or read the link. */
static enum failure check_passes(const struct head *request, const struct proxy_options *options,
                                 const struct target *target, const struct route *route,
                                 const char **detail)
{
    bool has_own_host = target->source == TARGET_BY_HOST;
    struct slice link = pass_in_query(request->target);
    struct slice cookie = has_own_host ? cookies_find_pass(request) : SLICE("");
    bool is_for_frames = slice_starts_with(cookie, SLICE(PASS_FRAME_MARK));

    if (is_for_frames)
        cookie = slice_skip(cookie, sizeof PASS_FRAME_MARK - 1);
    if (link.size == 0 && cookie.size == 0)
        return FAILURE_TOKEN_MISSING;
    if (!has_own_host && opens_page(request)) {
        *detail = "a link opens a page only on the sandbox's own host";
        return FAILURE_PASS_REFUSED;
    }
    if (pass_check(link, target, route, options) > 0)
        return FAILURE_NONE;
    if (pass_check(cookie, target, route, options) == 0)
        *detail = "it has expired, has been revoked, or is for another sandbox or port";
    else if (!initiator_may_use_cookie(request, is_for_frames, target, options))
        *detail = "another page may not use it";
    else
        return FAILURE_NONE;
    return FAILURE_PASS_REFUSED;
}

enum failure access_check_credentials(const struct routed_request *routed, struct slice token,
                                      const char **detail)
{
    const struct target *target = routed->target;
    const struct route *route = routed->route;

    if (!is_private(target, route))
        return FAILURE_NONE;
    if (token.size > 0)
        return is_token_of(token, route) ? FAILURE_NONE : FAILURE_TOKEN_WRONG;
    enum failure failure = check_passes(routed->request, routed->options, target, route, detail);

    if (failure == FAILURE_TOKEN_MISSING && target->port == ENVD_PORT)
        *detail = "E2B's SDKs send none to envd, so if envd checks its own token, list 49983 in "
                  "public_ports";
    return failure;
}

enum failure access_check_route(const struct routed_request *routed, const char **detail)
{
    const struct dialect *dialect = routed->options->dialect;
    const struct head *request = routed->request;
    const struct target *target = routed->target;
    const struct route *route = routed->route;
    enum failure failure =
        dialect->check_access != NULL
            ? dialect->check_access(routed, detail)
            : access_check_credentials(routed, head_value(request, FIELD_TRAFFIC_TOKEN), detail);

    if (failure != FAILURE_NONE || !head_is_connect(request))
        return failure;
    if (!route_port_is_tcp(route, target->port))
        *detail = "the port is not among the route's tcp_ports";
    else if (route_node_port(route) != 0 && route_node_kind(route) != NODE_SANDGATE)
        *detail = "only a node that runs sandgate can carry it";
    else
        return FAILURE_NONE;
    return FAILURE_TCP_FORBIDDEN;
}

uint64_t access_link_to_trade(const struct head *request, const struct proxy_options *options,
                              const struct target *target, const struct route *route)
{
    if (route_token_digest(route) == NULL || target->source != TARGET_BY_HOST)
        return 0;
    struct slice link = pass_in_query(request->target);

    return link.size > 0 && opens_page(request) ? pass_check(link, target, route, options) : 0;
}
