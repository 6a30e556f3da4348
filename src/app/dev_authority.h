/* The certificate authority of `sandgate dev`, and the certificate that it issues. Each domain has
 * its own, which can vouch for nothing else. Several processes may share one. */
#ifndef SANDGATE_APP_DEV_AUTHORITY_H
#define SANDGATE_APP_DEV_AUTHORITY_H

#include <limits.h>
#include <time.h>

#include "base/error.h"
#include "net/timer.h"

enum {
    /* Leaves room for the names of the files. */
    DEV_DIRECTORY_SIZE = PATH_MAX - 64
};

struct dev_authority {
    const char *domain; /* borrowed */
    char directory[DEV_DIRECTORY_SIZE];
    char ca[PATH_MAX], ca_key[PATH_MAX];
    char server[PATH_MAX]; /* the certificate for the domain's hosts, and its key */
    bool is_new;
    time_t renewal;
    struct timer check;
};

/* False for a domain whose wildcard no client would accept. */
bool dev_authority_can_certify(const char *domain, struct error *error);
/* Chooses the directory. False when the user has none that can be written. */
bool dev_authority_locate(struct dev_authority *authority, const char *domain, struct error *error);
/* Makes what is missing there, and replaces what is about to expire. */
bool dev_authority_update(struct dev_authority *authority, struct error *error);

/* Goes on updating, from this thread's loop. Stopping is harmless without a start. */
void dev_authority_start_renewing(struct dev_authority *authority);
void dev_authority_stop_renewing(struct dev_authority *authority);

#endif
