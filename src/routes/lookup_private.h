/* What the files behind lookup.h and feed.h share. All but lookup_await() is for the lookup thread,
 * once that runs. Nothing outside routes/ includes this. */
#ifndef SANDGATE_ROUTES_LOOKUP_PRIVATE_H
#define SANDGATE_ROUTES_LOOKUP_PRIVATE_H

#include <pthread.h>
#include <semaphore.h>

#include "base/table.h"
#include "net/loop.h"
#include "routes/feed.h"

struct lookup_thread {
    struct store_options options;
    const struct route_format *format;
    struct slice prefix;
    pthread_t thread;
    sem_t started;
    struct error failure;
    struct mailbox *mailbox;
    struct letter stop;

    /* The thread's own. */
    struct store *store;
    struct table reads;
    struct link feeds;
    struct link unsent_reads;
    struct task send, post;
    uint32_t lost_notices; /* adds to the store's epoch */

    pthread_mutex_t health_lock;
    struct lookup_health health;
};

/* lookup.c */

struct store_status lookup_status(const struct lookup_thread *thread);
/* Empty for a key that cannot be a route's. */
struct slice lookup_id_in(const struct lookup_thread *thread, struct slice key);
void lookup_await(sem_t *semaphore);

/* lookup_reads.c */

void reads_init(struct lookup_thread *thread);
void reads_ask(struct lookup_thread *thread, struct question *question);
void reads_note_change(struct lookup_thread *thread, struct slice id);
/* Answers all of the feed's as unavailable. */
void reads_return_questions(struct lookup_thread *thread, const struct feed *feed);

/* feed.c: letters gather, and leave with the thread's post task. */

void feeds_post(struct task *task);
void feed_answer(struct question *question, const struct answer *answer);
void feeds_send_status(struct lookup_thread *thread);
/* size is that of the keys' IDs, and a byte more for each. */
void feeds_send_changes(struct lookup_thread *thread, const struct slice *keys, size_t count,
                        size_t size);

#endif
