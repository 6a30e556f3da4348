#include "fleet/ledger.h"

#include <stdlib.h>

#define RUN_PREFIX SLICE("run:")
/* Such a field says until when reports from a boot that has ended may still be on their way. */
#define BOOT_PREFIX SLICE("boot:")

/* Expiry times are rounded up to this fraction of the commit timeout. So a node has a bounded
 * number of holds, and they lapse without anyone visiting the runs in them. */
enum {
    HOLDS_PER_TIMEOUT = 16
};

struct slice run_field(char space[RUN_FIELD_SIZE], struct slice sandbox, struct slice execution)
{
    char *end = slice_copy(slice_copy(space, RUN_PREFIX), sandbox);

    end = slice_copy(slice_copy(end, SLICE(":")), execution);
    return (struct slice){ space, (size_t)(end - space) };
}

static struct slice boot_field(char space[RUN_FIELD_SIZE], const char *boot_id)
{
    char *end = slice_copy(slice_copy(space, BOOT_PREFIX), slice_of(boot_id));

    return (struct slice){ space, (size_t)(end - space) };
}

struct slice hash_field(const struct store_value *hash, struct slice name)
{
    for (size_t i = 0; i < hash->field_count; i++) {
        if (slice_equals(hash->fields[i].name, name))
            return hash->fields[i].value;
    }
    return (struct slice){ 0 };
}

static struct hold *find_hold(struct counters *counters, uint64_t until)
{
    for (size_t i = 0; i < counters->hold_count; i++) {
        if (counters->holds[i].until == until)
            return &counters->holds[i];
    }
    return NULL;
}

/* NULL only when replicas disagree widely on the time or on the commit timeout. */
static struct hold *make_hold(struct counters *counters, uint64_t until)
{
    struct hold *hold = find_hold(counters, until);

    if (hold == NULL && counters->hold_count < HOLDS_MAX) {
        hold = &counters->holds[counters->hold_count++];
        *hold = (struct hold){ until };
    }
    return hold;
}

bool ledger_load(struct ledger *ledger, const struct store_value *hash, uint64_t now)
{
    struct slice node = hash_field(hash, FIELD_NODE), text = hash_field(hash, FIELD_COUNTERS);
    struct counters *counters = &ledger->counters;

    ledger->has_node = false;
    counters->counted = (struct amount){ 0 };
    counters->hold_count = 0;
    if (text.size == 0)
        return true;
    if (!counters_parse(text, counters) || (node.size > 0 && !node_parse(node, &ledger->node)))
        return false;
    ledger->has_node = node.size > 0;
    ledger->may_be_rolled_back = ledger->has_node && hash->lineage != 0 &&
                                 ledger->node.lineage != 0 && ledger->node.lineage != hash->lineage;
    for (size_t i = counters->hold_count; i-- > 0;) {
        if (counters->holds[i].until <= now)
            counters->holds[i] = counters->holds[--counters->hold_count];
    }
    return true;
}

static bool load_run(struct ledger *ledger, struct slice text, struct run *run)
{
    bool readable = text.size == 0 || run_parse(text, run);

    if (text.size == 0 || !readable ||
        (run->state == RUN_HELD && find_hold(&ledger->counters, run->until) == NULL))
        *run = (struct run){ RUN_UNKNOWN };
    return readable;
}

bool ledger_load_run(struct ledger *ledger, const struct store_value *hash, struct slice field,
                     struct run *run)
{
    return load_run(ledger, hash_field(hash, field), run);
}

struct amount ledger_held(const struct ledger *ledger)
{
    struct amount sum = { 0 };

    for (size_t i = 0; i < ledger->counters.hold_count; i++)
        sum = amount_plus(sum, ledger->counters.holds[i].amount);
    return sum;
}

struct amount ledger_allocated(const struct ledger *ledger)
{
    return amount_plus(ledger->counters.counted, ledger_held(ledger));
}

struct amount ledger_ceiling(const struct ledger *ledger, const struct fleet_options *options)
{
    struct amount capacity = ledger->node.capacity;

    return (struct amount){ capacity.cpus * options->cpu_ceiling_percent / 100,
                            capacity.memory_mib * options->memory_ceiling_percent / 100 };
}

struct amount ledger_shortfall(const struct ledger *ledger, const struct fleet_options *options,
                               struct amount more)
{
    return amount_beyond(amount_plus(ledger_allocated(ledger), more),
                         ledger_ceiling(ledger, options));
}

