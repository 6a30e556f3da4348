/* A record names no owner, so for a token that is limited to one, the sandbox's route is read
 * first. */
#include "admin/activity_api.h"

#include "admin/activity_record.h"
#include "admin/survey.h"
#include "base/clock.h"

static void take_record(struct reading *reading, const struct store_reply *reply)
{
    struct error error;

    if (reply->result == STORE_ABSENT)
        return;
    json_t *record = activity_record_decode(reply, &error);

    if (record == NULL)
        survey_add_unreadable(reading, &error);
    else
        survey_add(reading, activity_record_view(record, reading->id, clock_unix_ms()));
    json_decref(record);
}

static void take_route(struct reading *reading, const struct store_reply *reply)
{
    struct route *route;
    struct error error;

    if (route_table_decode(reading->call->context, reply, &route, &error) == RECORD_ROUTE &&
        caller_owns(reading->call->caller, route_owner(route)))
        survey_read_string(reading, ACTIVITY_PREFIX, take_record);
    route_release(route);
}

static void visit(struct reading *reading)
{
    if (caller_owns(reading->call->caller, NULL))
        survey_read_string(reading, ACTIVITY_PREFIX, take_record);
    else
        survey_read_route(reading, take_route);
}

static void answer_one(struct call *call, json_t *view)
{
    const char *problem = json_string_value(json_object_get(view, "unreadable"));

    if (view == NULL)
        call_fail(call, CALL_NOT_FOUND,
                  "no activity is recorded for %s; only replicas with activity-interval record any",
                  call->id.data);
    else if (problem != NULL)
        call_fail(call, CALL_RECORD_UNREADABLE, "the stored record cannot be read: %s", problem);
    else
        call_reply(call, 200, json_incref(view));
}

static void get_activity(struct call *call)
{
    survey_one(call, visit, answer_one);
}

static void list_activity(struct call *call)
{
    survey_list(call, "activity", ACTIVITY_PREFIX, NULL, SLICE(""), visit);
}

const struct admin_endpoint activity_endpoints[] = {
    { "GET", "/v1/activity", list_activity, ENDPOINT_FOR_OWNERS | ENDPOINT_COSTLY, "cursor,limit" },
    { "GET", "/v1/activity/{id}", get_activity, ENDPOINT_FOR_OWNERS },
    { 0 },
};
