#include "surroundings.h"

#include <jansson.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "base/block.h"
#include "base/invariant.h"
#include "base/sink.h"
#include "memory.h"
#include "net/loop.h"
#include "net/timer.h"
#include "peer.h"
#include "routes/format.h"

enum {
    PINS_MAX = 256
};

struct dial {
    struct task task;
    struct timer timer;
    dial_done_fn *done;
    void *owner;
    enum protocol protocol;
};

struct route_entry {
    const char *id;
    struct route_draft draft;
    const struct route *route;
    struct route_pin *pin;
    struct link waiters;
    struct timer answer;
};

struct surroundings surroundings;

static const uint16_t tcp_port = 22;
static uint8_t token_digest[TOKEN_DIGEST_SIZE];
static struct route_entry entries[] = {
    { "h1" },
    { "h2", { .protocol = PROTOCOL_H2C } },
    { "node", { .node_port = 5007 } },
    { "node2", { .node_port = 5007 } },
    { "shared", { .node_port = 5007, .protocol = PROTOCOL_H2C_SHARED } },
    { "shared-2",
      { .node_port = 5007, .node_kind = NODE_SANDGATE, .protocol = PROTOCOL_H2C_SHARED } },
    { "masked", { .host_mask = SLICE_INIT("localhost:${PORT}"), .max_requests = 2 } },
    { "private", { .token_digest = token_digest } },
    { "tcp", { .tcp_ports = &tcp_port, .tcp_port_count = 1 } },
    { "paused", { .paused = true } },
};
/* A pin's state is its place here. */
static struct route_pin *pins[PINS_MAX];
static unsigned moves;

void dial_cancel(struct dial *dial)
{
    if (dial == NULL)
        return;
    task_cancel(&dial->task);
    timer_stop(&dial->timer);
    block_free(dial);
}

static void finish_dial(struct dial *dial)
{
    struct dial finished = *dial;
    struct dial_result result = { .failure = surroundings.dials_fail ? surroundings.dial_failure
                                                                     : DIAL_EXHAUSTED,
                                  .detail = "the script says so" };

    dial_cancel(dial);
    memory.in_gateway = false;
    int fd = surroundings.dials_fail ? -1 : peer_open(SANDBOX, finished.protocol);

    memory.in_gateway = true;
    result.conn = fd < 0 ? NULL : conn_open(fd);
    finished.done(finished.owner, &result);
}

static void on_dial_task(struct task *task)
{
    finish_dial(CONTAINER_OF(task, struct dial, task));
}

static void on_dial_timer(struct timer *timer)
{
    finish_dial(CONTAINER_OF(timer, struct dial, timer));
}

struct dial *dial_start(const struct dial_target *target, dial_done_fn *done, void *owner)
{
    struct dial *dial = block_alloc(sizeof *dial);

    if (dial == NULL)
        return NULL;
    *dial = (struct dial){ .task.run = on_dial_task,
                           .timer.fire = on_dial_timer,
                           .done = done,
                           .owner = owner,
                           .protocol = target->port == tcp_port             ? RAW
                                       : target->tls.protocol == ALPN_HTTP2 ? H2
                                                                            : H1 };
    if (surroundings.dial_delay_ms > 0)
        timer_start(&dial->timer, surroundings.dial_delay_ms);
    else
        task_schedule_next_turn(&dial->task);
    return dial;
}

static void answer_waiters(struct timer *timer)
{
    struct route_entry *entry = CONTAINER_OF(timer, struct route_entry, answer);
    enum lookup result = surroundings.lookup;
    struct link waiters = { 0 };

    list_append_all(&waiters, &entry->waiters);
    for (struct link *link; (link = list_pop(&waiters)) != NULL;) {
        struct route_waiter *waiter = CONTAINER_OF(link, struct route_waiter, link);

        waiter->done(waiter, result, result == LOOKUP_FOUND ? entry : NULL);
    }
}

enum lookup route_cache_find(struct route_cache *cache, struct slice id,
                             struct route_waiter *waiter, struct route_entry **found)
{
    struct route_entry *entry = entries;

