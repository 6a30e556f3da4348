/* A thread's event loop. A thread has at most one, and everything in net/ and above acts on the
 * loop of the calling thread. A turn handles ready sockets, then timers, then tasks, and
 * last some of the heavy work that waits in line.
 *
 * Tasks are embedded in their owner, who must cancel one before freeing it. */
#ifndef SANDGATE_NET_LOOP_H
#define SANDGATE_NET_LOOP_H

#include "base/list.h"

struct event_base;

bool loop_open(void);
/* Runs until loop_stop() is called on this thread. */
void loop_run(void);
void loop_stop(void);
/* One turn, for tests and for commands that wait on a condition. */
void loop_turn(bool may_block);
/* Finishes pending tasks, drops connections that nobody owns any more, and frees the loop. */
void loop_close(void);
struct event_base *loop_base(void);

/* Work to be done from a fresh stack. Zero it and set run. */
struct task {
    struct link link;
    void (*run)(struct task *task);
};

/* At the end of this turn, so that output gathers first. Harmless when already scheduled. */
void task_schedule(struct task *task);
/* On the next turn, so that other sockets are served in between. */
void task_schedule_next_turn(struct task *task);

/* For work that costs as much as dozens of small messages. A turn takes only a little from each
 * line, so however much waits there, it delays the rest very little. */
enum line_kind {
    LINE_BULK,
    LINE_HANDSHAKES,
    LINE_COUNT
};

/* Harmless when already scheduled. */
void task_join_line(struct task *task, enum line_kind line);
/* Is one of its tasks running, or what that has scheduled? */
bool line_is_being_served(enum line_kind line);
/* Did the last turn leave some waiting? */
bool line_is_behind(enum line_kind line);

static inline void task_cancel(struct task *task)
{
    link_remove(&task->link);
}

#endif
