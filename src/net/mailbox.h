/* The one way for threads to talk: letters reach the mailbox's thread in the order posted. */
#ifndef SANDGATE_NET_MAILBOX_H
#define SANDGATE_NET_MAILBOX_H

#include "base/list.h"

struct mailbox;

/* Embedded in the message. From posting on it belongs to deliver(), which runs exactly once. */
struct letter {
    struct link link;
    void (*deliver)(struct letter *letter);
};

/* For the calling thread's loop. NULL on failure. */
struct mailbox *mailbox_open(void);
/* Delivers what is left. Nobody may post any more. */
void mailbox_close(struct mailbox *mailbox);

/* The calling thread's own, for replies. It lasts as long as the loop. NULL on failure. */
struct mailbox *mailbox_of_thread(void);
/* For the loop. */
void mailbox_close_own(void);

/* From any thread. Neither can fail. */
void mailbox_post(struct mailbox *mailbox, struct letter *letter);
/* Posts, and empties, a list of letters for the price of one. */
void mailbox_post_all(struct mailbox *mailbox, struct link *letters);

#endif
