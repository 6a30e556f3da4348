/* E2B's API writes a catalogue entry for each running sandbox, which names the node that has it. */
#ifndef SANDGATE_PROFILES_E2B_CATALOG_H
#define SANDGATE_PROFILES_E2B_CATALOG_H

#include "routes/format.h"

/* What the operator supplies because the entries leave it out. */
struct e2b_nodes {
    uint16_t port;
    enum route_protocol protocol;
};

/* The format borrows its argument. */
struct route_format e2b_catalog_format(const struct e2b_nodes *nodes);

/* The route to the node at this address, as E2B spells it, in the way of a format's decode().
 * The last two may be empty. */
enum record_result e2b_route_to(const struct e2b_nodes *nodes, struct slice address,
                                struct slice execution, struct slice node, struct route **route,
                                struct error *error);

#endif
