#include "fleet/roster.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/invariant.h"

static struct slice member_id(const struct table_entry *entry)
{
    return slice_of(CONTAINER_OF(entry, const struct member, entry)->id);
}

struct member *member_get(struct fleet *fleet, struct slice id)
{
    struct table_entry *entry = table_find(&fleet->members, id);
    struct member *member;

    if (entry != NULL) {
        member = CONTAINER_OF(entry, struct member, entry);
        member->references++;
        return member;
    }
    member = calloc(1, sizeof *member);
    if (member == NULL)
        return NULL;
    member->fleet = fleet;
    member->references = 1;
    INVARIANT(text_copy(member->id, sizeof member->id, id));
    snprintf(member->key, sizeof member->key, "sandgate:node:{%.*s}", SLICE_ARGS(id));
    if (!table_add(&fleet->members, &member->entry)) {
        free(member);
        return NULL;
    }
    return member;
}

void member_release(struct member *member)
{
    if (member == NULL || --member->references > 0)
        return;
    table_remove(&member->fleet->members, &member->entry);
    free(member);
}

bool member_see(struct member *member, const struct store_value *hash)
{
    member->seen_fresh_until = clock_now() + ADVICE_LIFE_MS;
    return ledger_load(&member->seen, hash, fleet_now(member->fleet));
}

struct roster *roster_retain(struct roster *roster)
{
    roster->references++;
    return roster;
}

void roster_release(struct roster *roster)
{
    if (roster == NULL || --roster->references > 0)
        return;
    for (size_t i = 0; i < roster->count; i++)
        member_release(roster->members[i]);
    free(roster);
}

void roster_open(struct fleet *fleet)
{
    fleet->members.key_of = member_id;
}

void roster_close(struct fleet *fleet)
{
    roster_release(fleet->roster);
    table_clear(&fleet->members);
}

static void ignore_reply(void *owner, const struct store_reply *reply)
{
}

/* Strikes off a node that is long gone, unless it reports just now. A later load tries again. */
static void strike_off(struct fleet *fleet, const struct store_field *field)
{
    struct store_condition unchanged = if_unchanged(ROSTER_KEY, field->name, field->value);
    struct store_change removal = { STORE_DELETE_FIELD, ROSTER_KEY, field->name };

    store_write(fleet->store, &(struct store_write){ &unchanged, 1, &removal, 1 }, ignore_reply,
                NULL);
}

static int compare_members(const void *a, const void *b)
{
    return strcmp((*(struct member *const *)a)->id, (*(struct member *const *)b)->id);
}

static void set_enrolled(const struct roster *roster, bool enrolled)
{
    for (size_t i = 0; roster != NULL && i < roster->count; i++)
        roster->members[i]->enrolled = enrolled;
}

static bool install(struct fleet *fleet, const struct store_value *hash)
{
    struct roster *roster = malloc(sizeof *roster + hash->field_count * sizeof(struct member *));
    uint64_t now = fleet_now(fleet), reported_at;

    if (roster == NULL)
        return false;
    *roster = (struct roster){ .references = 1 };
    for (size_t i = 0; i < hash->field_count; i++) {
        const struct store_field *field = &hash->fields[i];

        if (!is_word(field->name) || !slice_to_number(field->value, INT64_MAX, &reported_at))
            continue;
        if (reported_at + NODE_RETENTION_MS < now) {
            strike_off(fleet, field);
            continue;
        }
        roster->members[roster->count] = member_get(fleet, field->name);
        if (roster->members[roster->count] == NULL) {
            roster_release(roster);
            return false;
        }
        roster->count++;
    }
    qsort(roster->members, roster->count, sizeof(struct member *), compare_members);
    set_enrolled(fleet->roster, false);
    set_enrolled(roster, true);
    roster_release(fleet->roster);
    fleet->roster = roster;
    return true;
}

static void load(struct fleet *fleet);

