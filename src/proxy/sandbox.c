#include "proxy/sandbox.h"

#include "base/block.h"
#include "proxy/exchange.h"

enum {
    /* However short things are, a sandbox may have this many requests in flight. */
    FAIR_MINIMUM = 4,
    LARGE_PARTS = 8,
};

static _Thread_local size_t busy_sandboxes, all_exchanges;

static void on_superseded(struct route_pin *pin)
{
    tenant_retire(&CONTAINER_OF(pin, struct sandbox, pin)->tenant);
}

static void on_gone(struct route_pin *pin)
{
    struct sandbox *sandbox = CONTAINER_OF(pin, struct sandbox, pin);

    tenant_hold(&sandbox->tenant);
    LIST_EACH (link, &sandbox->exchanges)
        exchange_fail(CONTAINER_OF(link, struct exchange, sandbox_link), FAILURE_NOT_FOUND, NULL);
    tenant_release(&sandbox->tenant);
}

static void on_unused(struct tenant *tenant)
{
    struct sandbox *sandbox = CONTAINER_OF(tenant, struct sandbox, tenant);

    route_unpin(&sandbox->pin);
    if (sandbox->usage != NULL)
        usage_release(sandbox->usage);
    block_free(sandbox);
}

static struct sandbox *sandbox_new(struct route_entry *entry, struct slice id)
{
    static const struct route_pin_events events = { on_superseded, on_gone };
    struct sandbox *sandbox = block_alloc(sizeof *sandbox);

    if (sandbox == NULL)
        return NULL;
    *sandbox = (struct sandbox){ .pin.events = &events, .tenant.on_unused = on_unused };
    sandbox->usage = usage_hold(id);
    if (sandbox->usage != NULL && (entry == NULL || route_pin(entry, &sandbox->pin)))
        return sandbox;
    on_unused(&sandbox->tenant);
    return NULL;
}

struct sandbox *sandbox_enter(struct route_entry *entry, struct slice id,
                              struct link *exchange_link, uint32_t *in_flight)
{
    struct route_pin *pin = entry == NULL ? NULL : route_entry_pin(entry);
    struct sandbox *sandbox =
        pin != NULL ? CONTAINER_OF(pin, struct sandbox, pin) : sandbox_new(entry, id);

    if (sandbox == NULL)
        return NULL;
    sandbox->tenant.retired = false;
    tenant_hold(&sandbox->tenant);
    list_append(&sandbox->exchanges, exchange_link);
    busy_sandboxes += sandbox->exchange_count++ == 0;
    all_exchanges++;
    *in_flight = atomic_fetch_add_explicit(&sandbox->usage->in_flight, 1, memory_order_relaxed) + 1;
    return sandbox;
}

void sandbox_leave(struct sandbox *sandbox, struct link *exchange_link)
{
    link_remove(exchange_link);
    busy_sandboxes -= --sandbox->exchange_count == 0;
    all_exchanges--;
    atomic_fetch_sub_explicit(&sandbox->usage->in_flight, 1, memory_order_relaxed);
    tenant_release(&sandbox->tenant);
}

static bool is_above_average(const struct sandbox *sandbox)
{
    return sandbox->exchange_count > FAIR_MINIMUM &&
           sandbox->exchange_count * busy_sandboxes >= all_exchanges;
}

static bool has_large_part(const struct sandbox *sandbox)
{
    return is_above_average(sandbox) && sandbox->exchange_count > all_exchanges / LARGE_PARTS;
}

bool sandbox_has_had_its_share(const struct sandbox *sandbox)
{
    if (buffer_memory_is_spent())
        return is_above_average(sandbox);
    return (buffer_memory_is_short() || conn_supply_is_short()) && has_large_part(sandbox);
}

bool sandbox_must_give_back(const struct sandbox *sandbox)
{
    return buffer_memory_is_spent() && sandbox != NULL && has_large_part(sandbox);
}
