/* The HTTP service on the admin port. It runs on the main thread, which may be slow. */
#ifndef SANDGATE_ADMIN_ADMIN_H
#define SANDGATE_ADMIN_ADMIN_H

#include "http/server.h"
#include "routes/lookup.h"

struct admin;

/* Its owner is the admin. */
extern const struct http_service admin_service;

/* Borrows the lookup thread. NULL when memory has run out. */
struct admin *admin_new(struct lookup_thread *lookups);
/* Free its HTTP servers first. Accepts NULL. */
void admin_free(struct admin *admin);

/* /readyz fails from now on. */
void admin_announce_drain(struct admin *admin);

#endif
