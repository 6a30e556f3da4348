#include "net/timer.h"

#include <event2/event.h>
#include <stdlib.h>

#include "base/clock.h"
#include "net/loop.h"

/* A timer that lies more than one revolution ahead is looked at, and left, once a revolution. */
enum {
    TICK_MS = 4,
    SLOTS = 4096
};

static _Thread_local struct {
    struct link *slots;
    struct event *alarm;
    uint64_t done_tick;  /* every slot up to this tick has been run */
    uint64_t next_tick;  /* no timer is due before this one */
    uint64_t armed_tick; /* when the alarm rings, or 0 */
} wheel;

static void place(struct timer *timer)
{
    uint64_t tick = timer->deadline / TICK_MS + 1;

    if (tick <= wheel.done_tick)
        tick = wheel.done_tick + 1;
    list_append(&wheel.slots[tick % SLOTS], &timer->link);
    if (tick < wheel.next_tick)
        wheel.next_tick = tick;
}

void timer_start(struct timer *timer, uint64_t delay_ms)
{
    uint64_t deadline = clock_now() + delay_ms;
    bool may_stay = timer_is_running(timer) && deadline >= timer->deadline;

    timer->deadline = deadline;
    if (!may_stay) {
        timer_stop(timer);
        place(timer);
    }
}

static void on_alarm(evutil_socket_t fd, short events, void *unused)
{
    wheel.armed_tick = 0;
}

bool timers_open(void)
{
    wheel.slots = calloc(SLOTS, sizeof *wheel.slots);
    wheel.alarm = evtimer_new(loop_base(), on_alarm, NULL);
    wheel.done_tick = clock_now() / TICK_MS;
    wheel.next_tick = wheel.done_tick + SLOTS;
    wheel.armed_tick = 0;
    return wheel.slots != NULL && wheel.alarm != NULL;
}

void timers_arm(void)
{
    if (wheel.armed_tick == wheel.next_tick)
        return;
    uint64_t due = wheel.next_tick * TICK_MS, now = clock_now();
    uint64_t wait = due > now ? due - now : 0;
    struct timeval delay = { (time_t)(wait / 1000), (suseconds_t)(wait % 1000 * 1000) };

    if (evtimer_add(wheel.alarm, &delay) == 0)
        wheel.armed_tick = wheel.next_tick;
}

void timers_run(void)
{
    uint64_t now = clock_now(), tick = now / TICK_MS;
    struct link due = { 0 };

    if (tick < wheel.next_tick)
        return;
    for (uint64_t at = wheel.next_tick; at <= tick && at < wheel.next_tick + SLOTS; at++)
        list_append_all(&due, &wheel.slots[at % SLOTS]);
    wheel.done_tick = tick;
    wheel.next_tick = tick + 1;
    while (wheel.next_tick < tick + SLOTS && list_is_empty(&wheel.slots[wheel.next_tick % SLOTS]))
        wheel.next_tick++;

    for (struct link *link; (link = list_pop(&due)) != NULL;) {
        struct timer *timer = CONTAINER_OF(link, struct timer, link);

        if (timer->deadline < now)
            timer->fire(timer);
        else
            place(timer);
    }
}

void timers_close(void)
{
    if (wheel.alarm != NULL)
        event_free(wheel.alarm);
    free(wheel.slots);
    wheel.alarm = NULL;
    wheel.slots = NULL;
}
