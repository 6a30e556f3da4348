/* The endpoints that a platform expects of its own gateway, on a port of their own. */
#ifndef SANDGATE_ADMIN_ANNEX_H
#define SANDGATE_ADMIN_ANNEX_H

#include "admin/endpoint.h"
#include "http/server.h"

/* Its calls have no caller. In its table, "*" stands for any method or any path. */
struct annex {
    const struct admin_endpoint *endpoints;
    void *context;
    /* Asked first, and may be NULL. False once it has answered the call. */
    bool (*admits)(struct call *call, const struct head *request, const struct http_peer *peer);
    /* Takes the message, and makes an error's body. NULL for the admin API's own form. */
    json_t *(*word_error)(json_t *message);
};

#endif
