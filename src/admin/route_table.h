/* The routing table as the admin API reaches it, and the rules for a record that a caller sends. */
#ifndef SANDGATE_ADMIN_ROUTE_TABLE_H
#define SANDGATE_ADMIN_ROUTE_TABLE_H

#include "admin/call.h"
#include "routes/format.h"

/* All borrowed. */
struct route_table {
    struct store *store; /* the main thread's handle */
    const struct route_format *format;
    uint64_t max_record_size;
    bool read_only;      /* the table belongs to a platform */
    struct fleet *fleet; /* NULL while the table is read-only; close it before the admin is freed */
};

/* A record that is fit to be stored. It lasts as long as the call. */
struct route_record {
    struct slice text;
    uint64_t ttl_ms; /* 0 for ever */
};

#define SANDBOX_ID_RULE "expected 1 to 128 letters, digits and hyphens"

/* Copies an ID in lower case, as a host name would give it. False if it is not valid. */
bool sandbox_id_fold(struct slice id, char *folded);
/* The same where IDs may have these characters too. Accepts NULL for none. */
bool sandbox_id_fold_with(struct slice id, const char *extras, char *folded);

/* What a read of a route's key found. The caller owns *route, which is NULL for anything but
 * RECORD_ROUTE. The store's result must not be STORE_UNAVAILABLE. */
enum record_result route_table_decode(const struct route_table *table,
                                      const struct store_reply *reply, struct route **route,
                                      struct error *error);
bool route_table_read(const struct route_table *table, struct slice key, store_done_fn *done,
                      void *owner);

void route_table_fail_absent(struct call *call);

/* Each returns false once it has answered the call with the reason. */

bool route_table_key(const struct route_table *table, struct call *call, struct slice id,
                     struct slice *key);
/* What a read of the call's route found, if it is the caller's to see. The caller owns *route. */
bool route_table_reveal(const struct route_table *table, struct call *call,
                        const struct store_reply *reply, struct route **route);
bool route_table_check_writable(const struct route_table *table, struct call *call);
/* Checks the object against the format and the caller's limits. It takes `id` and `ttl` out of it,
 * turns `token` into its digest, and fills in a limited caller's `owner`. */
bool route_table_accept(const struct route_table *table, struct call *call, json_t *fields,
                        struct route_record *record);

#endif
