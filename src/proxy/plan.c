#include "proxy/plan.h"

#include "proxy/access.h"

enum failure plan_target(const struct head *request, const struct proxy_options *options,
                         struct target *target, const char **detail)
{
    enum failure failure = target_find(request, options, target, detail);

    return failure != FAILURE_NONE ? failure
                                   : access_check_target(request, options, target, detail);
}

enum failure plan_route(const struct head *request, const struct proxy_options *options,
                        const struct target *target, const struct route *route,
                        struct dial_target *dial, const char **detail)
{
    const struct routed_request routed = { request, target, route, options };
    enum failure failure = access_check_route(&routed, detail);
    bool to_node = route_node_port(route) != 0, port_is_named = to_node || route_maps_ports(route);

    if (failure != FAILURE_NONE)
        return failure;
    if (route_is_paused(route))
        return FAILURE_PAUSED;
    if (to_node && route_node_kind(route) == NODE_E2B && slice_contains(target_id(target), '-')) {
        *detail = "an ID with a hyphen needs a node_kind of sandgate";
        return FAILURE_RECORD_UNREADABLE;
    }
    *dial = (struct dial_target){ route_address(route), route_dial_port(route, target->port),
                                  options->dev || port_is_named ? GUARD_ROUTE : GUARD_NO_LOOPBACK,
                                  options->connect_timeout_ms };
    /* What a tunnel carries to the sandbox itself is the client's affair. */
    if (route_uses_tls(route) && (to_node || !head_is_connect(request)))
        dial->tls = (struct tls_peer){ options->upstream_tls, route_tls_server_name(route),
                                       route_tls_skips_verify(route) };
    if (options->dialect->adjust_dial != NULL)
        options->dialect->adjust_dial(&routed, dial);
    return dial->port == 0 ? FAILURE_PORT_NOT_OPEN : FAILURE_NONE;
}

struct dial_target plan_server(const struct proxy_options *options,
                               const struct named_server *server)
{
    return (struct dial_target){ .host = server->host,
                                 .port = server->port,
                                 .guard = GUARD_NONE,
                                 .timeout_ms = options->connect_timeout_ms,
                                 .tls.context = server->tls ? options->upstream_tls : NULL };
}

enum failure plan_api(const struct proxy_options *options, struct dial_target *dial)
{
    *dial = plan_server(options, &options->api);
    /* A reload may take the setting away between two attempts. */
    return dial->host == NULL ? FAILURE_API_UNREACHABLE : FAILURE_NONE;
}

enum failure plan_dial_failure(const struct route *route, enum dial_failure failure)
{
    if (failure == DIAL_EXHAUSTED)
        return FAILURE_OVERLOADED;
    if (route == NULL)
        return FAILURE_API_UNREACHABLE;
    switch (failure) {
    case DIAL_REFUSED:
        return route_node_port(route) == 0 ? FAILURE_PORT_NOT_OPEN : FAILURE_NODE_UNREACHABLE;
    case DIAL_FORBIDDEN:
        return FAILURE_ADDRESS_FORBIDDEN;
    case DIAL_TLS:
        return FAILURE_UPSTREAM_TLS;
    case DIAL_WRONG_PROTOCOL:
        return FAILURE_BAD_REPLY;
    case DIAL_UNREACHABLE:
    case DIAL_EXHAUSTED:
        break;
    }
    return FAILURE_NODE_UNREACHABLE;
}
