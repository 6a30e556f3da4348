/* Lines on their way to a file or pipe that may block. A thread of the sink's own does the writing,
 * so no caller ever waits: what does not fit in the backlog is dropped, and counted. */
#ifndef SANDGATE_BASE_SINK_H
#define SANDGATE_BASE_SINK_H

#include "base/slice.h"

struct sink;

/* Takes fd, even when it returns NULL. */
struct sink *sink_open(int fd);
/* Whole lines, from any thread. */
void sink_write(struct sink *sink, struct slice lines);
/* Waits up to a second for the backlog to be written. Accepts NULL. */
void sink_close(struct sink *sink);

#endif
