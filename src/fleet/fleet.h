/* Nodes, what each has given out, and the choice of a node for a sandbox. All that matters is in
 * the store, so any replica may take any call, and may die at any moment. docs/placement.md has the
 * rules. A fleet belongs to the thread that opened it.
 *
 * Each call ends with exactly one callback, which may come before it returns, and borrows its
 * arguments until then. IDs and executions must be words (see is_word()); IDs have no ':', '{' or
 * '}'. After FLEET_UNAVAILABLE a call may or may not have taken effect, and can be repeated. */
#ifndef SANDGATE_FLEET_FLEET_H
#define SANDGATE_FLEET_FLEET_H

#include <jansson.h>

#include "fleet/ledger.h"

struct fleet;

/* Opens a handle on the store. Copies the options. */
struct fleet *fleet_open(const struct store_options *store_options,
                         const struct fleet_options *options, struct error *error);
/* Unfinished calls end now. Not from a callback. Accepts NULL. */
void fleet_close(struct fleet *fleet);
void fleet_configure(struct fleet *fleet, const struct fleet_options *options);

enum fleet_outcome {
    FLEET_OK,
    FLEET_NOT_FOUND,
    FLEET_FOREIGN, /* the ID is taken by another owner; to other calls it is just absent */
    FLEET_OTHER_EXECUTION,
    FLEET_CONFLICT,
    FLEET_NO_ROOM,
    FLEET_UNREADABLE,
    FLEET_UNAVAILABLE,
    FLEET_OVERLOADED,
};

struct node_view {
    const struct node *node;
    struct amount allocated, uncommitted, ceiling;
    bool silent; /* it gets no work until it reports */
};

/* Valid during the callback only. */
struct fleet_result {
    enum fleet_outcome outcome;
    const char *message; /* for any outcome but FLEET_OK */
    struct slice id;
    const struct node_view *node;
    const struct placement *placement;
    bool ignored;        /* a report was repeated or overtaken */
    struct slice cursor; /* where a listing goes on; empty at its end */
};

typedef void fleet_done_fn(void *owner, const struct fleet_result *result);

/* The result has the node. The report must have been through report_sort(). */
void fleet_report(struct fleet *fleet, struct slice node, const struct node_report *report,
                  fleet_done_fn *done, void *owner);
void fleet_get_node(struct fleet *fleet, struct slice node, fleet_done_fn *done, void *owner);
/* Its placements and routes stay, and still count should it report again. */
void fleet_remove_node(struct fleet *fleet, struct slice node, fleet_done_fn *done, void *owner);

/* Which run a call means, and who makes it. */
struct run_request {
    struct slice sandbox;
    struct slice execution; /* empty for whichever there is */
    const char *tenant;     /* the only owner that the caller may act for, or NULL */
};

struct place_request {
    struct run_request run;
    struct amount amount;       /* neither part is zero */
    struct slice owner;         /* shorter than OWNER_SIZE; may be empty */
    struct slice labels, avoid; /* words, with commas between them */
    struct slice prefer;        /* a node's ID; may be empty */
    /* If not NULL, says whether the caller may use the node at this address. */
    bool (*may_use)(void *owner, const char *address);
};

struct commit_request {
    struct run_request run;
    const json_t *fields; /* for the route, beside those that the placement gives; may be NULL */
    /* Checks the finished route, which it may change, and gives its text and time to live. The text
     * must last as long as the call. If it returns false, the call ends without its callback. */
    bool (*accept)(void *owner, json_t *route, struct slice *text, uint64_t *ttl_ms);
};

/* The results of these three have the placement. */
void fleet_place(struct fleet *fleet, const struct place_request *request, fleet_done_fn *done,
                 void *owner);
void fleet_commit(struct fleet *fleet, const struct commit_request *request, fleet_done_fn *done,
                  void *owner);
void fleet_get_placement(struct fleet *fleet, const struct run_request *request,
                         fleet_done_fn *done, void *owner);

/* Removes the placement and the route. FLEET_OK also when there is neither. */
void fleet_release(struct fleet *fleet, const struct run_request *request, fleet_done_fn *done,
                   void *owner);
/* The same, but the route stays and is marked as paused. */
void fleet_pause(struct fleet *fleet, const struct run_request *request, fleet_done_fn *done,
                 void *owner);

struct list_request {
    struct slice cursor; /* empty at first */
    size_t limit;        /* roughly; a page may be empty before the end */
    fleet_done_fn *each; /* called with each item, before the callback that gives the cursor */
};

void fleet_list_nodes(struct fleet *fleet, const struct list_request *request, fleet_done_fn *done,
                      void *owner);
/* FLEET_NOT_FOUND for a cursor that is not ours. */
void fleet_list_placements(struct fleet *fleet, const struct list_request *request,
                           fleet_done_fn *done, void *owner);

#endif
