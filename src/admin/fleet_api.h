/* /v1/nodes and /v1/placements, and what their handlers share. */
#ifndef SANDGATE_ADMIN_FLEET_API_H
#define SANDGATE_ADMIN_FLEET_API_H

#include "admin/endpoint.h"
#include "admin/route_table.h"
#include "fleet/fleet.h"

/* Their context is the route table. */
extern const struct admin_endpoint node_endpoints[], placement_endpoints[];

/* NULL once the call has been answered. */
struct fleet *fleet_of(struct call *call);
/* For any outcome but FLEET_OK. */
void call_fail_fleet(struct call *call, const struct fleet_result *result);
/* A callback whose owner is the call. It answers with 204. */
fleet_done_fn fleet_reply_empty;

struct fleet_listing {
    const char *name; /* of the array in the reply */
    void (*list)(struct fleet *fleet, const struct list_request *request, fleet_done_fn *done,
                 void *owner);
    bool (*is_wanted)(const struct call *call, const struct fleet_result *item); /* may be NULL */
    json_t *(*view)(const struct fleet_result *item);
};

/* Answers with a page. */
void fleet_list(struct call *call, const struct fleet_listing *listing);

#endif
