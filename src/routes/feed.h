/* The line between a worker's cache and the lookup thread. Answers, changes and the store's status
 * reach the worker in the order in which that thread learned of them, so the worker can apply each
 * as it comes. Nothing outside routes/ includes this. */
#ifndef SANDGATE_ROUTES_FEED_H
#define SANDGATE_ROUTES_FEED_H

#include "net/mailbox.h"
#include "routes/lookup.h"

struct feed;

struct answer {
    enum lookup result;
    struct route *route; /* for LOOKUP_FOUND: a reference for the receiver */
    /* When the read was sent, and the store's status then. */
    uint64_t read_at;
    uint32_t epoch, generation;
    uint64_t ttl_ms;
    /* A notice came while the read was out: good for those who asked before it, and no others. */
    bool overtaken;
};

/* Asks for a read that is sent after it. Embedded in the worker's own struct, and lent to the
 * lookup thread until it comes back, as it always does, through on_answer. */
struct question {
    struct letter letter;
    struct feed *feed;
    struct slice id;
    bool is_in_use; /* if it is absent, the worker needs to learn why soon */
    struct answer answer;
};

struct feed_events {
    void (*on_answer)(void *owner, struct question *question);
    void (*on_changed)(void *owner, struct slice id);
    void (*on_status)(void *owner, const struct store_status *status);
};

/* For the calling thread's loop. NULL when memory or descriptors have run out. */
struct feed *feed_open(struct lookup_thread *thread, const struct feed_events *events, void *owner);
/* Waits for the lookup thread to let go, and answers the open questions. Accepts NULL. */
void feed_close(struct feed *feed);
/* The questions of a turn leave together. */
void feed_ask(struct feed *feed, struct question *question);

#endif