static void on_loaded(void *owner, const struct store_reply *reply)
{
    struct fleet *fleet = owner;
    bool was_read = reply->result == STORE_OK || reply->result == STORE_ABSENT;
    bool installed = was_read && install(fleet, &reply->value);
    struct link served = { 0 };

    list_append_all(&served, &fleet->awaiting_this_load);
    if (!installed)
        fleet->roster_fresh_until = 0;
    for (struct link *link; (link = list_pop(&served)) != NULL;) {
        struct job *job = CONTAINER_OF(link, struct job, waiting);

        if (installed)
            job->resume(job);
        else if (was_read)
            job_fail_memory(job);
        else
            job_fail_store(job, reply);
    }
    fleet->roster_is_loading = false;
    load(fleet);
}

static void load(struct fleet *fleet)
{
    if (fleet->roster_is_loading || list_is_empty(&fleet->awaiting_next_load))
        return;
    fleet->roster_is_loading = true;
    fleet->roster_fresh_until = clock_now() + ADVICE_LIFE_MS;
    list_append_all(&fleet->awaiting_this_load, &fleet->awaiting_next_load);
    if (!store_get_hash(fleet->store, ROSTER_KEY, on_loaded, fleet))
        on_loaded(fleet, &(struct store_reply){ STORE_UNAVAILABLE, "out of memory" });
}

void roster_await(struct job *job, bool anew, step_fn *next)
{
    struct fleet *fleet = job->fleet;

    job->resume = next;
    if (anew || clock_now() >= fleet->roster_fresh_until) {
        list_append(&fleet->awaiting_next_load, &job->waiting);
        load(fleet);
    } else if (!list_is_empty(&fleet->awaiting_this_load)) {
        list_append(&fleet->awaiting_this_load, &job->waiting);
    } else {
        next(job);
    }
}

/* A loop, since a long queue of jobs that all end at once would otherwise nest. */
static void pass_turn(struct member *member)
{
    if (member->passing_turn)
        return;
    member->passing_turn = true;
    member->references++;
    while (member->turn_holder == NULL && !list_is_empty(&member->turn_queue)) {
        member->turn_holder = CONTAINER_OF(list_pop(&member->turn_queue), struct job, waiting);
        member->turn_holder->resume(member->turn_holder);
    }
    member->passing_turn = false;
    member_release(member);
}

void turn_await(struct job *job, struct slice node, step_fn *next)
{
    INVARIANT(job->member == NULL);
    job->member = member_get(job->fleet, node);
    if (job->member == NULL) {
        job_fail_memory(job);
        return;
    }
    job->resume = next;
    list_append(&job->member->turn_queue, &job->waiting);
    pass_turn(job->member);
}

void turn_end(struct job *job)
{
    struct member *member = job->member;

    if (member == NULL)
        return;
    INVARIANT(member->turn_holder == job);
    job->member = NULL;
    member->turn_holder = NULL;
    pass_turn(member);
    member_release(member);
}

void turn_write(struct job *job, struct slice counters_read, const struct counters *counters,
                struct buffer *edits, reply_fn *next)
{
    struct slice key = slice_of(job->member->key);
    struct store_condition unchanged = if_unchanged(key, FIELD_COUNTERS, counters_read);
    size_t lines = 0, count = 0;

    edit_counters(edits, counters, fleet_random());
    struct slice text = buffer_view(edits);

    for (size_t i = 0; i < text.size; i++)
        lines += text.data[i] == '\n';
    struct store_change *changes = edits->failed ? NULL : calloc(lines / 2 + 1, sizeof *changes);

    if (changes == NULL) {
        buffer_clear(edits);
        job_fail_memory(job);
        return;
    }
    while (count < lines / 2) {
        struct slice field = slice_split(&text, '\n'), value = slice_split(&text, '\n');

        changes[count++] =
            (struct store_change){ value.size > 0 ? STORE_SET_FIELD : STORE_DELETE_FIELD, key,
                                   field, value };
    }
    changes[count++] = (struct store_change){ STORE_EXPIRE, key, .ttl_ms = NODE_RETENTION_MS };
    job_write(job, &(struct store_write){ &unchanged, 1, changes, count }, next);
    free(changes);
    buffer_clear(edits);
}
