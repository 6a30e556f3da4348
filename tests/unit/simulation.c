#include "unit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/invariant.h"
#include "base/metric.h"
#include "simulation.h"
#include "store/backend.h"
#include "store/slot.h"

struct simulation simulation;

const struct store_reply store_wrong_type = { STORE_BAD_VALUE, "the key holds another type" };
static const struct store_reply timed_out = { STORE_UNAVAILABLE, "timed out" };

struct piece {
    struct piece *next;
    max_align_t bytes[];
};

struct simulated_call {
    struct store_call call; /* done is NULL once it has been answered */
    struct store *store;
    bool carried_out;
    uint64_t not_before;
    struct store_reply reply;
    struct piece *pieces;
};

static struct simulated_call *calls[4096];
static size_t call_count;
static struct store_status status;

uint64_t clock_now(void)
{
    return simulation.now;
}

void clock_expire(void)
{
}

uint64_t clock_precise_us(void)
{
    return simulation.now * 1000;
}

uint64_t clock_unix_ms(void)
{
    return simulation.now;
}

uint64_t hash_bytes(struct slice bytes)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ (uint8_t)bytes.data[i]) * 0x100000001b3;
    return random_below(&hash, UINT64_MAX);
}

int64_t simulation_metric(const char *name)
{
    const struct metric *metric = metrics_first();

    while (strcmp(metric->name, name) != 0)
        metric = metric->next;
    return metric_total(metric, 0);
}

static void *keep(struct simulated_call *call, size_t size)
{
    struct piece *piece = malloc(sizeof *piece + size);

    INVARIANT(piece != NULL);
    piece->next = call->pieces;
    call->pieces = piece;
    return piece->bytes;
}

static struct slice keep_text(struct simulated_call *call, struct slice text)
{
    char *copy = text.size > 0 ? keep(call, text.size) : NULL;

    if (copy != NULL)
        slice_copy(copy, text);
    return (struct slice){ copy, text.size };
}

static struct simulated_call *submit(struct store *store, enum call_kind kind, struct slice key,
                                     store_done_fn *done, void *owner)
{
    if (store->closing)
        return NULL;
    struct simulated_call *call = calloc(1, sizeof *call);

    INVARIANT(call != NULL && call_count < COUNT_OF(calls));
    call->call = (struct store_call){ .kind = kind, .done = done, .owner = owner };
    call->call.key = keep_text(call, key);
    call->store = store;
    simulation.calls++;
    return calls[call_count++] = call;
}

bool store_get(struct store *store, struct slice key, store_done_fn *done, void *owner)
{
    return submit(store, CALL_GET, key, done, owner) != NULL;
}

bool store_get_hash(struct store *store, struct slice key, store_done_fn *done, void *owner)
{
    return submit(store, CALL_GET_HASH, key, done, owner) != NULL;
}

bool store_get_fields(struct store *store, struct slice key, const struct slice *names,
                      size_t count, store_done_fn *done, void *owner)
{
    struct simulated_call *call = submit(store, CALL_GET_FIELDS, key, done, owner);

    if (call == NULL)
        return false;
    struct slice *copies = keep(call, count * sizeof *copies);

    for (size_t i = 0; i < count; i++)
        copies[i] = keep_text(call, names[i]);
    call->call.names = copies;
    call->call.count = count;
    return true;
}

bool store_write(struct store *store, const struct store_write *write, store_done_fn *done,
                 void *owner)
{
    struct slice tag = key_tag(write->changes[0].key);
    struct simulated_call *call = submit(store, CALL_WRITE, write->changes[0].key, done, owner);

    if (call == NULL)
        return false;
    struct store_condition *conditions = keep(call, write->condition_count * sizeof *conditions);
    struct store_change *changes = keep(call, write->change_count * sizeof *changes);

    for (size_t i = 0; i < write->condition_count; i++) {
        const struct store_condition *from = &write->conditions[i];

        assert_true(slice_equals(key_tag(from->key), tag));
        conditions[i] =
            (struct store_condition){ from->test, keep_text(call, from->key),
                                      keep_text(call, from->field), keep_text(call, from->value) };
    }
    for (size_t i = 0; i < write->change_count; i++) {
        const struct store_change *from = &write->changes[i];

        assert_true(slice_equals(key_tag(from->key), tag));
        changes[i] = (struct store_change){ from->action, keep_text(call, from->key),
                                            keep_text(call, from->field),
                                            keep_text(call, from->value), from->ttl_ms };
    }
    call->call.write =
        (struct store_write){ conditions, write->condition_count, changes, write->change_count };
    return true;
}

static struct store_reply apply(const struct store_write *write)
{
    struct store_reply reply = keyspace_check(&simulation.data, write, simulation.now);

