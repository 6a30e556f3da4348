/* One pipelined RESP2 connection to one address. It logs in, matches replies to requests, gives up
 * on a server that stays silent, and connects again with back-off until it is stopped. */
#ifndef SANDGATE_STORE_REDIS_LINK_H
#define SANDGATE_STORE_REDIS_LINK_H

#include <hiredis.h>

#include "base/invariant.h"
#include "net/dial.h"
#include "net/timer.h"
#include "store/store.h"

enum {
    REQUEST_COMMANDS_MAX = 4
};

struct redis_link;

/* One or more commands that are answered together. Embedded in the sender, who sets on_replies. */
struct redis_request {
    struct link link;
    size_t command_count;
    /* replies has one for each command, and is NULL when the connection was lost first. */
    void (*on_replies)(struct redis_request *request, redisReply **replies);
};

/* None of these, and no on_replies, may stop the link. */
struct redis_link_events {
    void (*on_ready)(struct redis_link *link);
    /* The connection was lost, or an attempt has failed. */
    void (*on_down)(struct redis_link *link, const char *why);
    /* A published message. May be NULL. */
    void (*on_message)(struct redis_link *link, const redisReply *payload);
};

/* Embedded in its owner, who zeroes it and sets the first group of members. */
struct redis_link {
    const struct redis_link_events *events;
    const struct store_options *options;
    const struct redis_endpoint *endpoint; /* read at each attempt */
    const struct redis_login *login;
    uint32_t database;
    uint64_t patience_ms; /* for connecting, and for each reply */

    struct dial *dial;
    struct conn *conn;
    bool ready;
    redisReader *reader;
    size_t reply_size; /* bytes fed since the last whole reply */
    struct link requests;
    struct redis_request greeting;
    redisReply *replies[REQUEST_COMMANDS_MAX]; /* of the first request */
    size_t reply_count;
    struct timer silence, retry;
    uint64_t attempted_at, backoff_ms;
};

void redis_link_start(struct redis_link *link);
/* Fails the open requests, without on_down. Harmless on a link that never started. */
void redis_link_stop(struct redis_link *link);
/* Ends the connection as if it had been lost. */
void redis_link_drop(struct redis_link *link, const char *why);
/* Someone waits: cuts a long back-off short. */
void redis_link_hurry(struct redis_link *link);

/* Begins a command on a ready link; word_count calls of redis_link_word() must follow. */
void redis_link_command(struct redis_link *link, struct redis_request *request, size_t word_count);
void redis_link_word(struct redis_link *link, struct slice word);
void redis_link_send(struct redis_link *link, struct redis_request *request,
                     const struct slice *words, size_t count);

#define REDIS_SEND(link, request, ...)                                                             \
    redis_link_send(link, request, (const struct slice[]){ __VA_ARGS__ },                          \
                    COUNT_OF(((const struct slice[]){ __VA_ARGS__ })))

static inline bool redis_request_is_open(const struct redis_request *request)
{
    return link_is_listed(&request->link);
}

/* These accept NULL, and replies of any type. */

/* Empty unless the reply is a string, a status or an error. */
struct slice reply_text(const redisReply *reply);
/* NULL unless the reply is an array that has this element. */
const redisReply *reply_element(const redisReply *reply, size_t index);
/* Is it an error that begins with this code? "" stands for any. */
bool reply_is_error(const redisReply *reply, const char *code);
/* An error's words, less any arguments of ours that it repeats. Returns error->text. */
const char *reply_explain(const redisReply *reply, struct error *error);
/* The value of "name:value" among lines such as INFO gives; empty if there is none. */
struct slice reply_info(const redisReply *reply, const char *name);

/* Brings a running timer forward to this time. It never puts one back, so a flood of calls cannot
 * keep it from firing. */
void timer_hasten(struct timer *timer, uint64_t due);

/* Tells the guard about a server, if the endpoint is an IP address. */
void redis_endpoint_protect(const struct redis_endpoint *endpoint);

#endif
