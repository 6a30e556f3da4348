/* One page of routes. */
#include "admin/route_view.h"
#include "admin/routes.h"
#include "admin/survey.h"

static bool is_wanted(const struct call *call, const struct route *route)
{
    const char *owner = route == NULL ? NULL : route_owner(route);

    return caller_owns(call->caller, owner) && call_filter_passes(call, "owner", owner) &&
           call_filter_passes(call, "node", route == NULL ? NULL : route_node(route));
}

static void take_route(struct reading *reading, const struct store_reply *reply)
{
    const struct route_table *table = reading->call->context;
    struct route *route;
    struct error error;
    enum record_result result = route_table_decode(table, reply, &route, &error);

    if (result == RECORD_ROUTE && is_wanted(reading->call, route))
        survey_add(reading, route_view(table, reading->id, &reply->value, route));
    else if (result == RECORD_UNREADABLE && is_wanted(reading->call, NULL))
        survey_add_unreadable(reading, &error);
    route_release(route);
}

static void visit(struct reading *reading)
{
    survey_read_route(reading, take_route);
}

void route_list(struct call *call)
{
    const struct route_table *table = call->context;
    struct slice prefix = call_query(call, "prefix");
    char folded[SANDBOX_ID_MAX];

    if (prefix.size > 0 && !sandbox_id_fold(prefix, folded))
        call_fail(call, CALL_BAD_REQUEST, "prefix is not valid: " SANDBOX_ID_RULE);
    else
        survey_list(call, "routes", table->format->key_prefix,
                    (struct slice){ folded, prefix.size }, visit);
}
