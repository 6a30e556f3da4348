#include "fleet/choice.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/metric.h"

METRIC(placements_refused, "sandgate_fleet_placements_refused_total", METRIC_COUNTER,
       "Placements that no node could take.");

/* How often a sample is topped up, when nodes in it will not do. */
enum {
    SAMPLE_ROUNDS = 4
};

/* A node whose processors are all busy scores like one that has given out this much more. */
#define BUSY_WEIGHT 0.25

static const char *const objection_words[] = {
    [OBJECTION_AVOIDED] = "to be avoided",
    [OBJECTION_UNREAD] = "unreadable",
    [OBJECTION_SILENT] = "not reporting",
    [OBJECTION_DRAINING] = "draining",
    [OBJECTION_FORBIDDEN] = "outside the token's networks",
    [OBJECTION_LABELS] = "without the labels",
    [OBJECTION_CPUS] = "short of cpus",
    [OBJECTION_MEMORY] = "short of memory_mib",
};

static bool has_labels(const struct node *node, struct slice wanted)
{
    while (wanted.size > 0) {
        if (!words_include(slice_of(node->labels), slice_split(&wanted, ',')))
            return false;
    }
    return true;
}

static bool is_avoided(const struct choice *choice, const struct member *member)
{
    return words_include(choice->request->avoid, slice_of(member->id));
}

/* A bit for each objection, going by the last sight of the ledger. */
static unsigned object_to(const struct choice *choice, const struct member *member)
{
    const struct place_request *request = choice->request;
    const struct ledger *ledger = &member->seen;

    if (is_avoided(choice, member))
        return 1U << OBJECTION_AVOIDED;
    if (fleet_finds_silent(member->fleet, ledger))
        return 1U << OBJECTION_SILENT;
    if (ledger->node.draining)
        return 1U << OBJECTION_DRAINING;
    if (request->may_use != NULL && !request->may_use(choice->job->owner, ledger->node.address))
        return 1U << OBJECTION_FORBIDDEN;
    if (!has_labels(&ledger->node, request->labels))
        return 1U << OBJECTION_LABELS;
    struct amount missing = ledger_shortfall(ledger, &member->fleet->options, request->amount);

    return (missing.cpus > 0 ? 1U << OBJECTION_CPUS : 0) |
           (missing.memory_mib > 0 ? 1U << OBJECTION_MEMORY : 0);
}

static double share(uint64_t part, uint64_t whole)
{
    return (double)part / (double)(whole > 0 ? whole : 1);
}

/* How full the node would be in its scarcer resource. Lower is better. */
static double score(const struct choice *choice, const struct member *member)
{
    struct amount ceiling = ledger_ceiling(&member->seen, &member->fleet->options);
    struct amount load = amount_plus(amount_plus(ledger_allocated(&member->seen), member->promised),
                                     choice->request->amount);
    double cpus = share(load.cpus, ceiling.cpus);
    double memory = share(load.memory_mib, ceiling.memory_mib);

    return (cpus > memory ? cpus : memory) +
           BUSY_WEIGHT * share(member->seen.node.cpu_percent, 100);
}

/* Takes the reference to the member. */
static void weigh(struct choice *choice, struct member *member, unsigned objections)
{
    for (unsigned i = 0; i < OBJECTION_COUNT; i++)
        choice->objections[i] += objections >> i & 1;
    choice->suitable += objections == 0;
    if (objections == 0 &&
        (choice->best == NULL || score(choice, member) < score(choice, choice->best))) {
        member_release(choice->best);
        choice->best = member;
    } else {
        member_release(member);
    }
}

static void advance(struct choice *choice);

static void on_probed(void *owner, const struct store_reply *reply)
{
    struct probe *probe = owner;
    struct choice *choice = probe->choice;
    bool was_read = (reply->result == STORE_OK || reply->result == STORE_ABSENT) &&
                    member_see(probe->member, &reply->value);

    weigh(choice, probe->member,
          was_read ? object_to(choice, probe->member) : 1U << OBJECTION_UNREAD);
    if (--choice->unanswered == 0)
        advance(choice);
}