static bool is_live(const struct run *run)
{
    return run->state == RUN_HELD || run->state == RUN_COUNTED;
}

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* The sum that a live run is part of. */
static struct amount *sum_of(struct ledger *ledger, const struct run *run)
{
    if (run->state == RUN_HELD)
        return &find_hold(&ledger->counters, run->until)->amount;
    return &ledger->counters.counted;
}

/* Makes the run part of this sum with at least this amount. Only what is new has to fit. */
static bool move_run(struct ledger *ledger, const struct fleet_options *options, struct run *run,
                     struct amount *sum, struct amount amount)
{
    struct amount had = is_live(run) ? run->amount : (struct amount){ 0 };
    struct amount more = amount_beyond(amount, had);

    if (!amount_is_zero(more) && !amount_is_zero(ledger_shortfall(ledger, options, more)))
        return false;
    if (is_live(run) && amount_take(sum_of(ledger, run), had))
        *sum = amount_plus(*sum, had);
    *sum = amount_plus(*sum, more);
    run->amount = amount_plus(had, more);
    return true;
}

bool ledger_charge(struct ledger *ledger, const struct fleet_options *options, struct run *run,
                   const struct placement *placement)
{
    uint64_t step = options->commit_timeout_ms / HOLDS_PER_TIMEOUT + 1;
    uint64_t until = (placement->expires_at / step + 1) * step;

    if (run->state == RUN_COUNTED) {
        if (!move_run(ledger, options, run, &ledger->counters.counted, placement->amount))
            return false;
        run->until = later(run->until, until);
        return true;
    }
    struct hold *hold = make_hold(&ledger->counters, until);

    if (hold == NULL || !move_run(ledger, options, run, &hold->amount, placement->amount))
        return false;
    run->state = RUN_HELD;
    run->until = until;
    return true;
}

bool ledger_commit(struct ledger *ledger, const struct fleet_options *options, struct run *run,
                   const struct placement *placement, uint64_t now)
{
    if (!move_run(ledger, options, run, &ledger->counters.counted, placement->amount))
        return false;
    run->state = RUN_COUNTED;
    run->until = now + options->report_lag_ms;
    return true;
}

bool ledger_refund(struct ledger *ledger, const struct fleet_options *options, struct run *run,
                   const struct placement *placement, uint64_t now)
{
    /* Totals do not say what they include, so a committed run is presumed to be in them. */
    bool in_totals = run->state == RUN_UNKNOWN && placement->state == PLACEMENT_RELEASED &&
                     ledger->has_node && ledger->node.totals_only;
    bool subtracted = true;

    if (is_live(run))
        subtracted = amount_take(sum_of(ledger, run), run->amount);
    else if (in_totals)
        subtracted = amount_take(&ledger->counters.counted, placement->amount);
    *run = (struct run){ RUN_RELEASED, now + options->report_lag_ms };
    return subtracted;
}

static void end_line(struct buffer *edits)
{
    buffer_append(edits, SLICE("\n"));
}

static void edit_begin(struct buffer *edits, struct slice field)
{
    buffer_append(edits, field);
    end_line(edits);
}

void edit_delete(struct buffer *edits, struct slice field)
{
    edit_begin(edits, field);
    end_line(edits);
}

void edit_run(struct buffer *edits, struct slice field, const struct run *run)
{
    edit_begin(edits, field);
    if (run->state != RUN_UNKNOWN)
        run_format(run, edits);
    end_line(edits);
}

void edit_counters(struct buffer *edits, const struct counters *counters, uint64_t stamp)
{
    edit_begin(edits, FIELD_COUNTERS);
    counters_format(counters, stamp, edits);
    end_line(edits);
}

static int compare_runs(const void *left, const void *right)
{
    const struct listed_run *a = left, *b = right;
    int order = slice_compare(a->sandbox, b->sandbox);

    return order != 0 ? order : slice_compare(a->execution, b->execution);
}

const struct listed_run *report_sort(struct node_report *report)
{
    if (report->run_count > 0)
        qsort(report->runs, report->run_count, sizeof *report->runs, compare_runs);
    for (size_t i = 1; i < report->run_count; i++) {
        if (compare_runs(&report->runs[i - 1], &report->runs[i]) == 0)
            return &report->runs[i];
    }
    return NULL;
}

static const struct listed_run *find_listed(const struct node_report *report, struct slice field)
{
    struct listed_run key = { .execution = slice_skip(field, RUN_PREFIX.size) };

    key.sandbox = slice_split(&key.execution, ':');
    if (report->run_count == 0)
        return NULL;
    return bsearch(&key, report->runs, report->run_count, sizeof key, compare_runs);
}

