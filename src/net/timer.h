/* One-shot timers on a wheel, good to a few milliseconds and never early. A timer takes 32 bytes,
 * and pushing its deadline back is one store, so every stream can have one.
 *
 * A timer is embedded in its owner, who must stop it before freeing it. */
#ifndef SANDGATE_NET_TIMER_H
#define SANDGATE_NET_TIMER_H

#include <stdint.h>

#include "base/list.h"

/* Zero it and set fire. */
struct timer {
    struct link link;
    uint64_t deadline;
    void (*fire)(struct timer *timer);
};

/* Starts the timer, or gives a running one a new deadline. */
void timer_start(struct timer *timer, uint64_t delay_ms);

static inline void timer_stop(struct timer *timer)
{
    link_remove(&timer->link);
}

static inline bool timer_is_running(const struct timer *timer)
{
    return link_is_listed(&timer->link);
}

/* For the loop. */
bool timers_open(void);
void timers_arm(void);
void timers_run(void);
void timers_close(void);

#endif
