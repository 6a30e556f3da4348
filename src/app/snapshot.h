/* What threads serve from: the settings, and the files that they name, loaded. It never changes.
 * A new one replaces it whole, so a bad file leaves the old one in force. */
#ifndef SANDGATE_APP_SNAPSHOT_H
#define SANDGATE_APP_SNAPSHOT_H

#include "admin/callers.h"
#include "app/settings.h"
#include "net/tickets.h"

struct snapshot {
    const struct settings *settings; /* borrowed */
    SSL_CTX *server_tls;             /* NULL without a certificate */
    int64_t first_expiry;            /* of those certificates, in Unix seconds */
    struct ticket_options tickets;
    struct dialect dialect;
    struct proxy_options proxy;
    struct callers *callers; /* for the main thread only */
};

/* NULL on failure. */
struct snapshot *snapshot_new(const struct settings *settings, void *platform_state,
                              struct error *error);
/* Before any thread uses it. This is a step of its own because it may create the file. */
bool snapshot_open_log(struct snapshot *snapshot, struct error *error);
/* Connections keep their TLS contexts alive. Accepts NULL. */
void snapshot_free(struct snapshot *snapshot);

/* A number that changes when any file that a snapshot would load is written or replaced. */
uint64_t snapshot_files_version(const struct settings *settings);

#endif
