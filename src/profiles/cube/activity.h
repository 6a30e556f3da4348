/* When each sandbox was last in use, as the lifecycle manager polls it. A sandbox with an open
 * stream is in use now. It takes the workers' activity for itself, and lives on the main thread. */
#ifndef SANDGATE_PROFILES_CUBE_ACTIVITY_H
#define SANDGATE_PROFILES_CUBE_ACTIVITY_H

#include "base/buffer.h"
#include "base/table.h"
#include "net/timer.h"

/* Zero it. */
struct cube_activity {
    struct table stamps;
    struct link queue; /* those that were reported longest ago come first */
    struct timer round;
    uint64_t polled_at; /* Unix ms */
};

void cube_activity_start(struct cube_activity *activity);
void cube_activity_stop(struct cube_activity *activity);

void cube_activity_forget(struct cube_activity *activity, struct slice id);
/* Appends the JSON reply to a poll for what is newer than since, in Unix ms. */
void cube_activity_report(struct cube_activity *activity, uint64_t since, struct buffer *reply);

#endif