static bool is_in_future(struct slice time, uint64_t now)
{
    uint64_t until;

    return slice_to_number(time, UINT64_MAX, &until) && until > now;
}

bool ledger_is_past(const struct ledger *ledger, const struct store_value *hash,
                    const struct node_report *report, uint64_t now)
{
    char space[RUN_FIELD_SIZE];

    if (report->node.boot_id[0] == '\0')
        return false;
    if (ledger->has_node && strcmp(ledger->node.boot_id, report->node.boot_id) == 0)
        return report->node.sequence <= ledger->node.sequence;
    return is_in_future(hash_field(hash, boot_field(space, report->node.boot_id)), now);
}

/* What a run becomes, given that a report lists it or (with NULL) does not. */
static struct run reconcile(struct run run, const struct listed_run *listed, uint64_t now)
{
    bool outranks = run.until > now;

    if (listed != NULL && !(run.state == RUN_RELEASED && outranks))
        return (struct run){ RUN_COUNTED, outranks ? run.until : 0, listed->amount };
    return outranks ? run : (struct run){ RUN_UNKNOWN };
}

static void count_run(struct counters *counters, const struct run *run)
{
    if (run->state == RUN_COUNTED)
        counters->counted = amount_plus(counters->counted, run->amount);
    if (run->state == RUN_HELD) {
        struct hold *hold = find_hold(counters, run->until);

        hold->amount = amount_plus(hold->amount, run->amount);
    }
}

static void recount_known(struct ledger *ledger, const struct store_field *field,
                          const struct listed_run *listed, uint64_t now, struct buffer *edits)
{
    struct run old;

    load_run(ledger, field->value, &old); /* The report replaces what is unreadable. */
    struct run run = reconcile(old, listed, now);

    count_run(&ledger->counters, &run);
    if (run.state == RUN_UNKNOWN || run.state != old.state ||
        !amount_equals(run.amount, old.amount))
        edit_run(edits, field->name, &run);
}

static void count_new(struct ledger *ledger, const struct listed_run *listed, struct buffer *edits)
{
    struct run run = { RUN_COUNTED, 0, listed->amount };
    char space[RUN_FIELD_SIZE];

    count_run(&ledger->counters, &run);
    edit_run(edits, run_field(space, listed->sandbox, listed->execution), &run);
}

static void recount(struct ledger *ledger, const struct store_value *hash,
                    const struct node_report *report, uint64_t now, struct buffer *edits)
{
    bool *known = calloc(report->run_count + 1, sizeof *known);

    if (known == NULL) {
        edits->failed = true;
        return;
    }
    ledger->counters.counted = (struct amount){ 0 };
    for (size_t i = 0; i < ledger->counters.hold_count; i++)
        ledger->counters.holds[i].amount = (struct amount){ 0 };

    for (size_t i = 0; i < hash->field_count; i++) {
        const struct store_field *field = &hash->fields[i];

        if (slice_starts_with(field->name, BOOT_PREFIX) && !is_in_future(field->value, now))
            edit_delete(edits, field->name);
        if (!slice_starts_with(field->name, RUN_PREFIX))
            continue;
        const struct listed_run *listed = find_listed(report, field->name);

        if (listed != NULL)
            known[listed - report->runs] = true;
        recount_known(ledger, field, listed, now, edits);
    }
    for (size_t i = 0; i < report->run_count; i++) {
        if (!known[i])
            count_new(ledger, &report->runs[i], edits);
    }
    free(known);
}

void ledger_report(struct ledger *ledger, const struct fleet_options *options,
                   const struct store_value *hash, const struct node_report *report, uint64_t now,
                   struct buffer *edits)
{
    const char *old_boot = ledger->has_node ? ledger->node.boot_id : "";
    char space[RUN_FIELD_SIZE];

    recount(ledger, hash, report, now, edits);
    if (report->node.totals_only)
        ledger->counters.counted = report->totals;
    if (old_boot[0] != '\0' && strcmp(old_boot, report->node.boot_id) != 0) {
        edit_begin(edits, boot_field(space, old_boot));
        buffer_append(edits, slice_from_number(space, now + options->report_lag_ms));
        end_line(edits);
    }
    ledger->has_node = true;
    ledger->node = report->node;
    ledger->node.reported_at = now;
    ledger->node.lineage = hash->lineage;
    ledger->may_be_rolled_back = false;
    edit_begin(edits, FIELD_NODE);
    node_format(&ledger->node, edits);
    end_line(edits);
}
