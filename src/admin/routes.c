/* Reads, writes and deletes one route. A change that depends on the present record reads it,
 * decides, and then writes on condition that it is still the same, byte for byte. */
#include "admin/routes.h"

#include "admin/route_view.h"
#include "base/json_text.h"
#include "fleet/fleet.h"

enum {
    /* Each lost race is another writer's success, so this many take a crowd on one route. */
    ATTEMPTS_MAX = 100,
};

struct change {
    struct store_change change;
    bool has_read;
    unsigned attempts;
    struct run_request run;
};

static void on_got(void *owner, const struct store_reply *reply)
{
    struct call *call = owner;
    struct route *route;

    if (!route_table_reveal(call->context, call, reply, &route))
        return;
    call_reply(call, 200, route_view(call->context, call->id, &reply->value, route));
    route_release(route);
}

static void get_route(struct call *call)
{
    struct slice key;

    if (route_table_key(call->context, call, call->id, &key) &&
        !route_table_read(call->context, key, on_got, call))
        call_fail_memory(call);
}

/* The route has changed, whatever came of its placement. */
static void reply_with_change(void *owner, const struct fleet_result *result)
{
    struct call *call = owner;
    const struct change *change = call->state;

    if (change->change.action == STORE_DELETE)
        call_reply_empty(call);
    else
        call_reply(call, 200,
                   route_view_of_fields(call->id, json_incref(call->body), change->change.ttl_ms));
}

/* Reading a placement ends it if its route is gone or paused. */
static void settle_placement(struct call *call)
{
    const struct route_table *table = call->context;
    struct change *change = call->state;

    change->run.sandbox = call->id;
    if (change->change.action == STORE_DELETE ||
        slice_equals(slice_of_json(field_get(call->body, "state")), SLICE("paused")))
        fleet_get_placement(table->fleet, &change->run, reply_with_change, call);
    else
        reply_with_change(call, NULL);
}

static void read_before_change(struct call *call);

static void on_changed(void *owner, const struct store_reply *reply)
{
    struct call *call = owner;
    const struct change *change = call->state;

    if (reply->result == STORE_CONFLICT && change->has_read)
        read_before_change(call);
    else if (reply->result == STORE_CONFLICT)
        route_table_fail_absent(call);
    else if (reply->result != STORE_OK)
        call_fail_store(call, reply);
    else
        settle_placement(call);
}

/* condition may be NULL. */
static void write_change(struct call *call, const struct store_condition *condition)
{
    const struct route_table *table = call->context;
    const struct change *change = call->state;
    struct store_write write = { condition, condition != NULL, &change->change, 1 };

    if (!store_write(table->store, &write, on_changed, call))
        call_fail_memory(call);
}

/* An unreadable record has no owner and no execution. False once the call has been answered. */
static bool may_change(struct call *call, enum record_result result, const struct route *route)
{
    bool deletes = ((struct change *)call->state)->change.action == STORE_DELETE;
    bool owned = caller_owns(call->caller, route == NULL ? NULL : route_owner(route));
    struct slice execution = call_query(call, "execution");

    if (deletes && (result == RECORD_NO_ROUTE || !owned))
        route_table_fail_absent(call);
    else if (result != RECORD_NO_ROUTE && !owned)
        call_fail(call, CALL_FORBIDDEN, "the route %s belongs to another owner", call->id.data);
    else if (execution.size > 0 &&
             (route == NULL || !slice_equals(execution, slice_of(route_execution(route)))))
        call_fail(call, CALL_OTHER_EXECUTION, "the route %s is for another execution, and was kept",
                  call->id.data);
    else
        return true;
    return false;
}

static void on_read_before_change(void *owner, const struct store_reply *reply)
{
    struct call *call = owner;
    const struct change *change = call->state;
    struct route *route;
    struct error error;

    if (reply->result == STORE_UNAVAILABLE) {
        call_fail_store(call, reply);
        return;
    }
    enum record_result result = route_table_decode(call->context, reply, &route, &error);

    if (may_change(call, result, route))
        write_change(call, &(struct store_condition){
                               .test = reply->result == STORE_OK ? STORE_IF_EQUAL : STORE_IF_ABSENT,
                               .key = change->change.key,
                               .value = reply->value.string });
    route_release(route);
}

static void read_before_change(struct call *call)
{
    struct change *change = call->state;

    change->has_read = true;
    if (++change->attempts > ATTEMPTS_MAX)
        call_fail(call, CALL_CONFLICT, "the route %s keeps changing; try again", call->id.data);
    else if (!route_table_read(call->context, change->change.key, on_read_before_change, call))
        call_fail_memory(call);
}

/* NULL once the call has been answered. */
static struct store_change *begin_change(struct call *call, enum store_action action)
{
    if (!route_table_check_writable(call->context, call))
        return NULL;
    struct change *change = call->state = call_alloc(call, sizeof *change);

    if (change == NULL) {
        call_fail_memory(call);
        return NULL;
    }
    change->change.action = action;
    return route_table_key(call->context, call, call->id, &change->change.key) ? &change->change
                                                                               : NULL;
}

static void put_route(struct call *call)
{
    struct store_change *change = begin_change(call, STORE_SET);
    struct route_record record;

    if (change == NULL || !route_table_accept(call->context, call, call->body, &record))
        return;
    change->value = record.text;
    change->ttl_ms = record.ttl_ms;
    if (call->caller->owner != NULL)
        read_before_change(call);
    else
        write_change(call, NULL);
}

static void delete_route(struct call *call)
{
    const struct store_change *change = begin_change(call, STORE_DELETE);

    if (change == NULL)
        return;
    if (json_object_size(call->body) > 0)
        call_fail(call, CALL_BAD_REQUEST, "DELETE takes no body: give ?execution= in the query");
    else if (call->caller->owner != NULL || call_query(call, "execution").size > 0)
        read_before_change(call);
    else
        write_change(call, &(struct store_condition){ STORE_IF_PRESENT, change->key });
}

const struct admin_endpoint route_endpoints[] = {
    { "GET", "/v1/routes", route_list, ENDPOINT_FOR_OWNERS | ENDPOINT_COSTLY,
      "cursor,limit,prefix,contains,owner,node" },
    { "GET", "/v1/routes/{id}", get_route, ENDPOINT_FOR_OWNERS },
    { "PUT", "/v1/routes/{id}", put_route, ENDPOINT_FOR_OWNERS | ENDPOINT_NEEDS_BODY },
    { "DELETE", "/v1/routes/{id}", delete_route, ENDPOINT_FOR_OWNERS, "execution" },
    { 0 },
};
