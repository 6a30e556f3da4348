/* Answers a call from the records of some sandboxes, whose reads are all in flight together. The
 * call's context must be the route table. */
#ifndef SANDGATE_ADMIN_SURVEY_H
#define SANDGATE_ADMIN_SURVEY_H

#include "admin/route_table.h"

struct reading;

typedef void visit_fn(struct reading *reading);
/* Not called for STORE_UNAVAILABLE, which fails the call. */
typedef void take_fn(struct reading *reading, const struct store_reply *reply);

/* The work on one sandbox, which has one read at a time. It lasts as long as the call. */
struct reading {
    struct call *call;
    struct slice id;
    struct survey *survey;
    take_fn *take;
};

/* Scans for keys that begin with both prefixes, visits the IDs that follow the first, and answers
 * with a page whose array has this name. Later pages do the same with old_key_prefix, unless that
 * is NULL. Borrows the name and the keys' prefixes. */
void survey_list(struct call *call, const char *name, const char *key_prefix,
                 const char *old_key_prefix, struct slice id_prefix, visit_fn *visit);
/* Visits the call's ID. answer borrows the item that was added, which is NULL for none. */
void survey_one(struct call *call, visit_fn *visit,
                void (*answer)(struct call *call, json_t *item));

/* For a visit, and for what takes its reads. */

void survey_read_route(struct reading *reading, take_fn *take);
void survey_read_string(struct reading *reading, const char *key_prefix, take_fn *take);
/* Takes the item. NULL stands for a lack of memory. */
void survey_add(struct reading *reading, json_t *item);
/* An item that says why the sandbox's record cannot be read. */
void survey_add_unreadable(struct reading *reading, const struct error *why);

#endif
