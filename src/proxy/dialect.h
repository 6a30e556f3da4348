/* Where a platform's gateway differs from ours, on the way of a request. A zeroed dialect is the
 * native one. It never changes once it is in use, and whoever fills it owns what it points to.
 *
 * Hooks run on any worker, and those that need no I/O also on the main thread, to explain a
 * request. What they are given is valid only during the call. */
#ifndef SANDGATE_PROXY_DIALECT_H
#define SANDGATE_PROXY_DIALECT_H

#include "proxy/failure.h"

struct dial_target;
struct miss;
struct proxy_options;
struct resume_wording;
struct route;
struct target;

/* A request, and all that is known about it once it has a route. */
struct routed_request {
    const struct head *request;
    const struct target *target;
    const struct route *route; /* NULL for the control plane */
    const struct proxy_options *options;
};

struct dialect {
    /* For the hooks: what lasts as long as the process, and the settings in force. */
    void *state;
    const void *settings;

    /* Targets. */

    bool id_ends_at_hyphen;  /* IDs have none, and what follows one in a host is ignored */
    const char *id_extras;   /* what else an ID may have, besides letters, digits and hyphens */
    bool domain_is_optional; /* "<port>-<id>" alone is a host */
    /* Every host that does not begin with "<digits>-" leaves the naming to the path or headers. */
    bool other_hosts_are_shared;
    uint16_t default_port;                         /* when headers name only the sandbox */
    struct slice id_field, port_field, host_field; /* the names of other headers to read */
    struct slice path_root;                        /* instead of "/sandbox/" */
    /* On a shared host, this and what is below it is the control plane's. No `api.` host then is.
     */
    struct slice api_path;

    /* Routes. */

    /* The table has no route: answer the miss, now or later. Asked once for a request. */
    void (*on_miss)(struct miss *miss, const struct head *request, const struct target *target,
                    const struct proxy_options *options);
    bool miss_wakes; /* that resumes the sandbox, and goes on if the request leaves */
    /* Instead of access_check_credentials(). FAILURE_PAUSED holds the request, and wakes. */
    enum failure (*check_access)(const struct routed_request *routed, const char **detail);
    const struct resume_wording *resume; /* how a paused sandbox is asked for */
    void (*adjust_dial)(const struct routed_request *routed, struct dial_target *dial);

    /* Heads. */

    bool envd_is_unmasked; /* a route's host mask spares that port */
    /* The sandbox gets no X-Forwarded-*, but for the Host that a rewrite has replaced. */
    bool hides_client;
    /* The last word on the head for the next hop. New text goes to space, which is empty. */
    void (*edit_request)(const struct routed_request *routed, struct head *head,
                         struct buffer *space);
    /* False to pass the reply as it is. Otherwise it has filled the fields of edited, which has
     * none yet. routed has no route. */
    bool (*edit_reply)(const struct routed_request *routed, const struct head *reply,
                       struct head *edited, struct buffer *space);

    /* Errors. */

    void (*word_failure)(struct failure_wording *wording, const struct failure_report *report,
                         const struct head *request);
};

#endif
