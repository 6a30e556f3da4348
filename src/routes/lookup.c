/* The lookup thread: its life, and what the store tells it of changes and of its own health. */
#include <stdlib.h>

#include "base/metric.h"
#include "routes/lookup_private.h"

static const char *const modes[] = {
    [NOTICES_OFF] = "off", [NOTICES_ON] = "on", [NOTICES_REFUSED] = "refused"
};

METRIC(changes, "sandgate_store_changes_total", METRIC_COUNTER,
       "Changes of routes that the store reported.");
METRIC(store_up, "sandgate_store_up", METRIC_GAUGE,
       "1 while every route has a confirmed server that answers.");
METRIC(notices, "sandgate_store_notices", METRIC_GAUGE,
       "1 for the mode that change notices are in.", METRIC_LABEL("mode", modes));

/* Lent by a thread that waits for it. */
struct reminder {
    struct letter letter;
    struct lookup_thread *thread;
    struct slice key;
    sem_t passed_on;
    size_t caches;
};

struct store_status lookup_status(const struct lookup_thread *thread)
{
    struct store_status status = *store_status(thread->store);

    status.epoch += thread->lost_notices;
    return status;
}

static void on_status(void *owner, const struct store_status *status)
{
    struct lookup_thread *thread = owner;
    struct lookup_health *health = &thread->health;

    pthread_mutex_lock(&thread->health_lock);
    health->ever_reached |= status->reachable;
    health->reachable = status->reachable;
    health->notices = status->notices;
    error_set(&health->trouble, "%s", store_trouble(thread->store));
    pthread_mutex_unlock(&thread->health_lock);
    metric_set(&store_up, 0, status->reachable);
    for (size_t mode = 0; mode < notices.value_count; mode++)
        metric_set(&notices, mode, mode == status->notices);
    feeds_send_status(thread);
}

struct slice lookup_id_in(const struct lookup_thread *thread, struct slice key)
{
    const char *const *others = thread->format->other_prefixes;
    struct slice prefix = thread->prefix;

    while (!slice_starts_with(key, prefix) && others != NULL && *others != NULL)
        prefix = slice_of(*others++);
    if (!slice_starts_with(key, prefix) || key.size > prefix.size + SANDBOX_ID_MAX)
        return (struct slice){ 0 };
    return slice_skip(key, prefix.size);
}

static void on_changed(void *owner, const struct slice *keys, size_t count)
{
    struct lookup_thread *thread = owner;
    size_t size = 0;

    for (size_t i = 0; i < count; i++) {
        struct slice id = lookup_id_in(thread, keys[i]);

        reads_note_change(thread, id);
        size += 1 + id.size;
    }
    metric_add(&changes, 0, (int64_t)count);
    feeds_send_changes(thread, keys, count, size);
}

void lookup_await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void deliver_reminder(struct letter *letter)
{
    struct reminder *reminder = CONTAINER_OF(letter, struct reminder, letter);

    on_changed(reminder->thread, &reminder->key, 1);
    feeds_post(&reminder->thread->post);
    LIST_EACH (link, &reminder->thread->feeds)
        reminder->caches++;
    sem_post(&reminder->passed_on);
}

size_t lookup_thread_forget(struct lookup_thread *thread, struct slice key)
{
    struct reminder reminder = { .letter.deliver = deliver_reminder, .thread = thread, .key = key };

    sem_init(&reminder.passed_on, 0, 0);
    mailbox_post(thread->mailbox, &reminder.letter);
    lookup_await(&reminder.passed_on);
    sem_destroy(&reminder.passed_on);
    return reminder.caches;
}

static void deliver_stop(struct letter *letter)
{
    loop_stop();
}

static void *run(void *argument)
{
    struct lookup_thread *thread = argument;
    struct store_watcher watcher = { thread->format->key_prefix, on_changed, on_status, thread,
                                     thread->format->other_prefixes };

    pthread_setname_np(pthread_self(), "lookups");
    if (loop_open() && (thread->mailbox = mailbox_open()) != NULL)
        thread->store = store_open(&thread->options, &watcher, &thread->failure);
    if (thread->store != NULL)
        on_status(thread, store_status(thread->store));
    sem_post(&thread->started);
    if (thread->store != NULL)
        loop_run();
    store_close(thread->store);
    task_cancel(&thread->post);
    table_clear(&thread->reads);
    mailbox_close(thread->mailbox);
    loop_close();
    return NULL;
}

static void free_thread(struct lookup_thread *thread)
{
    sem_destroy(&thread->started);
    pthread_mutex_destroy(&thread->health_lock);
    free(thread);
}

struct lookup_thread *lookup_thread_start(const struct store_options *options,
                                          const struct route_format *format, struct error *error)
{
    struct lookup_thread *thread = malloc(sizeof *thread);

    if (thread == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    *thread = (struct lookup_thread){ .options = *options,
                                      .format = format,
                                      .prefix = slice_of(format->key_prefix),
                                      .failure = { "cannot start the lookup thread" },
                                      .stop.deliver = deliver_stop,
                                      .post.run = feeds_post };
    reads_init(thread);
    sem_init(&thread->started, 0, 0);
    pthread_mutex_init(&thread->health_lock, NULL);
    if (pthread_create(&thread->thread, NULL, run, thread) == 0) {
        lookup_await(&thread->started);
        if (thread->store != NULL)
            return thread;
        pthread_join(thread->thread, NULL);
    }
    *error = thread->failure;
    free_thread(thread);
    return NULL;
}

void lookup_thread_stop(struct lookup_thread *thread)
{
    if (thread == NULL)
        return;
    mailbox_post(thread->mailbox, &thread->stop);
    pthread_join(thread->thread, NULL);
    free_thread(thread);
}

struct lookup_health lookup_thread_health(struct lookup_thread *thread)
{
    pthread_mutex_lock(&thread->health_lock);
    struct lookup_health health = thread->health;

    pthread_mutex_unlock(&thread->health_lock);
    return health;
}
