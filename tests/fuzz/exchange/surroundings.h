/* Linked in place of the dialler, the route cache and the log's sink. A dial leads to a new peer
 * on a socket pair, so nothing ever reaches a network. */
#ifndef SANDGATE_FUZZ_SURROUNDINGS_H
#define SANDGATE_FUZZ_SURROUNDINGS_H

#include "net/dial.h"
#include "routes/cache.h"

struct sink {
    bool holds_json;
};

struct surroundings {
    bool dials_fail;
    enum dial_failure dial_failure;
    uint64_t dial_delay_ms, lookup_delay_ms;
    enum lookup lookup; /* for the IDs that have a route */
};

extern struct surroundings surroundings;

void surroundings_open(void);
/* Gives every sandbox a new address. */
void surroundings_move_sandboxes(void);
/* Ends the grace of the runs that a move has superseded. */
void surroundings_end_old_runs(void);
/* Checks that nothing is still pinned or awaited. */
void surroundings_close(void);

#endif
