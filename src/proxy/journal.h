/* What one worker tells the operator about its requests: metrics, recent errors, and a line for
 * each in the access log. No query string, cookie or token is ever written. */
#ifndef SANDGATE_PROXY_JOURNAL_H
#define SANDGATE_PROXY_JOURNAL_H

#include "base/buffer.h"
#include "net/loop.h"
#include "proxy/outcome.h"

/* Zeroed, it keeps no access log. */
struct journal {
    struct sink *access_log;
    enum log_style style;
    struct buffer lines; /* of this turn */
    struct task flush;
};

/* The line of an exchange that is under way. */
struct journal_entry;

/* Hands over what the old log is owed, and borrows that of the options, which may be NULL. */
void journal_use(struct journal *journal, const struct proxy_options *options);

void journal_new_request_id(char id[REQUEST_ID_SIZE]);
/* Each request gets both of these calls, once. The entry may be NULL. */
struct journal_entry *journal_open(struct journal *journal, const struct outcome *outcome);
void journal_close(struct journal *journal, struct journal_entry *entry, enum ending ending,
                   const char *why);
void journal_count_bytes(struct journal_entry *entry, enum direction direction, size_t size);

#endif
