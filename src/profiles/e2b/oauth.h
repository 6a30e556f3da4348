/* An access token for E2B's API, from an OAuth 2.0 client-credentials grant (RFC 6749,
 * section 4.4). It is fetched when it is needed, and kept until shortly before it expires. For one
 * thread. */
#ifndef SANDGATE_PROFILES_E2B_OAUTH_H
#define SANDGATE_PROFILES_E2B_OAUTH_H

#include "net/dial.h"

struct oauth;

/* The text must outlive the oauth. */
struct oauth_options {
    struct dial_target server;
    const char *path, *client_id, *client_secret;
};

enum oauth_state {
    OAUTH_READY,
    OAUTH_FETCHING,
    OAUTH_FAILED, /* just now; the log says why */
};

/* on_fetched is called from the loop when a fetch ends. NULL when memory has run out. */
struct oauth *oauth_new(const struct oauth_options *options, void (*on_fetched)(void *owner),
                        void *owner);
/* Accepts NULL. */
void oauth_free(struct oauth *oauth);

/* Starts a fetch if one is due. With OAUTH_READY, *authorization is a value for that header, valid
 * until the caller returns to the loop. */
enum oauth_state oauth_get(struct oauth *oauth, struct slice *authorization);
/* The API does not know the token. It is heeded at most once a second. */
void oauth_discard(struct oauth *oauth);

#endif
