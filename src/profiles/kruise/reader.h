/* Reads single sandboxes from the API server into a mirror, for requests that may have overtaken
 * the watch. Questions about one ID share a read, and reads keep to a rate; a question that gets no
 * turn waits a moment for the watch instead. It belongs to the mirror's thread. */
#ifndef SANDGATE_PROFILES_KRUISE_READER_H
#define SANDGATE_PROFILES_KRUISE_READER_H

#include "base/list.h"
#include "profiles/kruise/watch.h"

struct reader;

/* Embedded in the caller, who sets id and done, and keeps it until done is called. */
struct question {
    struct link link;
    struct slice id;
    /* is_sure is false when neither a read nor the watch could vouch for the state. */
    void (*done)(struct question *question, enum sandbox_state state, bool is_sure);
};

/* All three must outlive it. NULL when memory has run out. */
struct reader *reader_new(const struct kube_options *options, struct mirror *mirror,
                          const _Atomic enum watch_health *health, uint64_t reads_per_second,
                          uint64_t timeout_ms);
/* Answers what is open. Accepts NULL. */
void reader_free(struct reader *reader);

/* The answer is never from a read that was sent before the question, and may come at once. */
void reader_ask(struct reader *reader, struct question *question);

#endif
