/* For each ID at most one read is out. A question never joins it, since it may have been sent
 * before a write that the asker already knows of: the question waits for the next. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/block.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metric.h"
#include "base/table.h"
#include "net/loop.h"
#include "routes/feed.h"

static const char *const results[] = { [LOOKUP_FOUND] = "found",
                                       [LOOKUP_NOT_FOUND] = "absent",
                                       [LOOKUP_UNAVAILABLE] = "failed",
                                       [LOOKUP_UNREADABLE] = "unreadable",
                                       [LOOKUP_OVERLOADED] = "overloaded" };
static const char *const modes[] = {
    [NOTICES_OFF] = "off", [NOTICES_ON] = "on", [NOTICES_REFUSED] = "refused"
};

METRIC(reads_done, "sandgate_store_reads_total", METRIC_COUNTER, "Reads of routes from the store.",
       METRIC_LABEL("result", results));
METRIC(changes, "sandgate_store_changes_total", METRIC_COUNTER,
       "Changes of routes that the store reported.");
METRIC(store_up, "sandgate_store_up", METRIC_GAUGE,
       "1 while every route has a confirmed server that answers.");
METRIC(notices, "sandgate_store_notices", METRIC_GAUGE,
       "1 for the mode that change notices are in.", METRIC_LABEL("mode", modes));

struct lookup_thread {
    struct store_options options;
    const struct route_format *format;
    struct slice prefix;
    pthread_t thread;
    sem_t started;
    struct error failure;
    struct mailbox *mailbox;
    struct letter stop;

    /* The thread's own. */
    struct store *store;
    struct table reads;
    struct link feeds;
    struct link unsent_reads;
    struct task send, post;
    uint32_t lost_notices; /* adds to the store's epoch */

    pthread_mutex_t health_lock;
    struct lookup_health health;
};

struct feed {
    struct lookup_thread *thread;
    const struct feed_events *events;
    void *owner;
    struct mailbox *mailbox;
    struct letter join, leave;
    sem_t left;

    /* The worker's own. */
    struct link questions;
    struct task send;

    /* The lookup thread's own. */
    struct link sibling;
    struct link outbox;
};

struct read {
    struct table_entry entry;
    struct lookup_thread *thread;
    struct link unsent;
    struct link asked, waiting; /* questions for the read that is out, and for the next */
    struct answer answer;
    size_t key_size;
    char key[];
};

/* A change of status, or of routes. */
struct news {
    struct letter letter;
    struct feed *feed;
    struct store_status status;
    size_t size;
    char ids[]; /* each after a byte that gives its size */
};

/* Lent by a thread that waits for it. */
struct reminder {
    struct letter letter;
    struct lookup_thread *thread;
    struct slice key;
    sem_t passed_on;
    size_t caches;
};

static struct question *question_at(struct link *link)
{
    return CONTAINER_OF(link, struct question, letter.link);
}

static struct feed *feed_at(struct link *link)
{
    return CONTAINER_OF(link, struct feed, sibling);
}

static struct slice id_of(const struct table_entry *entry)
{
    const struct read *read = CONTAINER_OF(entry, struct read, entry);

    return slice_skip((struct slice){ read->key, read->key_size }, read->thread->prefix.size);
}

static struct read *find_read(struct lookup_thread *thread, struct slice id)
{
    struct table_entry *entry = table_find(&thread->reads, id);

    return entry == NULL ? NULL : CONTAINER_OF(entry, struct read, entry);
}

static struct store_status status_of(const struct lookup_thread *thread)
{
    struct store_status status = *store_status(thread->store);

    status.epoch += thread->lost_notices;
    return status;
}

static void post_letters(struct task *task)
{
    struct lookup_thread *thread = CONTAINER_OF(task, struct lookup_thread, post);

    LIST_EACH (link, &thread->feeds) {
        if (!list_is_empty(&feed_at(link)->outbox))
            mailbox_post_all(feed_at(link)->mailbox, &feed_at(link)->outbox);
    }
}

static void send_letter(struct feed *feed, struct letter *letter, void (*deliver)(struct letter *))
{
    letter->deliver = deliver;
    list_append(&feed->outbox, &letter->link);
    task_schedule(&feed->thread->post);
}

static void deliver_answer(struct letter *letter)
{
    struct question *question = CONTAINER_OF(letter, struct question, letter);

    question->feed->events->on_answer(question->feed->owner, question);
}

static void deliver_status(struct letter *letter)
{
    struct news *news = CONTAINER_OF(letter, struct news, letter);

    news->feed->events->on_status(news->feed->owner, &news->status);
    free(news);
}

static void deliver_changes(struct letter *letter)
{
    struct news *news = CONTAINER_OF(letter, struct news, letter);

    for (size_t at = 0; at < news->size; at += 1 + (uint8_t)news->ids[at])
        news->feed->events->on_changed(
            news->feed->owner, (struct slice){ news->ids + at + 1, (uint8_t)news->ids[at] });
    free(news);
}

