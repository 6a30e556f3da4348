#include "proxy/proxy.h"

#include <stdlib.h>

#include "base/invariant.h"
#include "proxy/exchange.h"

struct proxy *proxy_new(struct route_cache *routes, const struct proxy_options *options)
{
    struct proxy *proxy = calloc(1, sizeof *proxy);

    if (proxy == NULL)
        return NULL;
    proxy->routes = routes;
    pool_init(&proxy->pool);
    proxy_configure(proxy, options);
    return proxy;
}

void proxy_configure(struct proxy *proxy, const struct proxy_options *options)
{
    proxy->options = options;
    journal_use(&proxy->journal, options);
    proxy->pool.idle_timeout_ms = options->upstream_idle_timeout_ms;
}

void proxy_note_stop(struct proxy *proxy)
{
    proxy->is_stopping = true;
}

void proxy_free(struct proxy *proxy)
{
    if (proxy == NULL)
        return;
    INVARIANT(proxy->exchange_count == 0);
    journal_use(&proxy->journal, NULL);
    wake_cancel_calls();
    pool_close(&proxy->pool);
    free(proxy);
}
