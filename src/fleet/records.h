/* What the fleet keeps in the store, as plain values and as text. docs/placement.md describes the
 * format. Times are Unix milliseconds, since replicas compare them. */
#ifndef SANDGATE_FLEET_RECORDS_H
#define SANDGATE_FLEET_RECORDS_H

#include "base/address.h"
#include "base/buffer.h"
#include "fleet/amount.h"
#include "routes/route.h"

enum {
    /* IDs of sandboxes and nodes, executions, boot IDs and labels are words. */
    WORD_MAX = 253,
    WORD_SIZE = WORD_MAX + 1,
    OWNER_SIZE = 254,
    LABELS_SIZE = 1024,
    HOLDS_MAX = 40,
};

/* 1 to WORD_MAX bytes of printable ASCII, without spaces or commas. */
bool is_word(struct slice text);
/* Copies text and a NUL. False if they do not fit. */
bool text_copy(char *to, size_t size, struct slice text);

/* A node as it last described itself. */
struct node {
    uint64_t reported_at;
    uint64_t lineage; /* of the store, at that time */
    struct amount capacity;
    uint64_t cpu_percent;
    bool draining;
    bool totals_only;        /* it does not list its sandboxes */
    char boot_id[WORD_SIZE]; /* empty if its reports are not numbered */
    uint64_t sequence;
    char address[HOST_NAME_SIZE];
    uint16_t node_port;
    enum node_kind kind;
    char labels[LABELS_SIZE]; /* with commas between them */
};

/* The sum of the uncommitted placements that lapse at one time. */
struct hold {
    uint64_t until;
    struct amount amount;
};

struct counters {
    struct amount counted;
    struct hold holds[HOLDS_MAX];
    size_t hold_count;
};

/* What a node's ledger knows of one run: one execution of one sandbox. */
struct run {
    enum run_state {
        RUN_UNKNOWN,
        RUN_HELD,     /* part of the hold that lapses at `until` */
        RUN_COUNTED,  /* part of `counted`; no report removes it before `until` */
        RUN_RELEASED, /* part of nothing; no report revives it before `until` */
    } state;
    uint64_t until;
    struct amount amount;
};

struct placement {
    enum placement_state {
        PLACEMENT_CLAIMED, /* it has a node, which may not have been charged yet */
        PLACEMENT_PLACED,
        PLACEMENT_COMMITTED,
        /* These two are over, but the node may not have been refunded yet. */
        PLACEMENT_CANCELLED, /* before a commit */
        PLACEMENT_RELEASED,  /* after one */
    } state;
    uint64_t expires_at; /* unless it is committed */
    struct amount amount;
    char node[WORD_SIZE], execution[WORD_SIZE];
    char owner[OWNER_SIZE]; /* may be empty */
};

/* Formatting appends to the buffer. Parsing fails for another version of the format. A stamp is a
 * random number that makes the text unlike any earlier one, for conditional writes to compare. */

void node_format(const struct node *node, struct buffer *text);
bool node_parse(struct slice text, struct node *node);

void counters_format(const struct counters *counters, uint64_t stamp, struct buffer *text);
bool counters_parse(struct slice text, struct counters *counters);

void run_format(const struct run *run, struct buffer *text);
bool run_parse(struct slice text, struct run *run);

void placement_format(const struct placement *placement, uint64_t stamp, struct buffer *text);
bool placement_parse(struct slice text, struct placement *placement);
const char *placement_state_name(enum placement_state state);

#endif
