/* /v1/placements. */
#include "admin/fleet_api.h"
#include "admin/fleet_fields.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/json_text.h"

#define PLACEMENT_FIELDS "cpus,memory_mib,execution,owner,labels,prefer,avoid"

enum {
    AVOID_SIZE = 4096
};

struct placing {
    struct place_request request;
    char labels[LABELS_SIZE], avoid[AVOID_SIZE];
};

static json_t *view_placement(const struct fleet_result *result)
{
    const struct placement *placement = result->placement;
    uint64_t left_ms = size_minus(placement->expires_at, clock_unix_ms());

    return json_pack(
        "{s:o,s:s,s:s,s:s*,s:I,s:I,s:s,s:o*}", "id", printable_json(result->id), "node",
        placement->node, "execution", placement->execution, "owner",
        placement->owner[0] != '\0' ? placement->owner : NULL, "cpus",
        (json_int_t)placement->amount.cpus, "memory_mib", (json_int_t)placement->amount.memory_mib,
        "state", placement_state_name(placement->state), "expires_in",
        placement->state == PLACEMENT_PLACED ? json_integer((json_int_t)left_ms / 1000) : NULL);
}

static void reply_with_placement(void *owner, const struct fleet_result *result)
{
    if (result->outcome == FLEET_OK)
        call_reply(owner, 200, view_placement(result));
    else
        call_fail_fleet(owner, result);
}

static struct run_request run_of(const struct call *call)
{
    return (struct run_request){ call->id, call_query(call, "execution"), call->caller->owner };
}

static bool may_use(void *owner, const char *address)
{
    return caller_may_route_to(((const struct call *)owner)->caller, address);
}

static bool read_owner(const struct call *call, struct slice *owner, struct error *error)
{
    const json_t *value = field_get(call->body, "owner");
    bool is_valid;

    *owner = value == NULL ? slice_of(call->caller->owner) : slice_of_json(value);
    is_valid = owner->size < OWNER_SIZE && (value == NULL || owner->size > 0);
    for (size_t i = 0; i < owner->size; i++)
        is_valid &= owner->data[i] >= ' ' && owner->data[i] <= '~';
    return is_valid ||
           error_set(error, "owner must be a string of 1 to %d printable ASCII characters",
                     OWNER_SIZE - 1);
}

static bool read_placing(const struct call *call, struct placing *placing, struct error *error)
{
    struct place_request *request = &placing->request;
    json_t *body = call->body;

    *request = (struct place_request){ run_of(call), .may_use = may_use };
    if (!fields_are_known(body, PLACEMENT_FIELDS, error) ||
        !field_read_amount(body, 1, &request->amount, error) ||
        !field_read_word(body, "execution", &request->run.execution, error) ||
        !field_read_word(body, "prefer", &request->prefer, error) ||
        !field_read_words(body, "labels", placing->labels, sizeof placing->labels, error) ||
        !field_read_words(body, "avoid", placing->avoid, sizeof placing->avoid, error))
        return false;
    request->labels = slice_of(placing->labels);
    request->avoid = slice_of(placing->avoid);
    return read_owner(call, &request->owner, error);
}

static void put_placement(struct call *call)
{
    struct fleet *fleet = fleet_of(call);
    struct error error;

    if (fleet == NULL)
        return;
    struct placing *placing = call_alloc(call, sizeof *placing);

    if (placing == NULL)
        call_fail_memory(call);
    else if (!read_placing(call, placing, &error))
        call_fail(call, CALL_BAD_REQUEST, "%s", error.text);
    else if (!caller_owns(call->caller, placing->request.owner.data))
        call_fail(call, CALL_FORBIDDEN, "this token is limited to the owner %s",
                  call->caller->owner);
    else
        fleet_place(fleet, &placing->request, reply_with_placement, call);
}

static bool accept_route(void *owner, json_t *route, struct slice *text, uint64_t *ttl_ms)
{
    struct call *call = owner;
    struct route_record record;

    if (!route_table_accept(call->context, call, route, &record))
        return false;
    *text = record.text;
    *ttl_ms = record.ttl_ms;
    return true;
}

/* NULL if the body has none of the fields that are not the caller's to choose. */
static const char *find_given_field(const json_t *body)
{
    static const char *const given[] = { "execution", "node", "owner", "state" };

    for (size_t i = 0; i < COUNT_OF(given); i++) {
        if (field_get(body, given[i]) != NULL)
            return given[i];
    }
    return NULL;
}

static void commit_placement(struct call *call)
{
    struct fleet *fleet = fleet_of(call);

    if (fleet == NULL)
        return;
    struct commit_request *request = call_alloc(call, sizeof *request);
    const char *given = find_given_field(call->body);

    if (request == NULL) {
        call_fail_memory(call);
    } else if (given != NULL) {
        call_fail(call, CALL_BAD_REQUEST,
                  "the route's %s comes from the placement; to name a run, use ?execution=", given);
    } else {
        /* A null must not wipe the token of a sandbox that resumes. */
        *request = (struct commit_request){ run_of(call), without_nulls(call->body), accept_route };
        fleet_commit(fleet, request, reply_with_placement, call);
    }
}

/* For the calls that only name a run. An execution in a body must not pass for none. */
static void call_with_run(struct call *call,
                          void (*operation)(struct fleet *fleet, const struct run_request *request,
                                            fleet_done_fn *done, void *owner),
                          fleet_done_fn *done)
{
    struct fleet *fleet = fleet_of(call);

    if (fleet == NULL)
        return;
    struct run_request *request = call_alloc(call, sizeof *request);

    if (request == NULL) {
        call_fail_memory(call);
    } else if (json_object_size(call->body) > 0) {
        call_fail(call, CALL_BAD_REQUEST, "this takes no body; to name a run, use ?execution=");
    } else {
        *request = run_of(call);
        operation(fleet, request, done, call);
    }
}

static void get_placement(struct call *call)
{
    call_with_run(call, fleet_get_placement, reply_with_placement);
}

static void delete_placement(struct call *call)
{
    call_with_run(call, fleet_release, fleet_reply_empty);
}

static void pause_placement(struct call *call)
{
    call_with_run(call, fleet_pause, fleet_reply_empty);
}

static bool is_wanted(const struct call *call, const struct fleet_result *item)
{
    const struct placement *placement = item->placement;

    return caller_owns(call->caller, placement->owner) &&
           call_filter_passes(call, "owner", placement->owner) &&
           call_filter_passes(call, "node", placement->node);
}

static void list_placements(struct call *call)
{
    static const struct fleet_listing listing = { "placements", fleet_list_placements, is_wanted,
                                                  view_placement };

    fleet_list(call, &listing);
}

const struct admin_endpoint placement_endpoints[] = {
    { "GET", "/v1/placements", list_placements, ENDPOINT_FOR_OWNERS | ENDPOINT_COSTLY,
      "cursor,limit,owner,node" },
    { "GET", "/v1/placements/{id}", get_placement, ENDPOINT_FOR_OWNERS },
    { "PUT", "/v1/placements/{id}", put_placement, ENDPOINT_FOR_OWNERS | ENDPOINT_NEEDS_BODY },
    { "DELETE", "/v1/placements/{id}", delete_placement, ENDPOINT_FOR_OWNERS, "execution" },
    { "POST", "/v1/placements/{id}/commit", commit_placement, ENDPOINT_FOR_OWNERS, "execution" },
    { "POST", "/v1/placements/{id}/pause", pause_placement, ENDPOINT_FOR_OWNERS, "execution" },
    { 0 },
};
