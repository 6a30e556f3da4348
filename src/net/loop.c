#include "net/loop.h"

#include <event2/event.h>

#include "base/block.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/metric.h"
#include "net/conn.h"
#include "net/mailbox.h"
#include "net/pipe.h"
#include "net/resolver.h"
#include "net/timer.h"
#include "net/tls_memory.h"

static _Thread_local struct {
    struct event_base *base;
    struct link this_turn, next_turn;
    bool stopping;
} loop;

METRIC(buffered, "sandgate_buffered_bytes", METRIC_GAUGE,
       "Memory that holds data in transit, which max-buffered bounds.");

bool loop_open(void)
{
    struct event_config *config = event_config_new();

    if (config == NULL)
        return false;
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    event_config_require_features(config, EV_FEATURE_ET);
    loop.base = event_base_new_with_config(config);
    event_config_free(config);
    metrics_attach_thread();
    tls_memory_open();
    return loop.base != NULL && timers_open() && conns_open();
}

static void run_tasks(void)
{
    for (struct link *link; (link = list_pop(&loop.this_turn)) != NULL;) {
        struct task *task = CONTAINER_OF(link, struct task, link);

        task->run(task);
    }
}

void loop_turn(bool may_block)
{
    list_append_all(&loop.this_turn, &loop.next_turn);
    may_block = may_block && list_is_empty(&loop.this_turn);
    timers_arm();
    clock_expire();
    INVARIANT(event_base_loop(loop.base, EVLOOP_ONCE | (may_block ? 0 : EVLOOP_NONBLOCK)) >= 0);
    timers_run();
    run_tasks();
    metric_set(&buffered, 0, (int64_t)buffer_bytes_held());
}

void loop_run(void)
{
    while (!loop.stopping)
        loop_turn(true);
    loop.stopping = false;
}

void loop_stop(void)
{
    loop.stopping = true;
}

static void finish_tasks(void)
{
    do {
        list_append_all(&loop.this_turn, &loop.next_turn);
        run_tasks();
    } while (!list_is_empty(&loop.next_turn));
}

void loop_close(void)
{
    mailbox_close_own();
    finish_tasks();
    conns_close();
    finish_tasks();
    resolver_close();
    pipes_close();
    timers_close();
    if (loop.base != NULL)
        event_base_free(loop.base);
    loop.base = NULL;
    metrics_detach_thread();
    tls_memory_close();
    block_trim();
}

struct event_base *loop_base(void)
{
    return loop.base;
}

void task_schedule(struct task *task)
{
    if (!link_is_listed(&task->link))
        list_append(&loop.this_turn, &task->link);
}

void task_schedule_next_turn(struct task *task)
{
    if (!link_is_listed(&task->link))
        list_append(&loop.next_turn, &task->link);
}
