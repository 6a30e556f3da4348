/* The HTTP service on the admin port. It runs on the main thread, which may be slow. */
#ifndef SANDGATE_ADMIN_ADMIN_H
#define SANDGATE_ADMIN_ADMIN_H

#include "admin/annex.h"
#include "admin/route_table.h"
#include "http/server.h"
#include "proxy/options.h"
#include "routes/lookup.h"

/* The owner of each is the admin. The second has only the probes and metrics. */
extern const struct http_service admin_service, probe_service, annex_service;

/* A further condition for /readyz. why_not may be NULL; it returns a line of text, or NULL. */
struct readiness {
    const char *(*why_not)(void *owner);
    void *owner;
};

/* What it points to must outlive the admin. */
struct admin_options {
    struct lookup_thread *lookups;
    const struct store_options *store;
    const struct route_format *format;
    bool owns_table; /* otherwise a platform does, and we only read it */
    struct readiness readiness;
    const char *profile; /* its name, for the status page */
};

/* Configure it before it serves. NULL on failure. */
struct admin *admin_new(const struct admin_options *options, struct error *error);
/* Free its HTTP servers first. Unfinished store calls end now. Accepts NULL. */
void admin_free(struct admin *admin);

/* Borrows both until the next call. */
void admin_configure(struct admin *admin, struct callers *callers,
                     const struct proxy_options *proxy);
/* Copies it. At most once. */
void admin_add_annex(struct admin *admin, const struct annex *annex);
/* What /readyz says when it fails, as a line of text; NULL while it does not. */
const char *admin_why_unready(const struct admin *admin);
/* /readyz fails from now on. */
void admin_announce_drain(struct admin *admin);

struct route_table *admin_route_table(struct admin *admin);
/* Valid until the caller returns to the loop. */
const struct proxy_options *admin_proxy_options(const struct admin *admin);

#endif
