/* The rules of counting. A node's ledger is one hash: its description, its counters, and a field
 * for each run. Nothing here does I/O or reads a clock: the caller loads a ledger, applies one rule
 * and writes the result back, on condition that the counters have not changed meanwhile.
 *
 * Only a report looks at more than one run. */
#ifndef SANDGATE_FLEET_LEDGER_H
#define SANDGATE_FLEET_LEDGER_H

#include "fleet/options.h"
#include "fleet/records.h"
#include "store/store.h"

#define FIELD_NODE SLICE("node")
#define FIELD_COUNTERS SLICE("counters")

enum {
    RUN_FIELD_SIZE = 2 * WORD_SIZE + 8
};

struct ledger {
    bool has_node; /* not before its first report, nor after its removal or a loss of data */
    bool may_be_rolled_back; /* the store has restarted or failed over since the last report */
    struct node node;
    struct counters counters;
};

struct listed_run {
    struct slice sandbox, execution;
    struct amount amount;
};

struct node_report {
    struct node node;        /* but for reported_at and lineage */
    struct amount totals;    /* if node.totals_only; otherwise these: */
    struct listed_run *runs; /* see report_sort() */
    size_t run_count;
};

/* Puts the runs in the order that the rules need. Returns one that is listed twice, or NULL. */
const struct listed_run *report_sort(struct node_report *report);

/* The name of a run's field. The result points into space. */
struct slice run_field(char space[RUN_FIELD_SIZE], struct slice sandbox, struct slice execution);
/* Empty if the hash has no such field. */
struct slice hash_field(const struct store_value *hash, struct slice name);

/* From whichever fields were read, leaving out holds that have lapsed. False if unreadable. */
bool ledger_load(struct ledger *ledger, const struct store_value *hash, uint64_t now);
bool ledger_load_run(struct ledger *ledger, const struct store_value *hash, struct slice field,
                     struct run *run);

struct amount ledger_held(const struct ledger *ledger);
/* What is counted and what is held. */
struct amount ledger_allocated(const struct ledger *ledger);
struct amount ledger_ceiling(const struct ledger *ledger, const struct fleet_options *options);
/* What is missing for this much more to fit. */
struct amount ledger_shortfall(const struct ledger *ledger, const struct fleet_options *options,
                               struct amount more);

/* These three may be repeated. They change the ledger and the run together. */

/* Holds the placement's amount until it expires. False if that would pass a ceiling. */
bool ledger_charge(struct ledger *ledger, const struct fleet_options *options, struct run *run,
                   const struct placement *placement);
/* Counts it for good. If its hold was lost, it must fit afresh; false if it does not. */
bool ledger_commit(struct ledger *ledger, const struct fleet_options *options, struct run *run,
                   const struct placement *placement, uint64_t now);
/* Gives it back. False if the subtraction was skipped, since a counter would go below zero. */
bool ledger_refund(struct ledger *ledger, const struct fleet_options *options, struct run *run,
                   const struct placement *placement, uint64_t now);

/* Changes to fields gather in a buffer, two lines each: the name, then the value or, to delete the
 * field, nothing. */
void edit_run(struct buffer *edits, struct slice field, const struct run *run);
void edit_counters(struct buffer *edits, const struct counters *counters, uint64_t stamp);
void edit_delete(struct buffer *edits, struct slice field);

/* These two need the whole hash. */

/* Has the ledger taken this report, or a later one? */
bool ledger_is_past(const struct ledger *ledger, const struct store_value *hash,
                    const struct node_report *report, uint64_t now);
/* Counts afresh, and adds the changes to all fields but the counters. */
void ledger_report(struct ledger *ledger, const struct fleet_options *options,
                   const struct store_value *hash, const struct node_report *report, uint64_t now,
                   struct buffer *edits);

#endif
