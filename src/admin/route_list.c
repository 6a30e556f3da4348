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
    const char *part = reading->call->state;

    if (part == NULL || memmem(reading->id.data, reading->id.size, part, strlen(part)) != NULL)
        survey_read_route(reading, take_route);
}

/* Keeps the part to look for, in lower case as IDs are. False when memory has run out. */
static bool read_part(struct call *call)
{
    struct slice part = call_query(call, "contains");
    char *folded = call->state = part.size == 0 ? NULL : call_alloc(call, part.size + 1);

    for (size_t i = 0; folded != NULL && i < part.size; i++)
        folded[i] = ascii_lower(part.data[i]);
    return part.size == 0 || folded != NULL;
}

void route_list(struct call *call)
{
    const struct route_table *table = call->context;
    struct slice prefix = call_query(call, "prefix");
    char folded[SANDBOX_ID_MAX];

    if (prefix.size > 0 && !call_fold_id(call, prefix, folded))
        call_fail(call, CALL_BAD_REQUEST, "prefix is not valid: " SANDBOX_ID_RULE);
    else if (!read_part(call))
        call_fail_memory(call);
    else
        survey_list(call, "routes", table->format->key_prefix, table->format->old_key_prefix,
                    (struct slice){ folded, prefix.size }, visit);
}
