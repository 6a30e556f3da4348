/* Wakes paused sandboxes. Of all the requests that a process holds for one, the first makes the
 * call to the control plane; all of them then look at the route again and again until it runs. */
#ifndef SANDGATE_PROXY_WAKE_H
#define SANDGATE_PROXY_WAKE_H

#include "proxy/target.h"
#include "proxy/usage.h"

/* A request that is held. Embedded in the caller, who zeroes it. */
struct wake_waiter {
    struct usage *usage;
    uint64_t deadline;
};

/* For a platform whose resume call is an empty POST with a query, and whose statuses tell only
 * success from failure. Both run on a worker. */
struct resume_wording {
    /* Appends the query, without its question mark. */
    void (*write_query)(const struct routed_request *routed, struct buffer *target);
    /* The call has succeeded. state is the dialect's. */
    void (*on_resumed)(void *state, struct slice id);
};

/* For an authorised request that has found the route paused. With FAILURE_NONE the caller is to
 * look again after *pause_ms, and call this again if it is still paused. */
enum failure wake_wait(struct wake_waiter *waiter, const struct routed_request *routed,
                       uint64_t *pause_ms, const char **detail);
/* For one who wakes sandboxes in another way: only takes a place among the held requests, within
 * their limits. Stop waiting even if it is refused. */
enum failure wake_take_place(struct wake_waiter *waiter, const struct target *target,
                             const struct proxy_options *options, const char **detail);
void wake_count_call(bool succeeded);
/* Harmless when it does not wait. */
void wake_stop_waiting(struct wake_waiter *waiter, bool is_awake);

/* Abandons this thread's calls. */
void wake_cancel_calls(void);

#endif
