/* Both ends of a feed: the letters between a worker and the lookup thread. */
#include <stdlib.h>

#include "routes/lookup_private.h"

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

/* A change of status, or of routes. */
struct news {
    struct letter letter;
    struct feed *feed;
    struct store_status status;
    size_t size;
    char ids[]; /* each after a byte that gives its size */
};

static struct feed *feed_at(struct link *link)
{
    return CONTAINER_OF(link, struct feed, sibling);
}

void feeds_post(struct task *task)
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

void feed_answer(struct question *question, const struct answer *answer)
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
    *news = (struct news){ .feed = feed, .status = lookup_status(feed->thread) };
    send_letter(feed, &news->letter, deliver_status);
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
        struct slice id = lookup_id_in(feed->thread, keys[i]);

        *at = (char)id.size;
        at = slice_copy(at + 1, id);
    }
    send_letter(feed, &news->letter, deliver_changes);
}

void feeds_send_status(struct lookup_thread *thread)
{
    LIST_EACH (link, &thread->feeds)
        send_status(feed_at(link));
}

void feeds_send_changes(struct lookup_thread *thread, const struct slice *keys, size_t count,
                        size_t size)
{
    LIST_EACH (link, &thread->feeds)
        send_changes(feed_at(link), keys, count, size);
}

static void deliver_question(struct letter *letter)
{
    struct question *question = CONTAINER_OF(letter, struct question, letter);

    reads_ask(question->feed->thread, question);
}

static void deliver_join(struct letter *letter)
{
    struct feed *feed = CONTAINER_OF(letter, struct feed, join);

    list_append(&feed->thread->feeds, &feed->sibling);
    send_status(feed);
}

static void deliver_leave(struct letter *letter)
{
    struct feed *feed = CONTAINER_OF(letter, struct feed, leave);

    reads_return_questions(feed->thread, feed);
    link_remove(&feed->sibling);
    mailbox_post_all(feed->mailbox, &feed->outbox);
    sem_post(&feed->left);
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
    lookup_await(&feed->left);
    mailbox_close(feed->mailbox);
    sem_destroy(&feed->left);
    free(feed);
}