/* Takes the reference to the member. */
static bool probe(struct choice *choice, struct member *member)
{
    const struct slice fields[] = { FIELD_NODE, FIELD_COUNTERS };
    struct probe *slot = &choice->probes[choice->unanswered];

    *slot = (struct probe){ choice, member };
    if (!store_get_fields(member->fleet->store, slice_of(member->key), fields, 2, on_probed,
                          slot)) {
        weigh(choice, member, 1U << OBJECTION_UNREAD);
        return false;
    }
    choice->unanswered++;
    return true;
}

/* Reads up to count more nodes. False if there was none to read. */
static bool probe_next(struct choice *choice, size_t count)
{
    while (choice->unanswered < count && choice->undrawn > 0) {
        struct member *member = choice->roster->members[choice->position];

        choice->position = (choice->position + choice->stride) % choice->roster->count;
        choice->undrawn--;
        if (choice->stage == TRY_SAMPLE && clock_now() < member->seen_fresh_until &&
            object_to(choice, member) != 0)
            continue;
        member->references++;
        probe(choice, member);
    }
    return choice->unanswered > 0;
}

static size_t common_divisor(size_t a, size_t b)
{
    while (b != 0) {
        size_t rest = a % b;

        a = b;
        b = rest;
    }
    return a;
}

/* A stride that shares no factor with the count visits each node once. */
static void begin_walk(struct job *job, struct choice *choice)
{
    roster_release(choice->roster);
    choice->roster = roster_retain(job->fleet->roster);
    size_t count = choice->undrawn = choice->roster->count;

    memset(choice->objections, 0, sizeof choice->objections);
    if (count == 0)
        return;
    choice->position = fleet_random() % count;
    do
        choice->stride = 1 + fleet_random() % count;
    while (common_divisor(choice->stride, count) != 1);
}

static void refuse(struct choice *choice)
{
    struct amount amount = choice->request->amount;
    struct error why;

    error_set(&why, "no node can take cpus=%" PRIu64 " memory_mib=%" PRIu64 ": %zu known",
              amount.cpus, amount.memory_mib, choice->roster->count);
    for (unsigned i = 0; i < OBJECTION_COUNT; i++) {
        if (choice->objections[i] > 0)
            error_set(&why, "%s, %zu %s", why.text, choice->objections[i], objection_words[i]);
    }
    metric_add(&placements_refused, 0, 1);
    job_fail(choice->job, FLEET_NO_ROOM, "%s", why.text);
}

static void on_roster(struct job *job)
{
    struct choice *choice = job->choice;

    begin_walk(job, choice);
    advance(choice);
}

/* False when this stage has nothing more to read. */
static bool probe_more(struct choice *choice)
{
    size_t wanted = choice->job->fleet->options.sample_size;

    switch (choice->stage) {
    case TRY_PREFERRED:
        break;
    case TRY_SAMPLE:
        return choice->rounds++ < SAMPLE_ROUNDS &&
               probe_next(choice, size_minus(wanted, choice->suitable));
    case TRY_ALL:
        return choice->best == NULL && probe_next(choice, FLEET_SAMPLE_MAX);
    }
    return false;
}

static void advance(struct choice *choice)
{
    if (!job_is_on_time(choice->job) || probe_more(choice))
        return;
    if (choice->best != NULL) {
        choice->chosen(choice->job);
    } else if (choice->stage == TRY_ALL) {
        refuse(choice);
    } else {
        choice->stage = choice->stage == TRY_PREFERRED ? TRY_SAMPLE : TRY_ALL;
        roster_await(choice->job, choice->stage == TRY_ALL, on_roster);
    }
}

void choice_make(struct choice *choice, struct job *job, const struct place_request *request,
                 struct slice prefer, step_fn *chosen)
{
    choice_clear(choice);
    *choice = (struct choice){ job, request, chosen, .stage = TRY_PREFERRED };
    job->choice = choice;
    struct member *preferred = prefer.size > 0 ? member_get(job->fleet, prefer) : NULL;

    if (preferred == NULL || !probe(choice, preferred))
        advance(choice);
}

void choice_clear(struct choice *choice)
{
    member_release(choice->best);
    roster_release(choice->roster);
    choice->best = NULL;
    choice->roster = NULL;
}
