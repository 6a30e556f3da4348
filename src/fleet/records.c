#include "fleet/records.h"

#include "base/invariant.h"

#define VERSION_WORD SLICE("v1")

/* Far above any real sum or time, and low enough that adding a node's holds up cannot wrap. */
#define STORED_MAX (UINT64_C(1) << 56)

/* Redis keeps a hash of short values as a list, which it searches from the start. One value of this
 * size makes it a table, so that finding a run costs the same however many there are. */
enum {
    NODE_TEXT_LEAST = 65
};

static const char *const statuses[] = { "ready", "draining" };
static const char *const report_kinds[] = { "list", "totals" };
static const char *const node_kinds[] = { [NODE_E2B] = "e2b", [NODE_SANDGATE] = "sandgate" };
static const char *const run_states[] = {
    [RUN_UNKNOWN] = "unknown",
    [RUN_HELD] = "held",
    [RUN_COUNTED] = "counted",
    [RUN_RELEASED] = "released",
};
static const char *const placement_states[] = {
    [PLACEMENT_CLAIMED] = "claimed",     [PLACEMENT_PLACED] = "placed",
    [PLACEMENT_COMMITTED] = "committed", [PLACEMENT_CANCELLED] = "cancelled",
    [PLACEMENT_RELEASED] = "released",
};

bool is_word(struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] <= ' ' || text.data[i] > '~' || text.data[i] == ',')
            return false;
    }
    return text.size > 0 && text.size <= WORD_MAX;
}

bool text_copy(char *to, size_t size, struct slice text)
{
    if (text.size >= size)
        return false;
    *slice_copy(to, text) = '\0';
    return true;
}

/* A record is items with one space between them. Each but the first is written with put_*(). */

static void put_text(struct buffer *text, const char *item)
{
    buffer_append(text, SLICE(" "));
    buffer_append(text, slice_of(item));
}

static void put_number(struct buffer *text, uint64_t number)
{
    char space[DECIMAL_SIZE];

    buffer_append(text, SLICE(" "));
    buffer_append(text, slice_from_number(space, number));
}

static void put_amount(struct buffer *text, struct amount amount)
{
    put_number(text, amount.cpus);
    put_number(text, amount.memory_mib);
}

/* Remembers a failure, so that a parser can read all items and check once. */
struct reader {
    struct slice rest;
    bool failed;
};

static struct slice take(struct reader *reader)
{
    return slice_split(&reader->rest, ' ');
}

static uint64_t take_number(struct reader *reader, uint64_t max)
{
    uint64_t number = 0;

    reader->failed |= !slice_to_number(take(reader), max, &number);
    return number;
}

static struct amount take_amount(struct reader *reader, uint64_t cpus_max, uint64_t memory_max)
{
    uint64_t cpus = take_number(reader, cpus_max);

    return (struct amount){ cpus, take_number(reader, memory_max) };
}

static struct amount take_stated(struct reader *reader)
{
    return take_amount(reader, AMOUNT_CPUS_MAX, AMOUNT_MEMORY_MIB_MAX);
}

static struct amount take_sum(struct reader *reader)
{
    return take_amount(reader, STORED_MAX, STORED_MAX);
}

static void take_text(struct reader *reader, char *to, size_t size)
{
    reader->failed |= !text_copy(to, size, take(reader));
}

static unsigned take_name(struct reader *reader, const char *const *names, size_t count)
{
    struct slice name = take(reader);

    for (unsigned i = 0; i < count; i++) {
        if (slice_equals(name, slice_of(names[i])))
            return i;
    }
    reader->failed = true;
    return 0;
}

static void put_preamble(struct buffer *text, uint64_t stamp)
{
    buffer_append(text, VERSION_WORD);
    put_number(text, stamp);
}

static struct reader after_preamble(struct slice text)
{
    struct reader reader = { text };

    reader.failed = !slice_equals(take(&reader), VERSION_WORD);
    take(&reader);
    return reader;
}

