/* The store, the clock and the hash, supplied at link time in place of the real ones, so
 * that a seed decides all that happens. The data is a real keyspace. A call is carried out in one
 * step and answered in another, in any order with other calls. */
#ifndef SANDGATE_TESTS_SIMULATION_H
#define SANDGATE_TESTS_SIMULATION_H

#include "store/keyspace.h"

struct simulation {
    uint64_t seed, now;
    struct keyspace data;
    /* One call in this many is lost, loses its reply, is delayed, lands after it has timed out, or
     * lands twice. 0 for none. */
    uint64_t fault_odds;
    /* Around each write whose conditions hold. Either may be NULL. */
    void (*before_write)(const struct store_write *write);
    void (*after_write)(const struct store_write *write);

    size_t calls, bytes_read;
};

enum {
    SIMULATED_DELAY_MAX_MS = 3000
};

extern struct simulation simulation;

void simulation_open(uint64_t seed);
void simulation_close(void);

/* Moves one call on, unless it is delayed. False if there is none. */
bool simulation_step(void);
/* Until there is no call left, letting time pass where it must. */
void simulation_drain(void);

int64_t simulation_metric(const char *name);

/* Loses everything. */
void simulation_flush(void);
/* Tells all handles that something may have been lost. */
void simulation_fail_over(void);

#endif
