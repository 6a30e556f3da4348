#include "proxy/remote.h"

#include <stdio.h>

#include "base/log.h"
#include "http/url.h"
#include "proxy/access.h"
#include "proxy/initiator.h"
#include "proxy/plan.h"

void remote_write_host(char host[REMOTE_HOST_SIZE], const struct proxy_options *options,
                       const struct target *target)
{
    const struct named_server *api = &options->api;

    if (target->source != TARGET_API)
        snprintf(host, REMOTE_HOST_SIZE, "%u-%.*s.%s", target->port, SLICE_ARGS(target_id(target)),
                 options->remote.domain);
    else if (options->remote.fronts_api)
        snprintf(host, REMOTE_HOST_SIZE, "api.%s", options->remote.domain);
    else
        http_authority_format(api->host, api->port, api->tls, host);
}

const struct named_server *remote_server(const struct proxy_options *options,
                                         const struct target *target)
{
    return target->source == TARGET_API ? &options->api : &options->remote.gateway;
}

struct dial_target remote_plan(const struct proxy_options *options, const struct target *target,
                               char host[REMOTE_HOST_SIZE])
{
    const struct named_server *server = remote_server(options, target);
    struct dial_target dial = plan_server(options, server);
    bool is_virtual = target->source != TARGET_API || options->remote.fronts_api;

    remote_write_host(host, options, target);
    if (server->tls)
        dial.tls = (struct tls_peer){ options->upstream_tls, is_virtual ? host : NULL };
    return dial;
}

enum failure remote_dial_failure(const struct target *target, enum dial_failure failure,
                                 const char *detail)
{
    if (failure == DIAL_EXHAUSTED)
        return FAILURE_OVERLOADED;
    if (failure == DIAL_TLS)
        log_warning_rarely("TLS to the remote %s failed: %s. If it has a CA of its own, give that "
                           "with --upstream-ca FILE",
                           target->source == TARGET_API ? "API" : "gateway", detail);
    return target->source == TARGET_API ? FAILURE_API_UNREACHABLE : FAILURE_REMOTE_UNREACHABLE;
}

enum failure remote_check_local_access(const struct routed_request *routed, const char **detail)
{
    if (!initiator_is_stranger(routed->request, routed->target, routed->options))
        return access_check_credentials(routed, head_value(routed->request, FIELD_TRAFFIC_TOKEN),
                                        detail);
    *detail = "in remote mode, another sandbox counts as another site";
    return FAILURE_CROSS_SITE;
}