void node_format(const struct node *node, struct buffer *text)
{
    size_t start = buffer_size(text);

    buffer_append(text, slice_of(statuses[node->draining]));
    put_text(text, report_kinds[node->totals_only]);
    put_number(text, node->reported_at);
    put_number(text, node->lineage);
    put_amount(text, node->capacity);
    put_number(text, node->cpu_percent);
    put_text(text, node->address);
    put_number(text, node->node_port);
    put_text(text, node_kinds[node->kind]);
    put_number(text, node->sequence);
    put_text(text, node->boot_id);
    put_text(text, node->labels);
    for (size_t size = buffer_size(text) - start; size < NODE_TEXT_LEAST; size++)
        buffer_append(text, SLICE(" "));
}

bool node_parse(struct slice text, struct node *node)
{
    struct reader reader = { text };

    node->draining = take_name(&reader, statuses, COUNT_OF(statuses));
    node->totals_only = take_name(&reader, report_kinds, COUNT_OF(report_kinds));
    node->reported_at = take_number(&reader, STORED_MAX);
    node->lineage = take_number(&reader, UINT64_MAX);
    node->capacity = take_stated(&reader);
    node->cpu_percent = take_number(&reader, 100);
    take_text(&reader, node->address, sizeof node->address);
    node->node_port = (uint16_t)take_number(&reader, UINT16_MAX);
    node->kind = take_name(&reader, node_kinds, COUNT_OF(node_kinds));
    node->sequence = take_number(&reader, INT64_MAX);
    take_text(&reader, node->boot_id, sizeof node->boot_id);
    take_text(&reader, node->labels, sizeof node->labels);
    return !reader.failed;
}

void counters_format(const struct counters *counters, uint64_t stamp, struct buffer *text)
{
    put_preamble(text, stamp);
    put_amount(text, counters->counted);
    for (size_t i = 0; i < counters->hold_count; i++) {
        if (amount_is_zero(counters->holds[i].amount))
            continue;
        put_number(text, counters->holds[i].until);
        put_amount(text, counters->holds[i].amount);
    }
}

bool counters_parse(struct slice text, struct counters *counters)
{
    struct reader reader = after_preamble(text);

    counters->counted = take_sum(&reader);
    for (counters->hold_count = 0; reader.rest.size > 0 && counters->hold_count < HOLDS_MAX;) {
        struct hold *hold = &counters->holds[counters->hold_count++];

        hold->until = take_number(&reader, STORED_MAX);
        hold->amount = take_sum(&reader);
    }
    return !reader.failed && reader.rest.size == 0;
}

void run_format(const struct run *run, struct buffer *text)
{
    buffer_append(text, slice_of(run_states[run->state]));
    put_number(text, run->until);
    put_amount(text, run->amount);
}

bool run_parse(struct slice text, struct run *run)
{
    struct reader reader = { text };

    run->state = take_name(&reader, run_states, COUNT_OF(run_states));
    run->until = take_number(&reader, STORED_MAX);
    run->amount = take_stated(&reader);
    return !reader.failed;
}

void placement_format(const struct placement *placement, uint64_t stamp, struct buffer *text)
{
    put_preamble(text, stamp);
    put_text(text, placement_states[placement->state]);
    put_number(text, placement->expires_at);
    put_amount(text, placement->amount);
    put_text(text, placement->node);
    put_text(text, placement->execution);
    put_text(text, placement->owner);
}

bool placement_parse(struct slice text, struct placement *placement)
{
    struct reader reader = after_preamble(text);

    placement->state = take_name(&reader, placement_states, COUNT_OF(placement_states));
    placement->expires_at = take_number(&reader, STORED_MAX);
    placement->amount = take_stated(&reader);
    take_text(&reader, placement->node, sizeof placement->node);
    take_text(&reader, placement->execution, sizeof placement->execution);
    /* An owner may have spaces, so it comes last. */
    return !reader.failed && text_copy(placement->owner, sizeof placement->owner, reader.rest) &&
           is_word(slice_of(placement->node)) && is_word(slice_of(placement->execution));
}

const char *placement_state_name(enum placement_state state)
{
    return placement_states[state];
}
