/* A route as the admin API shows it: `id`, the native record's fields, and `ttl`. The functions
 * return NULL when memory has run out. */
#ifndef SANDGATE_ADMIN_ROUTE_VIEW_H
#define SANDGATE_ADMIN_ROUTE_VIEW_H

#include "admin/route_table.h"

/* Takes the fields. */
json_t *route_view_of_fields(struct slice id, json_t *fields, uint64_t ttl_ms);
/* Our own records are shown as they were written. A platform's are translated, which also keeps
 * back whatever secrets they hold. */
json_t *route_view(const struct route_table *table, struct slice id,
                   const struct store_value *stored, const struct route *route);
/* TOKEN_DIGEST_SIZE bytes, in hexadecimal. */
json_t *route_view_digest(const uint8_t *digest);

#endif