static void answer(struct question *question, const struct answer *answer)
{
    question->answer = *answer;
    if (answer->route != NULL)
        route_retain(answer->route);
    send_letter(question->feed, &question->letter, deliver_answer);
}

/* A worker that gets no status stops trusting notices by itself. */
static void send_status(struct feed *feed)
{
    struct news *news = malloc(sizeof *news);

    if (news == NULL)
        return;
    *news = (struct news){ .feed = feed, .status = status_of(feed->thread) };
    send_letter(feed, &news->letter, deliver_status);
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
    LIST_EACH (link, &thread->feeds)
        send_status(feed_at(link));
}

/* Empty for a key that cannot be a route's. */
static struct slice id_in(const struct lookup_thread *thread, struct slice key)
{
    const char *const *others = thread->format->other_prefixes;
    struct slice prefix = thread->prefix;

    while (!slice_starts_with(key, prefix) && others != NULL && *others != NULL)
        prefix = slice_of(*others++);
    if (!slice_starts_with(key, prefix) || key.size > prefix.size + SANDBOX_ID_MAX)
        return (struct slice){ 0 };
    return slice_skip(key, prefix.size);
}

static void send_changes(struct feed *feed, const struct slice *keys, size_t count, size_t size)
{
    struct news *news = malloc(sizeof *news + size);

    if (news == NULL) {
        feed->thread->lost_notices++;
        store_check_soon(feed->thread->store);
        return;
    }
    *news = (struct news){ .feed = feed, .size = size };
    char *at = news->ids;

    for (size_t i = 0; i < count; i++) {
        struct slice id = id_in(feed->thread, keys[i]);

        *at = (char)id.size;
        at = slice_copy(at + 1, id);
    }
    send_letter(feed, &news->letter, deliver_changes);
}

static void on_changed(void *owner, const struct slice *keys, size_t count)
{
    struct lookup_thread *thread = owner;
    size_t size = 0;

    for (size_t i = 0; i < count; i++) {
        struct slice id = id_in(thread, keys[i]);
        struct read *read = find_read(thread, id);

        if (read != NULL)
            read->answer.overtaken = true;
        size += 1 + id.size;
    }
    metric_add(&changes, 0, (int64_t)count);
    LIST_EACH (link, &thread->feeds)
        send_changes(feed_at(link), keys, count, size);
}

static void send_soon(struct read *read)
{
    list_append(&read->thread->unsent_reads, &read->unsent);
    task_schedule(&read->thread->send);
}

static void forget(struct read *read)
{
    table_remove(&read->thread->reads, &read->entry);
    block_free(read);
}

static void finish(struct read *read, enum lookup result)
{
    bool is_in_use = false;

    read->answer.result = result;
    metric_add(&reads_done, result, 1);
    for (struct link *link; (link = list_pop(&read->asked)) != NULL;) {
        is_in_use |= question_at(link)->is_in_use;
        answer(question_at(link), &read->answer);
    }
    route_release(read->answer.route);
    if (result == LOOKUP_NOT_FOUND && is_in_use)
        store_check_soon(read->thread->store);
    if (list_is_empty(&read->waiting))
        forget(read);
    else
        send_soon(read);
}

static enum lookup judge(struct read *read, const struct store_reply *reply)
{
    const struct route_format *format = read->thread->format;
    struct route *route = NULL;
    struct error why;

    switch (reply->result) {
    case STORE_OK:
        errno = 0;
        switch (format->decode(format->context, &reply->value, &route, &why)) {
        case RECORD_ROUTE:
            read->answer.route = route;
            read->answer.ttl_ms = reply->value.ttl_ms;
            return LOOKUP_FOUND;
        case RECORD_NO_ROUTE:
            return LOOKUP_NOT_FOUND;
        case RECORD_UNREADABLE:
            /* The JSON parser reports most failed allocations as bad syntax. */
            if (errno == ENOMEM)
                return LOOKUP_OVERLOADED;
            break;
        }
        break;
    case STORE_BAD_VALUE:
        error_set(&why, "%s", reply->detail);
        break;
    case STORE_ABSENT:
        return LOOKUP_NOT_FOUND;
    case STORE_CONFLICT:
    case STORE_UNAVAILABLE:
        return LOOKUP_UNAVAILABLE;
    }
    log_warning_rarely("the route at %.*s is unreadable: %s", (int)read->key_size, read->key,
                       why.text);
    return LOOKUP_UNREADABLE;
}

static void on_read(void *owner, const struct store_reply *reply)
{
    finish(owner, judge(owner, reply));
}

