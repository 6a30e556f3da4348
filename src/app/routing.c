#include "app/routing.h"

#include "app/platform.h"
#include "net/resolver.h"
#include "net/trust.h"

static bool choose_redis(struct store_options *store, const struct settings *settings,
                         struct error *error)
{
    const struct tls_identity *identity = &settings->redis_identity;

    store->redis = &settings->redis;
    store->tls_server_name = settings->redis_server_name;
    if (!settings->redis.tls)
        return true;
    store->tls =
        tls_client_context(settings->redis_ca, identity->key == NULL ? NULL : identity, error);
    return store->tls != NULL && (settings->redis_ca_base64 == NULL ||
                                  trust_only(store->tls, settings->redis_ca_base64, error));
}

static bool choose_embedded(struct store_options *store, const struct settings *settings,
                            struct error *error)
{
    store->embedded = embedded_open(settings->store_file, error);
    return store->embedded != NULL &&
           (!settings->dev || native_route_preset_local(store->embedded) ||
            error_set(error, "out of memory"));
}

bool routing_open(struct routing *routing, const struct settings *settings, void *platform_state,
                  struct error *error)
{
    if (settings->dns_server.port != 0)
        resolver_use_server(&settings->dns_server);
    routing->store.timeout_ms = settings->routes.lookup_timeout_ms;
    routing->store.max_value_size = settings->max_record_size;
    routing->format = settings->platform->route_format == NULL
                          ? native_route_format
                          : settings->platform->route_format(platform_state);
    if (settings_use_redis(settings) ? choose_redis(&routing->store, settings, error)
                                     : choose_embedded(&routing->store, settings, error))
        routing->lookups = lookup_thread_start(&routing->store, &routing->format, error);
    return routing->lookups != NULL;
}

void routing_close(struct routing *routing)
{
    lookup_thread_stop(routing->lookups);
    embedded_close(routing->store.embedded);
    tls_context_release(routing->store.tls);
    *routing = (struct routing){ 0 };
}
