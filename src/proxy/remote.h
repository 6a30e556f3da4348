/* Remote mode: whatever has no route here goes to another gateway, as if its client had resolved
 * that gateway's names itself. So the request gets the remote names, and the reply gets ours back.
 * Access is the remote gateway's affair, and its tokens, links and cookies pass. */
#ifndef SANDGATE_PROXY_REMOTE_H
#define SANDGATE_PROXY_REMOTE_H

#include "net/dial.h"
#include "proxy/forward.h"

enum {
    REMOTE_HOST_SIZE = sizeof "65535-." + SANDBOX_ID_MAX + HOST_NAME_SIZE
};

static inline bool remote_is_set(const struct proxy_options *options)
{
    return options->remote.domain != NULL;
}

/* The API, or else the remote gateway. */
const struct named_server *remote_server(const struct proxy_options *options,
                                         const struct target *target);
/* The target's name on the remote side. */
void remote_write_host(char host[REMOTE_HOST_SIZE], const struct proxy_options *options,
                       const struct target *target);
/* Where to connect, and the Host to send there. The result points into host and the options. */
struct dial_target remote_plan(const struct proxy_options *options, const struct target *target,
                               char host[REMOTE_HOST_SIZE]);

/* What the client is told when that dial fails. */
enum failure remote_dial_failure(const struct target *target, enum dial_failure failure,
                                 const char *detail);

/* The dialect's check for routes of our own. Remote sandboxes run anyone's code, and their pages
 * are in our domain, so that alone no longer lets a page reach this machine. */
enum failure remote_check_local_access(const struct routed_request *routed, const char **detail);

/* Puts a stream that translates in front of the upstream, which it takes even when it returns NULL
 * for lack of memory. Send the client's own head on it. */
struct stream *remote_translate(struct stream *upstream, const struct forwarding *forwarding);

#endif
