#include "net/mailbox.h"

#include <event2/event.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "net/loop.h"

struct mailbox {
    pthread_mutex_t lock;
    struct link letters;
    int bell;
    struct event *event;
};

static _Thread_local struct mailbox *own;

static void deliver_all(evutil_socket_t fd, short events, void *argument)
{
    struct mailbox *mailbox = argument;
    struct link letters = { 0 };

    pthread_mutex_lock(&mailbox->lock);
    list_append_all(&letters, &mailbox->letters);
    pthread_mutex_unlock(&mailbox->lock);
    for (struct link *link; (link = list_pop(&letters)) != NULL;) {
        struct letter *letter = CONTAINER_OF(link, struct letter, link);

        letter->deliver(letter);
    }
}

struct mailbox *mailbox_open(void)
{
    struct mailbox *mailbox = calloc(1, sizeof *mailbox);

    if (mailbox == NULL)
        return NULL;
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    /* Each write to an eventfd is a new edge, so the bell never needs reading. */
    mailbox->event =
        event_new(loop_base(), mailbox->bell, EV_READ | EV_ET | EV_PERSIST, deliver_all, mailbox);
    if (mailbox->bell < 0 || mailbox->event == NULL || event_add(mailbox->event, NULL) != 0) {
        mailbox_close(mailbox);
        return NULL;
    }
    return mailbox;
}

void mailbox_close(struct mailbox *mailbox)
{
    if (mailbox == NULL)
        return;
    deliver_all(-1, 0, mailbox);
    if (mailbox->event != NULL)
        event_free(mailbox->event);
    if (mailbox->bell >= 0)
        close(mailbox->bell);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}

struct mailbox *mailbox_of_thread(void)
{
    if (own == NULL)
        own = mailbox_open();
    return own;
}

void mailbox_close_own(void)
{
    mailbox_close(own);
    own = NULL;
}

void mailbox_post(struct mailbox *mailbox, struct letter *letter)
{
    struct link letters = { 0 };

    list_append(&letters, &letter->link);
    mailbox_post_all(mailbox, &letters);
}

void mailbox_post_all(struct mailbox *mailbox, struct link *letters)
{
    pthread_mutex_lock(&mailbox->lock);
    /* Ringing under the lock lets a letter tell its reader to close the mailbox. */
    if (list_is_empty(&mailbox->letters) && !list_is_empty(letters))
        eventfd_write(mailbox->bell, 1);
    list_append_all(&mailbox->letters, letters);
    pthread_mutex_unlock(&mailbox->lock);
}
