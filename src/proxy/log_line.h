/* The forms of an access log's line. A line is made in two steps, since a long stream does not keep
 * its request: a draft when the reply begins, and the whole at the end. */
#ifndef SANDGATE_PROXY_LOG_LINE_H
#define SANDGATE_PROXY_LOG_LINE_H

#include "proxy/outcome.h"

enum {
    /* Text from a peer is cut to this length, and escaping makes it at most this much longer. */
    LOG_TEXT_MAX = 1024,
    LOG_ESCAPE_SIZE = sizeof "\\u0000" - 1,
    /* More than the keys, the numbers and our own words take in either step. */
    LOG_FIXED_MAX = 1024,
    /* Four texts of the client's, and four of the route's that are shorter. */
    LOG_DRAFT_MAX = LOG_FIXED_MAX + 6 * LOG_TEXT_MAX * LOG_ESCAPE_SIZE,
};

struct journal_entry {
    uint64_t started_us;
    uint64_t bytes[2]; /* by direction */
    uint32_t draft_size;
    uint16_t status;
    uint8_t style; /* an enum log_style */
    bool is_error;
    char draft[];
};

/* Each returns the end of what it wrote. A draft needs room for LOG_DRAFT_MAX bytes; a line for its
 * draft, LOG_FIXED_MAX, and why once escaped. An empty draft asks for no line. */

char *json_line_draft(char *at, const struct outcome *outcome);
char *json_line_finish(char *at, const struct journal_entry *entry, enum ending ending,
                       struct slice why);

char *readable_line_draft(char *at, const struct outcome *outcome, bool coloured);
char *readable_line_finish(char *at, const struct journal_entry *entry, enum ending ending,
                           struct slice why);

#endif