static void send_reads(struct task *task)
{
    struct lookup_thread *thread = CONTAINER_OF(task, struct lookup_thread, send);
    struct store_status status = status_of(thread);

    for (struct link *link; (link = list_pop(&thread->unsent_reads)) != NULL;) {
        struct read *read = CONTAINER_OF(link, struct read, unsent);
        struct slice key = { read->key, read->key_size };

        list_append_all(&read->asked, &read->waiting);
        read->answer = (struct answer){ .read_at = clock_now(),
                                        .epoch = status.epoch,
                                        .generation = status.generation };
        if (!route_format_read(thread->format, thread->store, key, on_read, read))
            finish(read, LOOKUP_OVERLOADED);
    }
}

static struct read *start_read(struct lookup_thread *thread, struct slice id)
{
    struct read *read = block_alloc(sizeof *read + thread->prefix.size + id.size);

    if (read == NULL)
        return NULL;
    *read = (struct read){ .thread = thread, .key_size = thread->prefix.size + id.size };
    slice_copy(slice_copy(read->key, thread->prefix), id);
    if (!table_add(&thread->reads, &read->entry)) {
        block_free(read);
        return NULL;
    }
    send_soon(read);
    return read;
}

static void deliver_question(struct letter *letter)
{
    struct question *question = CONTAINER_OF(letter, struct question, letter);
    struct lookup_thread *thread = question->feed->thread;
    struct read *read = find_read(thread, question->id);

    if (read == NULL && (read = start_read(thread, question->id)) == NULL)
        answer(question, &(struct answer){ LOOKUP_OVERLOADED });
    else
        list_append(&read->waiting, &letter->link);
}

static void deliver_join(struct letter *letter)
{
    struct feed *feed = CONTAINER_OF(letter, struct feed, join);

    list_append(&feed->thread->feeds, &feed->sibling);
    send_status(feed);
}

static void return_questions(struct link *questions, const struct feed *feed)
{
    LIST_EACH (link, questions) {
        if (question_at(link)->feed == feed) {
            link_remove(link);
            answer(question_at(link), &(struct answer){ LOOKUP_UNAVAILABLE });
        }
    }
}

static void deliver_leave(struct letter *letter)
{
    struct feed *feed = CONTAINER_OF(letter, struct feed, leave);
    struct table *reads = &feed->thread->reads;

    for (struct table_entry *entry = NULL; (entry = table_next(reads, entry)) != NULL;) {
        return_questions(&CONTAINER_OF(entry, struct read, entry)->asked, feed);
        return_questions(&CONTAINER_OF(entry, struct read, entry)->waiting, feed);
    }
    link_remove(&feed->sibling);
    mailbox_post_all(feed->mailbox, &feed->outbox);
    sem_post(&feed->left);
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void send_questions(struct task *task)
{
    struct feed *feed = CONTAINER_OF(task, struct feed, send);

    mailbox_post_all(feed->thread->mailbox, &feed->questions);
}

void feed_ask(struct feed *feed, struct question *question)
{
    question->feed = feed;
    question->letter.deliver = deliver_question;
    list_append(&feed->questions, &question->letter.link);
    task_schedule(&feed->send);
}

struct feed *feed_open(struct lookup_thread *thread, const struct feed_events *events, void *owner)
{
    struct feed *feed = malloc(sizeof *feed);

    if (feed == NULL)
        return NULL;
    *feed = (struct feed){ .thread = thread,
                           .events = events,
                           .owner = owner,
                           .mailbox = mailbox_open(),
                           .join.deliver = deliver_join,
                           .leave.deliver = deliver_leave,
                           .send.run = send_questions };
    if (feed->mailbox == NULL) {
        free(feed);
        return NULL;
    }
    sem_init(&feed->left, 0, 0);
    mailbox_post(thread->mailbox, &feed->join);
    return feed;
}

void feed_close(struct feed *feed)
{
    if (feed == NULL)
        return;
    task_cancel(&feed->send);
    list_append(&feed->questions, &feed->leave.link);
    send_questions(&feed->send);
    await(&feed->left);
    mailbox_close(feed->mailbox);
    sem_destroy(&feed->left);
    free(feed);
}

static void deliver_reminder(struct letter *letter)
{
    struct reminder *reminder = CONTAINER_OF(letter, struct reminder, letter);

    on_changed(reminder->thread, &reminder->key, 1);
    post_letters(&reminder->thread->post);
    LIST_EACH (link, &reminder->thread->feeds)
        reminder->caches++;
    sem_post(&reminder->passed_on);
}

size_t lookup_thread_forget(struct lookup_thread *thread, struct slice key)
{
    struct reminder reminder = { .letter.deliver = deliver_reminder, .thread = thread, .key = key };

    sem_init(&reminder.passed_on, 0, 0);
    mailbox_post(thread->mailbox, &reminder.letter);
    await(&reminder.passed_on);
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
                                      .reads.key_of = id_of,
                                      .send.run = send_reads,
                                      .post.run = post_letters };
    sem_init(&thread->started, 0, 0);
    pthread_mutex_init(&thread->health_lock, NULL);
    if (pthread_create(&thread->thread, NULL, run, thread) == 0) {
        await(&thread->started);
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
