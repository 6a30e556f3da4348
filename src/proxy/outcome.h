/* What became of a request, and the parts of it that may be shown to the operator. */
#ifndef SANDGATE_PROXY_OUTCOME_H
#define SANDGATE_PROXY_OUTCOME_H

#include "http/server.h"
#include "proxy/target.h"

enum direction {
    FROM_CLIENT,
    TO_CLIENT
};
enum ending {
    ENDED_WHOLE,
    ENDED_BY_CLIENT,
    ENDED_BY_UPSTREAM,
    ENDED_BY_GATEWAY
};

/* Who ended it, by ending. */
static const char *const enders[] = { NULL, "client", "upstream", "gateway" };

/* All that is known once a reply begins, or will never begin. */
struct outcome {
    const struct head *request;
    const struct http_peer *peer;
    const struct target *target; /* may be NULL */
    const struct route *route;   /* may be NULL */
    uint64_t started_us;
    uint64_t bytes_received;
    unsigned status;                      /* 0 without a reply */
    const struct failure_report *failure; /* NULL unless the reply is an error of ours */
};

/* A client can put a query or a fragment in a path, and even in a host. */
static inline struct slice before_query(struct slice text)
{
    struct slice start = slice_split(&text, '?');

    return slice_split(&start, '#');
}

/* What could not be parsed may be a URL with a password in it: then these are empty. */

static inline struct slice outcome_host(const struct outcome *outcome)
{
    struct slice authority = outcome->request->authority;

    return slice_contains(authority, '@') ? SLICE("") : before_query(authority);
}

static inline struct slice outcome_path(const struct outcome *outcome)
{
    struct slice target = outcome->request->target;

    return slice_starts_with(target, SLICE("/")) ? before_query(target) : SLICE("");
}

#endif
