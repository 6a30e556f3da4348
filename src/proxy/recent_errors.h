/* The latest error replies of this process, for the status page. Memory is fixed. Repeats of one
 * error share an entry, and errors without a route have places of their own, so that neither a
 * retrying client nor a scan for IDs pushes the others out. Any thread may call. */
#ifndef SANDGATE_PROXY_RECENT_ERRORS_H
#define SANDGATE_PROXY_RECENT_ERRORS_H

#include "proxy/outcome.h"

enum {
    RECENT_ERRORS_MAX = 200
};

/* The latest of its repeats. Texts end in NUL, may hold any other byte, and may be cut short. */
struct recent_error {
    uint64_t unix_ms, count;
    enum failure failure;
    uint16_t status, port;
    char request_id[REQUEST_ID_SIZE];
    char sandbox[SANDBOX_ID_MAX + 1], owner[HOST_NAME_SIZE];
    char method[16], host[HOST_NAME_SIZE], path[128], detail[128];
};

/* The outcome must be a failure. */
void recent_errors_add(const struct outcome *outcome);
/* Newest first. Returns how many there are. */
size_t recent_errors_copy(struct recent_error errors[RECENT_ERRORS_MAX]);

#endif