    while (!slice_equals(id, slice_of(entry->id))) {
        if (++entry == entries + COUNT_OF(entries))
            return LOOKUP_NOT_FOUND;
    }
    if (surroundings.lookup_delay_ms == 0) {
        *found = surroundings.lookup == LOOKUP_FOUND ? entry : NULL;
        return surroundings.lookup;
    }
    INVARIANT(!link_is_listed(&waiter->link));
    list_append(&entry->waiters, &waiter->link);
    entry->answer.fire = answer_waiters;
    timer_start(&entry->answer, surroundings.lookup_delay_ms);
    return LOOKUP_PENDING;
}

/* As a large cache does, so that a request may end between the steps. */
bool route_cache_prefetch(const struct route_cache *cache, struct slice id,
                          struct route_prefetch *prefetch)
{
    return prefetch->step++ == 0;
}

void route_cache_cancel(struct route_cache *cache, struct route_waiter *waiter)
{
    link_remove(&waiter->link);
}

void route_cache_doubt(struct route_cache *cache, struct slice id)
{
}

const struct route *route_entry_route(const struct route_entry *entry)
{
    return entry->route;
}

struct route_pin *route_entry_pin(const struct route_entry *entry)
{
    return entry->pin;
}

bool route_pin(struct route_entry *entry, struct route_pin *pin)
{
    for (size_t i = 0; i < PINS_MAX; i++) {
        if (pins[i] == NULL) {
            pin->state = &pins[i];
            pins[i] = entry->pin = pin;
            return true;
        }
    }
    return false;
}

static struct route_entry *entry_of(const struct route_pin *pin)
{
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        if (entries[i].pin == pin)
            return &entries[i];
    }
    return NULL;
}

const struct route *route_pinned(const struct route_pin *pin)
{
    const struct route_entry *entry = entry_of(pin);

    return entry == NULL ? NULL : entry->route;
}

void route_unpin(struct route_pin *pin)
{
    struct route_entry *entry = entry_of(pin);

    if (pin->state != NULL)
        *(struct route_pin **)pin->state = NULL;
    if (entry != NULL)
        entry->pin = NULL;
}

/* Whatever a peer sends, a log line stays one line of its own format. */
void sink_write(struct sink *sink, struct slice lines)
{
    bool in_gateway = memory.in_gateway;

    INVARIANT(lines.size > 0 && lines.data[lines.size - 1] == '\n');
    memory.in_gateway = false;
    while (sink->holds_json && lines.size > 0) {
        struct slice line = slice_split(&lines, '\n');
        json_t *json = json_loadb(line.data, line.size, JSON_REJECT_DUPLICATES, NULL);

        INVARIANT(json_is_object(json));
        json_decref(json);
    }
    memory.in_gateway = in_gateway;
}

static void make_routes(void)
{
    char address[32];
    struct error error;

    snprintf(address, sizeof address, "host%u.test", moves++);
    for (struct route_entry *entry = entries; entry < entries + COUNT_OF(entries); entry++) {
        struct route_draft draft = entry->draft;

        draft.address = slice_of(address);
        route_release(entry->route);
        entry->route = route_make(&draft, &error);
        INVARIANT(entry->route != NULL);
    }
}

void surroundings_open(void)
{
    static const struct slice token = SLICE_INIT("secret");

    surroundings = (struct surroundings){ .lookup = LOOKUP_FOUND };
    SHA256((const unsigned char *)token.data, token.size, token_digest);
    moves = 0;
    make_routes();
}

void surroundings_move_sandboxes(void)
{
    make_routes();
    for (struct route_entry *entry = entries; entry < entries + COUNT_OF(entries); entry++) {
        struct route_pin *pin = entry->pin;

        entry->pin = NULL;
        if (pin != NULL)
            pin->events->on_superseded(pin);
    }
}

void surroundings_end_old_runs(void)
{
    for (size_t i = 0; i < PINS_MAX; i++) {
        if (pins[i] != NULL && entry_of(pins[i]) == NULL)
            pins[i]->events->on_gone(pins[i]);
    }
}

void surroundings_close(void)
{
    for (size_t i = 0; i < PINS_MAX; i++)
        INVARIANT(pins[i] == NULL);
    for (struct route_entry *entry = entries; entry < entries + COUNT_OF(entries); entry++) {
        INVARIANT(list_is_empty(&entry->waiters));
        timer_stop(&entry->answer);
        route_release(entry->route);
        entry->route = NULL;
    }
}
