/* What one worker tells the operator about its requests: metrics, and a JSON line for each in the
 * access log. No query string, cookie or token is ever written. */
#ifndef SANDGATE_PROXY_JOURNAL_H
#define SANDGATE_PROXY_JOURNAL_H

#include "base/buffer.h"
#include "http/server.h"
#include "net/loop.h"
#include "proxy/target.h"

/* Zeroed, it keeps no access log. */
struct journal {
    struct sink *access_log;
    struct buffer lines; /* of this turn */
    struct task flush;
};

/* The line of an exchange that is under way. */
struct journal_entry;

enum direction {
    FROM_CLIENT,
    TO_CLIENT
};
enum ending {
    ENDED_WHOLE,
    ENDED_BY_CLIENT,
    ENDED_BY_UPSTREAM,
    ENDED_BY_GATEWAY
};

/* All that is known once a reply begins, or will never begin. */
struct outcome {
    const struct head *request;
    const struct http_peer *peer;
    const struct target *target; /* may be NULL */
    const struct route *route;   /* may be NULL */
    uint64_t started_us;
    uint64_t bytes_received;
    unsigned status;                      /* 0 without a reply */
    const struct failure_report *failure; /* NULL unless the reply is an error of ours */
};

/* Hands over what the old one is owed, and borrows the new one, which may be NULL. */
void journal_use(struct journal *journal, struct sink *access_log);

void journal_new_request_id(char id[REQUEST_ID_SIZE]);
/* Each request gets both of these calls, once. The entry may be NULL. */
struct journal_entry *journal_open(struct journal *journal, const struct outcome *outcome);
void journal_close(struct journal *journal, struct journal_entry *entry, enum ending ending,
                   const char *why);
void journal_count_bytes(struct journal_entry *entry, enum direction direction, size_t size);

#endif
