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

/* Once a line's round has lasted this long, it begins nothing more. */
static const uint64_t round_us[LINE_COUNT] = { [LINE_BULK] = 20, [LINE_HANDSHAKES] = 300 };

struct waiting_line {
    struct link tasks;
    uint64_t interrupted_at; /* 0 if the last round served them all */
};

static _Thread_local struct {
    struct event_base *base;
    struct link this_turn, next_turn;
    struct waiting_line lines[LINE_COUNT];
    const struct waiting_line *being_served;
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

static void run_first(struct link *tasks)
{
    struct task *task = CONTAINER_OF(list_pop(tasks), struct task, link);

    task->run(task);
}

static void run_tasks(void)
{
    while (!list_is_empty(&loop.this_turn))
        run_first(&loop.this_turn);
}

static void serve_line(struct waiting_line *line, uint64_t least_us)
{
    uint64_t now = list_is_empty(&line->tasks) ? 0 : clock_precise_us();
    /* However busy the rest keeps the thread, a line gets a third of its time. */
    uint64_t share = line->interrupted_at == 0 ? 0 : size_minus(now, line->interrupted_at) / 2;
    uint64_t end = now + size_max(least_us, share);

    loop.being_served = line;
    for (; !list_is_empty(&line->tasks) && now < end; now = clock_precise_us()) {
        run_first(&line->tasks);
        run_tasks();
    }
    loop.being_served = NULL;
    line->interrupted_at = list_is_empty(&line->tasks) ? 0 : now;
}

static bool has_tasks(void)
{
    for (enum line_kind line = 0; line < LINE_COUNT; line++) {
        if (!list_is_empty(&loop.lines[line].tasks))
            return true;
    }
    return !list_is_empty(&loop.this_turn) || !list_is_empty(&loop.next_turn);
}

static void run_all(void)
{
    run_tasks();
    for (enum line_kind line = 0; line < LINE_COUNT; line++)
        serve_line(&loop.lines[line], round_us[line]);
}

void loop_turn(bool may_block)
{
    list_append_all(&loop.this_turn, &loop.next_turn);
    may_block = may_block && !has_tasks();
    timers_arm();
    clock_expire();
    INVARIANT(event_base_loop(loop.base, EVLOOP_ONCE | (may_block ? 0 : EVLOOP_NONBLOCK)) >= 0);
    timers_run();
    run_all();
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
        run_all();
    } while (has_tasks());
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

void task_join_line(struct task *task, enum line_kind line)
{
    if (!link_is_listed(&task->link))
        list_append(&loop.lines[line].tasks, &task->link);
}

bool line_is_behind(enum line_kind line)
{
    return loop.lines[line].interrupted_at != 0;
}

bool line_is_being_served(enum line_kind line)
{
    return loop.being_served == &loop.lines[line];
}
