#include "app/workers.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "net/loop.h"
#include "net/mailbox.h"
#include "proxy/proxy.h"

/* What a worker owns. Only its own thread may touch it. */
struct worker_parts {
    struct route_cache *routes;
    struct proxy *proxy;
    struct front front;
};

struct worker {
    struct workers *all;
    pthread_t thread;
    struct mailbox *mailbox; /* NULL if the thread could not start, and has ended */
    struct letter summons;
    struct worker_parts parts;
};

/* The main thread writes this only while no worker has a summons, so it needs no lock. */
struct workers {
    const struct snapshot *snapshot;
    struct lookup_thread *lookups;
    void (*visit)(struct worker_parts *parts, void *argument);
    void *argument;
    sem_t done;
    size_t count, started;
    struct worker members[];
};

struct listening {
    const struct link *ports;
    size_t index, count;
    bool ok;
};

static void wait_for_worker(struct workers *workers)
{
    while (sem_wait(&workers->done) != 0 && errno == EINTR)
        continue;
}

static void on_summons(struct letter *letter)
{
    struct worker *worker = CONTAINER_OF(letter, struct worker, summons);

    worker->all->visit(&worker->parts, worker->all->argument);
    sem_post(&worker->all->done);
}

/* Runs visit on each worker's thread, one at a time, so that it may write to the argument. */
static void workers_visit(struct workers *workers,
                          void (*visit)(struct worker_parts *parts, void *argument), void *argument)
{
    workers->visit = visit;
    workers->argument = argument;
    for (size_t i = 0; i < workers->started; i++) {
        mailbox_post(workers->members[i].mailbox, &workers->members[i].summons);
        wait_for_worker(workers);
    }
}

static void configure(struct worker_parts *parts, void *argument)
{
    const struct workers *workers = argument;
    const struct settings *settings = workers->snapshot->settings;

    http_options = settings->http;
    buffer_set_budget(settings->max_buffered / workers->count);
    route_cache_configure(parts->routes, &settings->routes);
    proxy_configure(parts->proxy, &workers->snapshot->proxy);
    parts->front.tls = workers->snapshot->server_tls;
    parts->front.tls_on_every_port = settings->dev;
}

static bool open_parts(struct worker_parts *parts, struct workers *workers)
{
    parts->routes = route_cache_open(workers->lookups, &workers->snapshot->settings->routes);
    if (parts->routes == NULL)
        return false;
    parts->proxy = proxy_new(parts->routes, &workers->snapshot->proxy);
    if (parts->proxy == NULL)
        return false;
    configure(parts, workers);
    return front_open(&parts->front, &proxy_service, parts->proxy);
}

static void close_parts(struct worker_parts *parts, void *unused)
{
    if (parts->proxy != NULL)
        proxy_note_stop(parts->proxy);
    front_close(&parts->front);
    proxy_free(parts->proxy);
    route_cache_close(parts->routes);
    *parts = (struct worker_parts){ 0 };
}

static void *work(void *argument)
{
    struct worker *worker = argument;

    pthread_setname_np(pthread_self(), "sandgate-worker");
    if (loop_open() && open_parts(&worker->parts, worker->all))
        worker->mailbox = mailbox_open();
    sem_post(&worker->all->done);
    if (worker->mailbox != NULL)
        loop_run();
    close_parts(&worker->parts, NULL);
    mailbox_close(worker->mailbox);
    loop_close();
    return NULL;
}

static bool start_worker(struct workers *workers, struct error *error)
{
    struct worker *worker = &workers->members[workers->started];

    *worker = (struct worker){ .all = workers, .summons.deliver = on_summons };
    int failure = pthread_create(&worker->thread, NULL, work, worker);

    if (failure != 0)
        return error_set(error, "cannot start a worker: %s", strerror(failure));
    wait_for_worker(workers);
    if (worker->mailbox == NULL) {
        pthread_join(worker->thread, NULL);
        return error_set(error, "cannot start a worker: out of memory or descriptors");
    }
    workers->started++;
    return true;
}

struct workers *workers_start(size_t count, const struct snapshot *snapshot,
                              struct lookup_thread *lookups, struct error *error)
{
    struct workers *workers = calloc(1, sizeof *workers + count * sizeof(struct worker));

    if (workers == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    workers->snapshot = snapshot;
    workers->lookups = lookups;
    workers->count = count;
    sem_init(&workers->done, 0, 0);
    while (workers->started < count) {
        if (!start_worker(workers, error)) {
            workers_stop(workers);
            return NULL;
        }
    }
    return workers;
}

static void stop(struct worker_parts *parts, void *unused)
{
    loop_stop();
}

void workers_stop(struct workers *workers)
{
    if (workers == NULL)
        return;
    workers_visit(workers, stop, NULL);
    for (size_t i = 0; i < workers->started; i++)
        pthread_join(workers->members[i].thread, NULL);
    sem_destroy(&workers->done);
    free(workers);
}

void workers_configure(struct workers *workers, const struct snapshot *snapshot)
{
    workers->snapshot = snapshot;
    workers_visit(workers, configure, workers);
}

static void start_listening(struct worker_parts *parts, void *argument)
{
    struct listening *listening = argument;

    LIST_EACH (link, listening->ports) {
        const struct port *port = CONTAINER_OF(link, struct port, link);

        if (port_is_for_workers(port))
            listening->ok &= front_listen(&parts->front, port, listening->index, listening->count);
    }
    listening->index++;
}

bool workers_listen(struct workers *workers, const struct link *ports)
{
    struct listening listening = { .ports = ports, .count = workers->count, .ok = true };

    workers_visit(workers, start_listening, &listening);
    return listening.ok;
}

static void drain(struct worker_parts *parts, void *unused)
{
    front_stop_listening(&parts->front);
    http_server_drain(parts->front.server);
}

void workers_drain(struct workers *workers)
{
    workers_visit(workers, drain, NULL);
}

static void count_connections(struct worker_parts *parts, void *total)
{
    *(size_t *)total += http_server_connection_count(parts->front.server);
}

size_t workers_connection_count(struct workers *workers)
{
    size_t total = 0;

    workers_visit(workers, count_connections, &total);
    return total;
}

void workers_retire(struct workers *workers)
{
    workers_visit(workers, close_parts, NULL);
}
