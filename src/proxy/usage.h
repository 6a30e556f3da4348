/* What all workers share about a sandbox that is in use: its requests in flight, its activity and
 * its waking. There is one counted object per sandbox and process. Thread-safe. */
#ifndef SANDGATE_PROXY_USAGE_H
#define SANDGATE_PROXY_USAGE_H

#include <stdatomic.h>

#include "base/table.h"
#include "proxy/journal.h"

struct usage {
    struct table_entry entry;
    uint32_t holders; /* under the table's lock */
    _Atomic uint32_t in_flight;

    /* Activity that has not been collected yet. */
    _Atomic uint64_t last_data; /* on the monotonic clock; 0 for none */
    _Atomic uint64_t bytes[2];  /* by direction */
    uint32_t collected_in_flight;

    /* For wake.c. */
    _Atomic uint64_t wake_claimed_until;
    _Atomic uint32_t wake_waiters;
    _Atomic(enum failure) wake_failure;

    uint8_t id_size;
    char id[];
};

/* NULL when memory has run out. */
struct usage *usage_hold(struct slice id);
void usage_release(struct usage *usage);

static inline struct slice usage_id(const struct usage *usage)
{
    return (struct slice){ usage->id, usage->id_size };
}

/* Activity is recorded only while someone collects it. Switching it off forgets what was owed. */
void usage_record_activity(bool on);
/* A head counts as 0 bytes. */
void usage_note_data(struct usage *usage, enum direction direction, size_t size);

struct activity {
    struct slice id;
    uint64_t last_data_unix_ms; /* 0 when there has been none since the last collection */
    uint64_t bytes[2];          /* since then, by direction */
    uint32_t streams;           /* open now */
};

/* Reports each sandbox that has had data since the last call, has open streams, or had some then.
 * One thread collects. take runs under a lock that workers need: it must only copy. */
void usage_collect(void (*take)(void *owner, const struct activity *activity), void *owner);

#endif