    if (reply.result != STORE_OK)
        return reply;
    if (simulation.before_write != NULL)
        simulation.before_write(write);
    assert_true(
        keyspace_change(&simulation.data, write->changes, write->change_count, simulation.now));
    if (simulation.after_write != NULL)
        simulation.after_write(write);
    return reply;
}

static struct store_field keep_field(struct simulated_call *call, const struct cell *field)
{
    simulation.bytes_read += field->name_size + field->value_size;
    return (struct store_field){ keep_text(call, cell_name(field)),
                                 keep_text(call, cell_value(field)) };
}

static struct store_reply look_up(struct simulated_call *call)
{
    const struct cell *cell = keyspace_find(&simulation.data, call->call.key, simulation.now);
    struct store_reply reply = { cell == NULL ? STORE_ABSENT : STORE_OK };

    if (cell == NULL)
        return reply;
    reply.value.ttl_ms = cell_ttl(cell, simulation.now);
    if (call->call.kind == CALL_GET) {
        reply.value.string = keep_field(call, cell).value;
        return reply;
    }
    bool whole = call->call.kind == CALL_GET_HASH;
    size_t most = whole ? cell->fields->count : call->call.count;
    struct store_field *fields = keep(call, most * sizeof *fields);
    const struct cell *field = NULL;

    for (size_t i = 0; i < most; i++) {
        field = whole ? cells_next(cell->fields, field) : cell_field(cell, call->call.names[i]);
        if (field != NULL)
            fields[reply.value.field_count++] = keep_field(call, field);
    }
    reply.value.fields = fields;
    return reply;
}

static void carry_out(struct simulated_call *call)
{
    call->reply = call->call.kind == CALL_WRITE ? apply(&call->call.write) : look_up(call);
    call->carried_out = true;
}

static void answer(struct simulated_call *call, const struct store_reply *reply)
{
    store_done_fn *done = call->call.done;

    call->call.done = NULL;
    if (done != NULL)
        done(call->call.owner, reply);
}

static void discard(size_t index)
{
    struct simulated_call *call = calls[index];

    calls[index] = calls[--call_count];
    for (struct piece *piece = call->pieces, *next; piece != NULL; piece = next) {
        next = piece->next;
        free(piece);
    }
    free(call);
}

static uint64_t draw(uint64_t bound)
{
    return random_below(&simulation.seed, bound);
}

/* A call is delayed at most once, and one that was given up on may still land. */
static void go_wrong(size_t index)
{
    struct simulated_call *call = calls[index];

    switch (draw(5)) {
    case 0:
        answer(call, &timed_out);
        discard(index);
        return;
    case 1:
        answer(call, &timed_out);
        break;
    case 2:
        if (call->carried_out) {
            answer(call, &call->reply);
            call->carried_out = false;
        }
        break;
    default:
        break;
    }
    call->not_before = simulation.now + draw(SIMULATED_DELAY_MAX_MS);
}

bool simulation_step(void)
{
    if (call_count == 0)
        return false;
    size_t index = draw(call_count);
    struct simulated_call *call = calls[index];

    if (call->not_before > simulation.now)
        return true;
    if (simulation.fault_odds > 0 && call->not_before == 0 && draw(simulation.fault_odds) == 0) {
        go_wrong(index);
    } else if (!call->carried_out) {
        carry_out(call);
    } else {
        answer(call, &call->reply);
        discard(index);
    }
    return true;
}

void simulation_drain(void)
{
    while (simulation_step())
        simulation.now++;
}

struct store *store_open(const struct store_options *options, const struct store_watcher *watcher,
                         struct error *error)
{
    struct store *store = calloc(1, sizeof *store);

    watcher->on_status(watcher->owner, &status);
    return store;
}

/* As when a process dies: what it has sent may still land. */
void store_close(struct store *store)
{
    store->closing = true;
    for (size_t i = 0; i < call_count; i++) {
        if (calls[i]->store == store)
            answer(calls[i], &timed_out);
    }
    free(store);
}

const struct store_status *store_status(const struct store *store)
{
    return &status;
}

void simulation_fail_over(void)
{
    status.generation++;
}

void simulation_flush(void)
{
    keyspace_close(&simulation.data);
    assert_true(keyspace_open(&simulation.data));
}

void simulation_open(uint64_t seed)
{
    simulation = (struct simulation){ seed, .now = UINT64_C(1800000000000) };
    status = (struct store_status){ .reachable = true };
    metrics_attach_thread();
    assert_true(keyspace_open(&simulation.data));
}

void simulation_close(void)
{
    while (call_count > 0)
        discard(0);
    metrics_detach_thread();
    keyspace_close(&simulation.data);
}
